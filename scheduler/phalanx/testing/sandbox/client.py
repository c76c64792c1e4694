"""A convenient client for tests: any kind, plain dicts."""

import builtins
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from phalanx.testing.builders import Manifest, make_pod, make_priority_class, priority_class_name
from phalanx.testing.sandbox.connection import CONCURRENCY, Connection
from phalanx.testing.sandbox.discovery import Discovery
from phalanx.testing.sandbox.errors import ApiError
from phalanx.testing.sandbox.waiting import wait_until

_BULK = 50


class Client:
    """A `kind` is bare ("Pod") or follows its API version ("events.k8s.io/v1/Event").

    `namespace` is ignored for kinds that have none. A refusal raises ApiError.
    """

    def __init__(self, kubeconfig: Path) -> None:
        self.connection = Connection(kubeconfig)
        self._discovery = Discovery(self.connection)

    def create(self, *manifests: Manifest) -> builtins.list[Manifest]:
        """Create the objects, with their status if they have one, and return them as stored.

        They are created in order, except that a run of over 50 of one kind is sent concurrently.
        """
        self._provide_priority_classes(manifests)
        created: list[Manifest] = []
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            for _, same_kind in groupby(manifests, _kind_of):
                run = list(same_kind)
                created += pool.map(self._create, run) if len(run) > _BULK else map(self._create, run)
        return created

    def get(self, kind: str, name: str, *, namespace: str = "default") -> Manifest:
        found: Manifest = self.connection.request("GET", self.path(kind, namespace, name))
        return found

    def exists(self, kind: str, name: str, *, namespace: str = "default") -> bool:
        return bool(self.list(kind, namespace=namespace, fields=f"metadata.name={name}"))

    def list(
        self, kind: str, *, namespace: str | None = None, labels: str | None = None, fields: str | None = None
    ) -> builtins.list[Manifest]:
        """The objects that match the selectors, in every namespace unless one is named."""
        params = {"labelSelector": labels, "fieldSelector": fields}
        reply = self.connection.request("GET", self.path(kind, namespace), params=params)
        # Items of built-in kinds come without their type.
        item_type = {"apiVersion": reply["apiVersion"], "kind": reply["kind"].removesuffix("List")}
        return [item_type | item for item in reply["items"]]

    def watch(
        self,
        kind: str,
        *,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        since: int = 0,
        timeout: int = 60,
    ) -> Iterator[Manifest]:
        """Events (`type`, `object`) for `timeout` seconds from now, starting with what already exists.

        With `since`, they start after that resource version instead.
        """
        params = {
            "watch": "true",
            "resourceVersion": since,
            "timeoutSeconds": timeout,
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        return self.connection.stream(self.path(kind, namespace), params)

    def patch(
        self, kind: str, name: str, patch: Manifest, *, namespace: str = "default", status: bool = False
    ) -> Manifest:
        """Apply a JSON merge patch (lists are replaced, None removes), to the status subresource if asked."""
        path = self.path(kind, namespace, name) + ("/status" if status else "")
        headers = {"Content-Type": "application/merge-patch+json"}
        patched: Manifest = self.connection.request("PATCH", path, patch, headers=headers)
        return patched

    def delete(
        self,
        kind: str,
        name: str,
        *,
        namespace: str = "default",
        grace_seconds: int | None = None,
        uid: str | None = None,
    ) -> None:
        """A bound pod lingers until the kubelet has dealt with it, unless `grace_seconds` is 0."""
        options = {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": uid}}
        self.connection.request("DELETE", self.path(kind, namespace, name), options)

    def delete_all(self, kind: str, *, namespace: str = "default") -> None:
        """Delete every object of a kind, with no grace period."""
        # By default a Job waits for the garbage collector to orphan its pods.
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        self.connection.request("DELETE", self.path(kind, namespace), options)

    def path(self, kind: str, namespace: str | None = None, *rest: str) -> str:
        """The URL path of a collection, or of something in it, for `connection.request`."""
        return self._discovery.find(kind).path(namespace, *rest)

    def accepts(self, method: str, path: str, body: Manifest | None = None) -> bool:
        """Whether the server is up and grants this request."""
        try:
            self.connection.request(method, path, body)
        except (ApiError, OSError):
            return False
        return True

    def _create(self, manifest: Manifest) -> Manifest:
        kind, namespace = _kind_of(manifest), manifest["metadata"].get("namespace", "default")
        created: Manifest = self.connection.request("POST", self.path(kind, namespace), manifest)
        # Only a Node keeps the status that it was created with.
        if manifest.get("status") and manifest["kind"] != "Node":
            patch = {"status": manifest["status"]}
            return self.patch(kind, created["metadata"]["name"], patch, namespace=namespace, status=True)
        return created

    def _provide_priority_classes(self, manifests: Sequence[Manifest]) -> None:
        specs = (manifest["spec"] for manifest in manifests if manifest["kind"] == "Pod")
        named = {(spec["priority"], spec.get("priorityClassName")) for spec in specs if "priority" in spec}
        for value, name in named:
            if name == priority_class_name(value) and not self.exists("PriorityClass", name):
                self._create_priority_class(value)

    def _create_priority_class(self, value: int) -> None:
        self._create(make_priority_class(value))
        # Admission reads classes from a cache, which lags.
        dry_run = self.path("Pod", "default") + "?dryRun=All"
        probe = make_pod("priority-class-probe", priority=value)
        wait_until(lambda: self.accepts("POST", dry_run, probe), f"priority {value} to be admitted")


def _kind_of(manifest: Manifest) -> str:
    return f"{manifest['apiVersion']}/{manifest['kind']}"
