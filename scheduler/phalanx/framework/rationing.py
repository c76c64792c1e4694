"""How a plugin that keeps free room from pods spares the queue useless tries."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from phalanx.cluster.arrays import Ints
from phalanx.framework.plugin import FilterPlugin, PreFilterPlugin
from phalanx.model import Amounts, GroupRef, Pod


class Holding(NamedTuple):
    gang: GroupRef
    priority: int
    start: float | None
    """When the gang is estimated to start, if that can be told."""
    lent_until: float
    """Work that ends by then may use its room."""
    amounts: Mapping[str, Amounts] = {}
    """By node."""


class RationingPlugin(FilterPlugin):
    @abstractmethod
    def ration(self, pod: Pod) -> Mapping[str, Ints] | None:
        """The most of each resource that `filter` lets the pod take of each node; None if it is exempt.

        All pods that are not exempt get the same. A gang's members get no more than their leader.
        """

    def holding(self) -> Holding | None:
        """Whom the room is kept for, to explain that to users."""
        return None


class CappingPlugin(PreFilterPlugin):
    @abstractmethod
    def is_capped(self, pod: Pod) -> bool:
        """Whether it would block the pod, or a quorum of pods like it, until one of `wakes_on` happens.

        For a pod with no group, the answer depends only on its namespace and its spec.
        """
