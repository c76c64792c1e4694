"""Placing pods on the snapshot, with a way back until it is committed."""

from dataclasses import dataclass
from functools import partial

from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.transaction import Transaction
from phalanx.framework.runtime import Framework
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import Status
from phalanx.model import Pod


@dataclass(slots=True, eq=False)
class Placement:
    pod: Pod
    node_name: str
    state: CycleState
    framework: Framework
    revision: int
    """Of the node, when the pod was last known to fit there."""
    nominated: str
    """The node that had been promised to the pod, if any."""
    checkpoint: int
    """Of its trial, before it was seated."""

    def unreserve(self) -> None:
        self.framework.unreserve(self.state, self.pod, self.node_name)


class RefusedError(Exception):
    """A plugin turned down a pod that had found a node."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.message)
        self.status = status


class Trial(Transaction):
    __slots__ = ("placements", "shared")

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared.cache.snapshot)
        self.shared = shared
        self.placements: list[Placement] = []

    def framework_of(self, pod: Pod) -> Framework:
        return self.shared.frameworks[pod.spec.scheduler_name]

    def seat(self, framework: Framework, state: CycleState, pod: Pod, node: NodeInfo) -> None:
        """Takes the room and runs Reserve, so that a gang's next member finds every plugin up to date."""
        nominator, checkpoint = self.shared.nominator, self.checkpoint()
        nominated = nominator.take(pod) if nominator.by_node else ""
        if nominated:
            self.on_roll_back(partial(nominator.add, pod, nominated))
        self.place(pod, node.name)
        self.placements.append(
            Placement(pod, node.name, state, framework, node.revision, nominated, checkpoint)
        )
        self.on_roll_back(self._unseat)
        if refusal := framework.reserve(state, pod, node.name):
            raise RefusedError(refusal)

    def keep_first(self, count: int) -> None:
        if count < len(self.placements):
            self.roll_back(self.placements[count].checkpoint)

    def commit(self) -> None:
        super().commit()
        for placement in self.placements:
            if placement.nominated not in ("", placement.node_name):
                self.shared.nominator.on_release(placement.pod)

    def _unseat(self) -> None:
        self.placements.pop().unreserve()
