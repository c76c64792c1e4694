"""Who belongs to each PodGroup, and how far along they are."""

import math
from collections import Counter
from collections.abc import Callable
from enum import StrEnum

from phalanx.cluster.table import count_down
from phalanx.model import GroupRef, Pod, PodGroup, start_record


class Stage(StrEnum):
    UNBOUND = "Unbound"
    BOUND = "Bound"
    """On a node, and not running yet."""
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    LEAVING = "Leaving"
    """Deleted or evicted before it could finish, however it then exits."""
    EARLIER = "Earlier"
    """Succeeded in an earlier job that used the same group."""


_LIVE = frozenset({Stage.BOUND, Stage.RUNNING})
# A Counter is slow to answer for a key that it lacks.
_NONE_AT_ANY_STAGE = dict.fromkeys(Stage, 0)


class Gang:
    """The pods that join one group, as the API server reports them. The pods or the group may come first."""

    def __init__(self, ref: GroupRef) -> None:
        self.ref = ref
        self.group: PodGroup | None = None
        self.members: dict[str, Pod] = {}
        self.stages: dict[str, Stage] = {}
        self.counts = Counter(_NONE_AT_ANY_STAGE)
        self.live = 0
        """How many members are bound or running."""
        self.schedulers: Counter[str] = Counter()
        """How many members name each scheduler."""
        self.version = 0
        """Grows with every change to the group or a member."""
        self.watchers: list[Callable[[Gang], None]] = []
        """Told of every change, also when a trial places a member or takes one off. They only take note."""
        self._controllers: dict[Stage, Counter[str]] = {Stage.UNBOUND: Counter(), Stage.SUCCEEDED: Counter()}
        self._another_run: bool | None = None
        self._reset()

    def _reset(self) -> None:
        self.retired = 0
        """Members that succeeded and whose pods have been cleaned up."""
        self.whole = False
        """Whether it has had its quorum, and has not lost every member since."""
        self.reused = False
        """Whether a member has gone, after which the group may be deleted and made again any moment."""
        self._owners: set[str] = set()
        """The controllers that have had a member on a node."""
        self._has_lost_members = False

    @property
    def succeeded(self) -> int:
        return self.retired + self.counts[Stage.SUCCEEDED]

    @property
    def started(self) -> int:
        """The members that count toward the quorum already."""
        live, succeeded = self.live, self.succeeded
        if live or not succeeded:
            return live + succeeded
        if self._another_run is None:
            self._another_run = self._follows_a_broken_run() or self._is_a_run_of_its_own()
        return 0 if self._another_run else succeeded

    @property
    def is_incomplete(self) -> bool:
        """Whether some members are on nodes, but too few."""
        return self.group is not None and self.live > 0 and self.started < self.group.min_member

    def at(self, *stages: Stage) -> list[Pod]:
        return [self.members[uid] for uid, stage in self.stages.items() if stage in stages]

    def set_group(self, group: PodGroup | None) -> None:
        is_known = group is not None and self.group is not None
        self.group = group
        if not is_known:
            self._reset()
            self.recall()
        self._note_progress()

    def recall(self) -> None:
        """Takes from the group's status the successes whose pods went before this process saw them."""
        if self.group is None:
            return
        if self.counts[Stage.SUCCEEDED]:
            self._forget_earlier_runs(list(self.members.values()))
        for pod in self.members.values():
            self._note_part_in_run(pod)
        status, minimum = self.group.status, self.group.min_member
        self._has_lost_members |= status.phase in ("Failed", "Unknown")
        self.retired = max(status.succeeded - self.counts[Stage.SUCCEEDED], 0)
        waiting = self.counts[Stage.UNBOUND]
        if self.retired and waiting and not self.live and not self.counts[Stage.SUCCEEDED]:
            # Unless it says that the run is over, the status was written with these pods in view.
            is_over = status.phase in ("Finished", "Completed")
            if waiting >= minimum or is_over or all(map(self._is_stranger, self.members.values())):
                self.retired = 0
            elif not self._follows_a_broken_run():
                self._owners.update(self._controllers[Stage.UNBOUND])
        self._note_progress()

    def put(self, pod: Pod) -> None:
        before, was_live = self.stages.get(pod.uid), self.live
        if before is None:
            if not self.members and not self._continues(pod):
                self.retired = 0
                self._owners.clear()
            self.schedulers[pod.spec.scheduler_name] += 1
        else:
            self._uncount(pod.uid)
        self._count(pod, _stage(pod, before))
        if not was_live and self.live and self.succeeded:
            self._forget_earlier_runs([pod])
        self._note_part_in_run(pod)
        self._note_progress()

    def remove(self, pod: Pod) -> None:
        self._uncount(pod.uid)
        self.schedulers[self.members.pop(pod.uid).spec.scheduler_name] -= 1
        stage = self.stages.pop(pod.uid)
        self._has_lost_members |= stage in _LIVE
        self.retired += stage is Stage.SUCCEEDED
        self.reused = True
        self._note_progress()

    def tell_watchers(self) -> None:
        for watcher in tuple(self.watchers):
            watcher(self)

    def _count(self, pod: Pod, stage: Stage) -> None:
        self.members[pod.uid], self.stages[pod.uid] = pod, stage
        self.counts[stage] += 1
        self.live += stage in _LIVE
        if pod.controller and stage in self._controllers:
            self._controllers[stage][pod.controller.uid] += 1

    def _uncount(self, uid: str) -> None:
        controller, stage = self.members[uid].controller, self.stages[uid]
        self.counts[stage] -= 1
        self.live -= stage in _LIVE
        if controller and stage in self._controllers:
            count_down(self._controllers[stage], controller.uid)

    def _note_part_in_run(self, pod: Pod) -> None:
        if pod.node_name:
            self._has_lost_members |= self.stages[pod.uid] in (Stage.FAILED, Stage.LEAVING)
            if pod.controller:
                self._owners.add(pod.controller.uid)

    def _note_progress(self) -> None:
        self.version += 1
        self._another_run = None
        if self.retired and not self.live and self._follows_a_broken_run():
            # Left in the status, they would pass for the new job's own after a restart.
            self.retired = 0
        if not self.live:
            self.whole = False
        elif self.group is not None and self.started >= self.group.min_member:
            self.whole = True
        self.tell_watchers()

    def _forget_earlier_runs(self, witnesses: list[Pod]) -> None:
        """A start is recorded only when no member counts as started, so what succeeded before it is past."""
        began = max(self._start_of(pod) or 0.0 for pod in witnesses)
        if began:
            self.retired = 0
            for pod in self.at(Stage.SUCCEEDED):
                # A kubelet's start time is rounded down to the second.
                if (self._start_of(pod) or (pod.started or math.inf) + 1) < began:
                    self._uncount(pod.uid)
                    self._count(pod, Stage.EARLIER)

    def _start_of(self, pod: Pod) -> float | None:
        record = start_record(pod, self.group.uid) if self.group else None
        return record.time if record else None

    def _continues(self, pod: Pod) -> bool:
        """Whether a pod that joins an empty gang belongs to the run that the retired members were part of."""
        if pod.controller and self._owners:
            return pod.controller.uid in self._owners
        return self.group is None or (self.retired < self.group.min_member and not self._is_stranger(pod))

    def _is_stranger(self, pod: Pod) -> bool:
        """Whether the group's status names the controllers that used it, and not this pod's."""
        named = self.group.status.occupied_by if self.group else ""
        if not (named and pod.controller):
            return False
        return f"{pod.namespace}/{pod.controller.name}" not in named.split(",")

    def _follows_a_broken_run(self) -> bool:
        """Whether the run lost members, and those that wait cannot be their replacements."""
        waiting = self._controllers[Stage.UNBOUND].keys()
        return self._has_lost_members and bool(waiting) and waiting.isdisjoint(self._owners)

    def _is_a_run_of_its_own(self) -> bool:
        """Whether the succeeded or the waiting members are a quorum, and the two share no controller."""
        waiting = self.counts[Stage.UNBOUND]
        if self.group is None or not waiting or max(self.succeeded, waiting) < self.group.min_member:
            return False
        owners = self._controllers[Stage.SUCCEEDED].keys() if self.counts[Stage.SUCCEEDED] else self._owners
        return self._controllers[Stage.UNBOUND].keys().isdisjoint(owners)


def _stage(pod: Pod, before: Stage | None) -> Stage:
    if before is Stage.SUCCEEDED or before is Stage.EARLIER:
        return before
    if pod.terminating:
        return Stage.LEAVING
    if pod.finished:
        return Stage.FAILED if pod.condition("DisruptionTarget") else Stage(pod.phase)
    if not pod.node_name:
        return Stage.UNBOUND
    return Stage.RUNNING if pod.phase == "Running" else Stage.BOUND
