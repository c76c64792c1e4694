"""Room kept for the part of a group's `minResources` that its pods have not taken yet."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from phalanx.framework import Gang, Snapshot, Stage
from phalanx.model import Amounts, GroupRef


class Hold(NamedTuple):
    """An amount, anywhere in the cluster, kept from pods of the same or lower priority."""

    gang: Gang
    group_uid: str
    priority: int
    can_preempt: bool
    since: float
    expiry: float

    def stands(self, now: float) -> bool:
        return now < self.expiry and self.gang.group is not None and self.gang.group.uid == self.group_uid


class Holds:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.by_group: dict[GroupRef, Hold] = {}

    def against(self, group: GroupRef | None, priority: int, now: float) -> Iterator[tuple[Hold, Amounts]]:
        """The holds that a pod must respect, each with what is left of it."""
        own = self.by_group.get(group) if group else None
        # Among equals the earlier hold wins, or two that no longer both fit would block each other.
        latest = own.since if own and own.gang.live and own.stands(now) else math.inf
        for ref, hold in list(self.by_group.items()):
            if not hold.stands(now):
                del self.by_group[ref]
            elif ref != group and (hold.priority, -hold.since) >= (priority, -latest):
                left = self.unclaimed(hold.gang)
                if not left:
                    del self.by_group[ref]
                # A gang that was sent back, or has ended, holds nothing.
                elif any(map(self._snapshot.pod, hold.gang.members)):
                    yield hold, left

    def unclaimed(self, gang: Gang) -> Amounts:
        left = Counter(gang.group.min_resources if gang.group else ())
        has_started = gang.started > 0
        for uid, pod in gang.members.items():
            if self._snapshot.pod(uid) or (has_started and gang.stages[uid] is Stage.SUCCEEDED):
                left.subtract(pod.held.amounts)
        return +left
