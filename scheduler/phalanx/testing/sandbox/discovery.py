"""Which URL serves which kind."""

from dataclasses import dataclass

from phalanx.testing.sandbox.connection import Connection
from phalanx.testing.sandbox.errors import ApiError


@dataclass(frozen=True)
class Resource:
    root: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, *rest: str) -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        return "/".join([self.root, *scope, self.plural, *rest])


class Discovery:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[str, Resource] = {}

    def find(self, kind: str) -> Resource:
        """`kind` is bare ("Pod") or follows its API version ("events.k8s.io/v1/Event")."""
        if kind not in self._known:
            self._known[kind] = self._look_up(kind)
        return self._known[kind]

    def _look_up(self, kind: str) -> Resource:
        api_version, _, bare_kind = kind.rpartition("/")
        for version in [api_version] if api_version else self._preferred_versions():
            root = f"/apis/{version}" if "/" in version else f"/api/{version}"
            for served in self._connection.request("GET", root)["resources"]:
                if served["kind"] == bare_kind and "/" not in served["name"]:
                    return Resource(root, served["name"], served["namespaced"])
        raise ApiError(404, f"the server has no kind {kind}")

    def _preferred_versions(self) -> list[str]:
        groups = self._connection.request("GET", "/apis")["groups"]
        return ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]
