"""When pods end, as far as they say."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from phalanx.framework import Handle
from phalanx.model import RUNTIME_ANNOTATION, Pod, PodGroup, Wire, expected_runtime

BACKFILL_ANNOTATION = "phalanx.scheduling/backfill"

# Long past, and yet later than room that is free.
_WHEN_PREEMPTED = 1.0
# These sort after every real time.
SOME_DAY = 1e18
WHEN_SCALED_DOWN = 2e18
NEVER = math.inf
_END_BY_CONTROLLER = {
    "DaemonSet": NEVER,
    "Node": NEVER,
    "ReplicaSet": WHEN_SCALED_DOWN,
    "ReplicationController": WHEN_SCALED_DOWN,
    "StatefulSet": WHEN_SCALED_DOWN,
}


class Mark(Wire, frozen=True):
    """On a pod that borrowed held room. A stored format: fields may be added, never renamed or removed."""

    holder: str
    """The UID of the PodGroup that the room was held for."""
    pod: str
    """The UID of the pod, so that a copy of its manifest is not marked."""
    time: float
    """When the pod was placed, in seconds since the epoch."""
    seconds: float
    """The bound that it declared then."""

    def annotations(self) -> dict[str, str]:
        return {BACKFILL_ANNOTATION: msgspec.json.encode(self).decode()}

    def deadline(self, pod: Pod) -> float:
        return max(self.time, pod.started or 0.0) + self.seconds


def mark_of(pod: Pod) -> Mark | None:
    text = pod.annotations.get(BACKFILL_ANNOTATION)
    try:
        mark = msgspec.json.decode(text, type=Mark) if text else None
    except ValueError:
        return None
    return mark if mark and mark.pod == pod.uid else None


def bound_of(pod: Pod, handle: Handle) -> float:
    """How many seconds the pod runs at most; infinite if it does not say."""
    deadline = pod.spec.active_deadline_seconds or math.inf
    declarer: Pod | PodGroup | None = pod
    if RUNTIME_ANNOTATION not in pod.annotations:
        gang = handle.gang_of(pod) if pod.group else None
        declarer = gang.group if gang else None
    try:
        return min(deadline, expected_runtime(declarer.annotations) or math.inf) if declarer else deadline
    except ValueError:
        return deadline


@dataclass(frozen=True, slots=True)
class Forecast:
    """When pods are expected to give up their room, as one waiting gang sees it."""

    handle: Handle
    group: PodGroup
    patience: float
    """How long a pod that is late is still taken to be about to end."""
    stuck: Collection[str]
    """The UIDs of pods that the gang has waited for in vain."""
    lasting: Collection[str]
    """The UIDs of services' pods that any gang has waited for in vain."""
    preempts_below: float = -math.inf
    """Lower priorities than this go as soon as the rest of the gang's room is there."""

    def end_of(self, pod: Pod) -> float:
        if pod.uid in self.stuck:
            return NEVER
        now = self.handle.now
        unbounded = _END_BY_CONTROLLER.get(pod.controller.kind, SOME_DAY) if pod.controller else SOME_DAY
        if pod.leaves_by is not None:
            end = pod.leaves_by
        elif pod.group == self.group.ref:
            return NEVER
        elif pod.spec.priority < self.preempts_below and unbounded != NEVER:
            return _WHEN_PREEMPTED
        elif mark := mark_of(pod):
            end = mark.deadline(pod)
        else:
            end = (pod.started or now) + bound_of(pod, self.handle)
        if now - self.patience < end < SOME_DAY:
            return end
        return NEVER if pod.uid in self.lasting else unbounded
