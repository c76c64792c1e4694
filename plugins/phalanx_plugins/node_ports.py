"""No two pods on a node use the same host port."""

from collections.abc import Iterable, Sequence

from phalanx.framework import Change, CycleState, Depends, Mask, NodeColumn, NodeInfo, Nodes, SizingPlugin
from phalanx.model import HostPort, Pod, PodSpec

_EVERY_ADDRESS = {"", "0.0.0.0"}


class NodePorts(SizingPlugin):
    depends_on = Depends.NODE_AND_PODS
    wakes_on = frozenset({Change.NODE_ADDED, Change.POD_REMOVED})

    def setup(self) -> None:
        self._bits = NodeColumn(self.handle.snapshot, self.depends_on, lambda node: _bits(node.host_ports))

    def concerns(self, spec: PodSpec) -> bool:
        return bool(spec.host_ports)

    def filter_key(self, pod: Pod) -> tuple[HostPort, ...]:
        return pod.spec.host_ports

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        wanted = pod.spec.host_ports

        def is_taken(node: NodeInfo) -> bool:
            return any(_clash(a, b) for a in node.host_ports for b in wanted)

        suspect, taken = (self._bits.of(nodes) & _bits(wanted)) != 0, nodes.full(False)
        taken[suspect] = nodes[suspect].each(is_taken)
        return {"node(s) didn't have free ports for the requested pod ports": taken}

    def one_a_node(self, pods: Sequence[Pod], nodes: Nodes) -> Mask:
        return nodes.full(True)


def _bits(ports: Iterable[HostPort]) -> int:
    """Ports that clash share a bit, so most nodes are cleared without a look at their ports."""
    return sum({1 << each.port % 63 for each in ports})


def _clash(a: HostPort, b: HostPort) -> bool:
    if a.port != b.port or a.protocol != b.protocol:
        return False
    return a.ip == b.ip or a.ip in _EVERY_ADDRESS or b.ip in _EVERY_ADDRESS
