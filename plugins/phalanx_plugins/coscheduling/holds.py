"""Room kept for the part of a group's `minResources` that its pods have not taken yet."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from phalanx.framework import Gang, Snapshot, Stage
from phalanx.model import Amounts, GroupRef, PodGroup


@dataclass(slots=True)
class Hold:
    """An amount, anywhere in the cluster, kept from pods of the same or lower priority."""

    gang: Gang
    group_uid: str
    priority: int
    can_preempt: bool
    since: float
    left: Amounts | None = None
    """What it keeps now, or None if the gang has changed since that was worked out."""
    expiry: float = math.inf


@dataclass(slots=True)
class Held:
    """The sum of the holds that a pod must respect."""

    amounts: dict[str, int] = field(default_factory=dict)
    groups: set[GroupRef] = field(default_factory=set)
    can_preempt: bool = True
    """Whether all of their gangs can."""
    expiry: float = math.inf
    """When the first of them lapses."""


class Holds:
    def __init__(self, snapshot: Snapshot, timeout: Callable[[PodGroup], float]) -> None:
        self._snapshot, self._timeout = snapshot, timeout
        self.by_group: dict[GroupRef, Hold] = {}
        self._sums: dict[tuple[int, GroupRef | None], Held] = {}

    def add(self, hold: Hold) -> None:
        if earlier := self.by_group.get(hold.gang.ref):
            self._drop(earlier)
        self.by_group[hold.gang.ref] = hold
        hold.gang.watchers.append(self._gang_changed)
        self._gang_changed(hold.gang)

    def against(self, group: GroupRef | None, priority: int, now: float) -> Held:
        own = self.by_group.get(group) if group else None
        key = priority, group if own else None
        held = self._sums.get(key)
        # A gang's own sum also depends on whether its own hold has lapsed.
        if held is None or now >= held.expiry or (own and now >= own.expiry):
            held = self._sums[key] = self._sum(group, priority, now)
        return held

    def unclaimed(self, gang: Gang) -> Amounts:
        left = Counter(gang.group.min_resources if gang.group else ())
        has_started = gang.started > 0
        for uid, pod in gang.members.items():
            if self._snapshot.pod(uid) or (has_started and gang.stages[uid] is Stage.SUCCEEDED):
                left.subtract(pod.held.amounts)
        return +left

    def _sum(self, group: GroupRef | None, priority: int, now: float) -> Held:
        for hold in [hold for hold in self.by_group.values() if now >= hold.expiry]:
            self._drop(hold)
        own = self.by_group.get(group) if group else None
        # Among equals the earlier hold wins, or two that no longer both fit would block each other.
        rank = priority, -own.since if own and own.gang.live else -math.inf
        held = Held()
        for ref, hold in list(self.by_group.items()):
            if hold is not own and (hold.priority, -hold.since) >= rank and (left := self._left(hold)):
                for resource, amount in left.items():
                    held.amounts[resource] = held.amounts.get(resource, 0) + amount
                held.groups.add(ref)
                held.can_preempt &= hold.can_preempt
                held.expiry = min(held.expiry, hold.expiry)
        return held

    def _left(self, hold: Hold) -> Amounts:
        if hold.left is None:
            left = self.unclaimed(hold.gang)
            if not left:
                self._drop(hold)
            # A gang that was sent back, or has ended, holds nothing.
            hold.left = left if any(map(self._snapshot.pod, hold.gang.members)) else {}
        return hold.left

    def _gang_changed(self, gang: Gang) -> None:
        hold = self.by_group[gang.ref]
        if gang.group is None or gang.group.uid != hold.group_uid:
            self._drop(hold)
        else:
            hold.left, hold.expiry = None, hold.since + self._timeout(gang.group)
            self._sums.clear()

    def _drop(self, hold: Hold) -> None:
        del self.by_group[hold.gang.ref]
        hold.gang.watchers.remove(self._gang_changed)
        self._sums.clear()
