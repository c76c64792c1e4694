"""How a plugin confines a whole gang to a part of the cluster, and keeps its members close."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.gangs import Gang
from phalanx.framework.plugin import AtPreFilter
from phalanx.framework.room import Room
from phalanx.framework.status import Status
from phalanx.model import Pod

_NODES_A_PLACEMENT = 500


class NodeSet(NamedTuple):
    """As `CycleState.within`, it keeps a pod to these nodes."""

    name: str
    nodes: Mask
    """Over the whole cluster."""
    is_preference: bool = False
    """Whether it is only wished for, so that a wider set follows."""

    @property
    def overhead(self) -> int:
        """In placements, what a search here spends on arrays of the whole cluster, however small the set."""
        return len(self.nodes) // _NODES_A_PLACEMENT


class Layout(ABC):
    """The rule of one gang. It lasts for one try, in which no node changes."""

    has_preferences: bool

    @abstractmethod
    def node_sets(self, room: Room, needed: int, free: Room | None = None) -> Iterator[NodeSet]:
        """The sets in which `needed` members might fit, best first. The filters have the last word.

        Where `room` counts on evictions, `free` is the room that needs none.
        """

    def admits(self, node_set: NodeSet, placed: Sequence[Pod]) -> bool:
        """The last word on a plan to evict, while the members are in the snapshot and the victims are not."""
        return True

    @abstractmethod
    def shortfall(self, room: Room) -> str:
        """Why there is no set."""

    @abstractmethod
    def scope(self, pod: Pod) -> NodeSet:
        """Where a member that starts alone may go."""

    @abstractmethod
    def favoured(self, slots: Ints, count: int) -> Mask:
        """The best nodes for `count` more members, given those placed and how many each node takes."""


class LayoutPlugin(AtPreFilter):
    """The gang search and preemption both follow the first such plugin that has a rule for the gang."""

    @abstractmethod
    def layout(self, gang: Gang) -> Layout | Status | None:
        """The gang's rule, if it has one, or why that cannot be followed. The gang's group exists."""
