"""A node together with the pods on it."""

from phalanx.model import HostPort, Node, Pod


class NodeInfo:
    """Read-only for plugins."""

    __slots__ = ("host_ports", "name", "node", "pods", "requested", "revision", "row", "scored")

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
        self.revision = 0
        """Counts the changes made by others, after which a plan for this node may no longer hold."""

    def __repr__(self) -> str:
        return f"NodeInfo({self.name!r}, {len(self.pods)} pods)"

    def free(self, resource: str) -> int:
        return self.node.allocatable.get(resource, 0) - self.requested.get(resource, 0)
