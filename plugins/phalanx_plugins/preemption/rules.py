"""Who may be a victim. By default any pod of lower priority; a VictimPolicy plugin can say otherwise."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from phalanx.framework import Handle, Ints, PreFilterPlugin, Remedy, Wakes
from phalanx.model import Amounts, Pod, sum_of

if TYPE_CHECKING:
    from phalanx_plugins.preemption.victims import Victims


class Loss(NamedTuple):
    """What a namespace loses with one victim, or with one gang."""

    namespace: str
    top_priority: int
    amounts: Amounts

    @classmethod
    def of(cls, pods: Sequence[Pod]) -> "Loss":
        if len(pods) == 1:
            return cls(pods[0].namespace, pods[0].spec.priority, pods[0].held.amounts)
        amounts = sum_of(pod.held.amounts for pod in pods)
        return cls(pods[0].namespace, max(pod.spec.priority for pod in pods), amounts)


def is_doomed(pod: Pod, handle: Handle) -> bool:
    """Whether the pod is leaving because of an earlier preemption."""
    if handle.is_being_evicted(pod):
        return True
    condition = pod.condition("DisruptionTarget") if pod.terminating else None
    return condition is not None and condition.reason == "PreemptionByScheduler"


class VictimRule:
    """Lasts for one search for victims."""

    is_rationed = False
    """Whether `allows` has to be asked."""
    lifts_a_refusal = False
    """Whether PreFilter answers otherwise while `planning`, so that the cycle's diagnosis is of no use."""
    wakes: Wakes = frozenset()
    """What could make it allow more than it has."""
    standing_wakes: Wakes = frozenset()
    """Those that matter even while a plan is under way."""

    def __init__(self, handle: Handle, priority: int) -> None:
        self.handle, self.priority = handle, priority
        self.ceiling = priority
        """No pod of this priority or above is considered."""

    def considers(self, pod: Pod) -> bool:
        return pod.spec.priority < self.priority

    def evictable(self, resource: str) -> Ints:
        """For each node, at least as much as the pods that are considered hold."""
        return self.handle.snapshot.requested_below(self.priority, resource)

    def is_leaving(self, pod: Pod) -> bool:
        """Whether its room can be had for nothing."""
        return is_doomed(pod, self.handle)

    def awaits(self, pod: Pod, other: Pod) -> bool:
        """Whether `other`, on the pod's nominated node, may be one of its earlier victims."""
        # A gang also evicts overdue backfill of its own priority.
        is_weaker = other.priority <= pod.priority if pod.group else other.priority < pod.priority
        return is_weaker and is_doomed(other, self.handle)

    def allows(self, loss: Loss, lost: Amounts, lacking: AbstractSet[str]) -> bool:
        """Whether a namespace that has `lost` so much can bear this too, for a pod `lacking` these resources.

        What is too much stays so after further losses.
        """
        return True

    def planning(self) -> AbstractContextManager[object]:
        return nullcontext()

    def settle(self, remedy: Remedy, pods: Sequence[Pod], victims: "Victims") -> Remedy | None:
        """The last word on a plan for these pods. It may add victims."""
        return remedy


class VictimPolicy(PreFilterPlugin):
    """DefaultPreemption follows the first of these among a profile's PreFilter plugins."""

    @abstractmethod
    def victim_rules(self, pods: Sequence[Pod], needed: int, priority: int) -> Iterator[VictimRule]:
        """At least one, mildest first. The next is asked for only if there is no plan under the last."""

    def may_take_equals(self, pod: Pod) -> bool:
        """Whether its rules can at present allow such pods a victim that has no lower priority."""
        return True
