"""Why a pod fits nowhere."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from phalanx.cluster.arrays import Mask
from phalanx.cluster.changes import Wake
from phalanx.cluster.node_info import NodeInfo
from phalanx.framework.status import Code, Status


@dataclass
class Diagnosis:
    resolvable: Mask
    """Over all nodes: those where evicting pods might make room."""
    reasons: Counter[str] = field(default_factory=Counter)
    """How many nodes each reason holds for. A node counts only under the first plugin that refuses it."""
    plugins: set[str] = field(default_factory=set)
    wakes: set[Wake] = field(default_factory=set)
    """What could change the answer."""
    pre_filter: Status | None = None
    """The refusal, if PreFilter turned the pod down for every node."""

    @property
    def status(self) -> Status:
        if self.pre_filter is not None and self.pre_filter.code in (Code.BLOCKED, Code.ERROR):
            return self.pre_filter
        if not len(self.resolvable):
            return Status.unschedulable("no nodes available to schedule pods")
        if self.pre_filter is not None:
            return self.pre_filter.saying(_unavailable(len(self.resolvable), self.pre_filter.message))
        return Status.unschedulable(summarize(len(self.resolvable), self.reasons))

    def status_of(self, node: NodeInfo) -> Status | None:
        """Of a diagnosis that covers just this node."""
        if not self.plugins:
            return None
        code = Code.UNSCHEDULABLE if self.resolvable[node.row] else Code.UNRESOLVABLE
        return Status(code, ", ".join(+self.reasons), plugin=next(iter(self.plugins)))


def summarize(node_count: int, reasons: Mapping[str, int]) -> str:
    """In kube-scheduler's words and order, which tools and people already know."""
    counted = sorted(f"{count} {reason}" for reason, count in reasons.items() if count)
    return _unavailable(node_count, ", ".join(counted))


def _unavailable(node_count: int, why: str) -> str:
    return f"0/{node_count} nodes are available: {why}."
