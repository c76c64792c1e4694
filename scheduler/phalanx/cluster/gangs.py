"""Who belongs to each PodGroup, and how far along they are."""

import math
from collections import Counter
from enum import StrEnum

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


class Gang:
    """The pods that join one group, as the API server reports them. The pods or the group may come first."""

    def __init__(self, ref: GroupRef) -> None:
        self.ref = ref
        self.group: PodGroup | None = None
        self.members: dict[str, Pod] = {}
        self.stages: dict[str, Stage] = {}
        self.counts: Counter[Stage] = Counter()
        self.schedulers: Counter[str] = Counter()
        """How many members name each scheduler."""
        self._reset()

    def _reset(self) -> None:
        self.retired = 0
        """Members that succeeded and whose pods have been cleaned up."""
        self.whole = False
        """Whether it has had its quorum, and has not lost every member since."""
        self.reused = False
        """Whether a member has gone, after which the group may be deleted and made again any moment."""
        self._owners: set[str] = set()

    @property
    def live(self) -> int:
        return self.counts[Stage.BOUND] + self.counts[Stage.RUNNING]

    @property
    def succeeded(self) -> int:
        return self.retired + self.counts[Stage.SUCCEEDED]

    @property
    def started(self) -> int:
        """The members that count toward the quorum already."""
        live, succeeded = self.live, self.succeeded
        return 0 if succeeded and not live and self._is_another_run() else live + succeeded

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
        if self.live and self.counts[Stage.SUCCEEDED]:
            self._forget_earlier_runs(self.at(Stage.BOUND, Stage.RUNNING))
        status, minimum = self.group.status, self.group.min_member
        self.retired = max(status.succeeded - self.counts[Stage.SUCCEEDED], 0)
        waiting = self.counts[Stage.UNBOUND]
        if self.retired and waiting and not self.live and not self.counts[Stage.SUCCEEDED]:
            # Unless it says that the run is over, the status was written with these pods in view.
            if waiting >= minimum or status.phase in ("Finished", "Completed"):
                self.retired = 0
            else:
                self._owners.update(pod.controller.uid for pod in self.members.values() if pod.controller)

    def put(self, pod: Pod) -> None:
        before, was_live = self.stages.get(pod.uid), self.live
        if before is None:
            if not self.members and not self._continues(pod):
                self.retired = 0
                self._owners.clear()
            self.schedulers[pod.spec.scheduler_name] += 1
        else:
            self.counts[before] -= 1
        self.members[pod.uid] = pod
        self.stages[pod.uid] = stage = _stage(pod, before)
        self.counts[stage] += 1
        if not was_live and self.live and self.succeeded:
            self._forget_earlier_runs([pod])
        if pod.controller and pod.node_name:
            self._owners.add(pod.controller.uid)
        self._note_progress()

    def remove(self, pod: Pod) -> None:
        self.schedulers[self.members.pop(pod.uid).spec.scheduler_name] -= 1
        stage = self.stages.pop(pod.uid)
        self.counts[stage] -= 1
        self.retired += stage is Stage.SUCCEEDED
        self.reused = True
        self._note_progress()

    def _note_progress(self) -> None:
        if not self.live:
            self.whole = False
        elif self.group is not None and self.started >= self.group.min_member:
            self.whole = True

    def _forget_earlier_runs(self, live: list[Pod]) -> None:
        """A start is recorded only when no member counts as started, so what succeeded before it is past."""
        began = max(self._start_of(pod) or 0.0 for pod in live)
        if began:
            self.retired = 0
            for pod in self.at(Stage.SUCCEEDED):
                # A kubelet's start time is rounded down to the second.
                if (self._start_of(pod) or (pod.started or math.inf) + 1) < began:
                    self.stages[pod.uid] = Stage.EARLIER
                    self.counts.update({Stage.SUCCEEDED: -1, Stage.EARLIER: 1})

    def _start_of(self, pod: Pod) -> float | None:
        record = start_record(pod, self.group.uid) if self.group else None
        return record.time if record else None

    def _continues(self, pod: Pod) -> bool:
        """Whether a pod that joins an empty gang belongs to the run that the retired members were part of."""
        if pod.controller and self._owners:
            return pod.controller.uid in self._owners
        return self.group is None or self.retired < self.group.min_member

    def _is_another_run(self) -> bool:
        """Whether the waiting members are a new job that reuses the group of a finished one."""
        waiting = self.counts[Stage.UNBOUND]
        if self.group is None or not waiting or max(self.succeeded, waiting) < self.group.min_member:
            return False
        finished = self.at(Stage.SUCCEEDED)
        owners = {pod.controller.uid for pod in finished if pod.controller} if finished else self._owners
        return not any(pod.controller and pod.controller.uid in owners for pod in self.at(Stage.UNBOUND))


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
