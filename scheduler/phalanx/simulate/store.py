"""The objects of an API server in memory, with their versions and watchers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any

import msgspec

from phalanx.framework import ApiError
from phalanx.framework.ports import Manifest
from phalanx.model import NODES, PODS, Pod
from phalanx.simulate.stored import Address, Stored, address_of, kind_name, merged

POD, NODE = kind_name(PODS), kind_name(NODES)

Watcher = Callable[[Address, Stored | None, Stored | None], None]


class MemoryStore:
    """It validates and defaults nothing. Never change a manifest that it has been given, or gives."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._serials = count(1)
        self.by_kind: defaultdict[str, dict[Address, Stored]] = defaultdict(dict)
        self.watchers: list[Watcher] = []
        """Told the address, the old version and the new one."""

    def put(self, address: Address, new: Stored | None) -> None:
        """Sets an object as it is given, or removes it."""
        objects = self.by_kind[address[0]]
        old = objects.get(address)
        if new is not None:
            objects[address] = new
        elif objects.pop(address, None) is None:
            return
        for watcher in self.watchers:
            watcher(address, old, new)

    def store(self, manifest: Manifest) -> Manifest:
        """Adds or replaces an object, and fills in its identity."""
        address, serial = address_of(manifest), next(self._serials)
        old = self.by_kind[address[0]].get(address)
        known = old.manifest["metadata"] if old else {}
        identity = {
            "uid": known.get("uid", f"uid-{serial}"),
            "creationTimestamp": known.get("creationTimestamp") or self.time(),
        }
        stored = manifest | {"metadata": identity | manifest["metadata"] | {"resourceVersion": str(serial)}}
        self.put(address, Stored(stored))
        return stored

    def change(self, address: Address, patch: Manifest) -> Manifest:
        return self.store(merged(self.find(address), patch))

    def revise(self, pod: Pod, patch: Manifest, **fields: Any) -> None:
        """A `change` of a pod that spares decoding it again: `fields` are what the patch decodes to."""
        address, version = pod_address(pod), str(next(self._serials))
        old = self._stored(address)

        def manifest() -> Manifest:
            patched: Manifest = merged(merged(old.read(), patch), {"metadata": {"resourceVersion": version}})
            return patched

        revised = msgspec.structs.replace(old.decoded(PODS), resource_version=version, **fields)
        self.put(address, Stored(manifest, PODS, revised))

    def assign(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        current = self._stored(pod_address(pod)).decoded(PODS)
        if current.node_name or current.uid != pod.uid:
            raise ApiError(409, f"pod {pod.name} is already assigned, or is another pod")
        patch = {
            "metadata": {"annotations": dict(annotations)},
            "spec": {"nodeName": node_name},
            "status": {"conditions": None, "nominatedNodeName": None},
        }
        self.revise(
            pod,
            patch,
            annotations={**current.annotations, **annotations} if annotations else current.annotations,
            node_name=node_name,
            conditions=(),
            nominated_node="",
            raw=b"",
        )

    def cordon(self, name: str, is_cordoned: bool) -> None:
        old = self._stored((NODE, "", name))
        if (node := old.decoded(NODES)).unschedulable != is_cordoned:
            revised = msgspec.structs.replace(node, unschedulable=is_cordoned)
            patch = {"spec": {"unschedulable": is_cordoned}}
            self.put((NODE, "", name), Stored(lambda: merged(old.read(), patch), NODES, revised))

    def remove(self, address: Address) -> None:
        self._stored(address)
        self.put(address, None)

    def find(self, address: Address) -> Manifest:
        return self._stored(address).manifest

    def peek(self, kind: str, name: str, namespace: str = "") -> Manifest | None:
        stored = self.by_kind[kind].get((kind, namespace, name))
        return stored.manifest if stored else None

    def manifests(self, kind: str) -> list[Manifest]:
        return [stored.manifest for stored in self.by_kind[kind].values()]

    def pods(self) -> list[Pod]:
        return [stored.decoded(PODS) for stored in self.by_kind[POD].values()]

    def latest(self, pod: Pod) -> Pod | None:
        """None if the pod has gone, even if another has its name."""
        stored = self.by_kind[POD].get(pod_address(pod))
        latest = stored.decoded(PODS) if stored else None
        return latest if latest is not None and latest.uid == pod.uid else None

    @contextmanager
    def undoable(self) -> Iterator[Callable[[], None]]:
        """Gives a function that puts back whatever has changed since the block began."""
        before: dict[Address, Stored | None] = {}

        def note(address: Address, old: Stored | None, new: Stored | None) -> None:
            before.setdefault(address, old)

        def undo() -> None:
            for address, old in reversed(list(before.items())):
                self.put(address, old)

        self.watchers.append(note)
        try:
            yield undo
        finally:
            self.watchers.remove(note)

    def time(self, ahead: float = 0) -> str:
        return _timestamp(int(self._now() + ahead))

    def _stored(self, address: Address) -> Stored:
        stored = self.by_kind[address[0]].get(address)
        if stored is None:
            raise ApiError(404, f'{address[0]} "{address[2]}" not found')
        return stored


def pod_address(pod: Pod) -> Address:
    return POD, pod.namespace, pod.name


@lru_cache(maxsize=64)
def _timestamp(second: int) -> str:
    moment: str = msgspec.to_builtins(datetime.fromtimestamp(second, UTC))
    return moment
