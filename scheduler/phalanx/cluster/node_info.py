"""A node together with the pods on it."""

import msgspec

from phalanx.model import HostPort, Node, Pod

_encode = msgspec.json.Encoder().encode


class NodeInfo:
    """Read-only for plugins."""

    __slots__ = ("_amounts", "host_ports", "name", "node", "pods", "requested", "revision", "row", "scored")

    node: Node

    def __init__(self, name: str) -> None:
        self.name = name
        self.row = -1
        """Its place in every array, or -1 while pods name a node that does not exist."""
        self.pods: dict[str, Pod] = {}
        """By UID: bound and assumed pods, and those placed by the open transaction."""
        self.requested: dict[str, int] = {}
        self.scored: dict[str, int] = {}
        self.host_ports: list[HostPort] = []
        self._amounts: bytes | None = None
        self.revision = 0
        """Counts the changes made by others, after which a plan for this node may no longer hold."""

    def amounts(self) -> bytes:
        """Equal for nodes that offer the same and have the same requested of them."""
        if self._amounts is None:
            self._amounts = _encode((self.node.allocatable, self.requested, self.scored))
        return self._amounts

    def amounts_changed(self) -> None:
        self._amounts = None

    def __repr__(self) -> str:
        return f"NodeInfo({self.name!r}, {len(self.pods)} pods)"

    def free(self, resource: str) -> int:
        return self.node.allocatable.get(resource, 0) - self.requested.get(resource, 0)
