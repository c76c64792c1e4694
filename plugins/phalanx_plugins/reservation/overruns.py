"""Finds the backfill that has outstayed the bound it declared, and may be evicted for that."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from phalanx.framework import Gang, Handle, Stage
from phalanx.model import GroupRef, Pod
from phalanx_plugins.preemption.budgets import Budgets, Spent
from phalanx_plugins.preemption.victims import STUCK_AFTER, is_stuck
from phalanx_plugins.reservation.bounds import mark_of

# A kubelet's start time is rounded down to the second.
_ROUNDING = 1.0
# No wake-up tells of a change in a disruption budget.
_RETRY_FOR_BUDGETS = 30.0


class Overdue(NamedTuple):
    units: list[list[Pod]]
    """Sets of pods that can go without leaving a gang short of its quorum."""
    leaving: list[Pod]
    changes_in: float
    """After how many seconds to look again, or 0."""


class Overruns:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._budgets = handle, Budgets(handle, is_strict=True)
        self._borrowers: dict[str, set[str]] = {}
        """The UIDs of marked pods, by the UID of the group whose room they borrowed."""

    def note(self, pod: Pod, is_present: bool) -> None:
        if mark := mark_of(pod):
            uids = self._borrowers.setdefault(mark.holder, set())
            (uids.add if is_present else uids.discard)(pod.uid)
            if not uids:
                del self._borrowers[mark.holder]

    def has_lent(self, group_uid: str) -> bool:
        return group_uid in self._borrowers

    def overdue(self, group_uid: str, priority: int) -> Overdue:
        """Among the pods that borrowed from this group, and have no higher priority."""
        handle = self._handle
        overdue, leaving, waits = [], [], []
        for pod in filter(None, map(handle.snapshot.pod, sorted(self._borrowers[group_uid]))):
            mark = mark_of(pod)
            if handle.is_leaving(pod):
                leaving += [] if is_stuck(pod, handle.now) else [pod]
            elif mark and pod.priority <= priority:
                if (left := mark.deadline(pod) + _ROUNDING - handle.now) > 0:
                    waits.append(left)
                else:
                    overdue.append(pod)
        if overdue and self._budgets:
            waits.append(_RETRY_FOR_BUDGETS)
        if leaving:
            waits.append(STUCK_AFTER)
        units = [unit for unit in self._units(overdue) if self.is_within_budgets(unit)]
        return Overdue(units, leaving, min(waits, default=0.0))

    def is_within_budgets(self, pods: Sequence[Pod], beside: Sequence[Pod] = ()) -> bool:
        """Whether these can go too, if those `beside` them do."""
        spent = Spent()
        self._budgets.overdrawn_by(beside, spent)
        return not self._budgets.overdrawn_by(pods, spent)

    def working(self, gang: Gang) -> int:
        handle, members = self._handle, gang.at(Stage.UNBOUND, Stage.BOUND, Stage.RUNNING)
        return sum(bool(handle.snapshot.pod(pod.uid)) and not handle.is_leaving(pod) for pod in members)

    def quorum(self, gang: Gang) -> float:
        """How many members must go on working, unless all of them go."""
        if gang.group is None:
            return 0
        return math.inf if gang.group.indivisible else gang.group.min_member - gang.succeeded

    def _units(self, overdue: Sequence[Pod]) -> Iterator[list[Pod]]:
        by_group: defaultdict[GroupRef | None, list[Pod]] = defaultdict(list)
        for pod in overdue:
            by_group[pod.group].append(pod)
        for pods in by_group.values():
            gang, spare = self._handle.gang_of(pods[0]), len(pods)
            if gang and gang.group:
                working = self.working(gang)
                spare = int(max(working - self.quorum(gang), 0))
                if spare < len(pods) == working:
                    yield pods
                    continue
            yield from ([pod] for pod in pods[:spare])
