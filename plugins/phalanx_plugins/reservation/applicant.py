"""A gang that was refused for lack of room, and so may come to hold some."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Annotated

from msgspec import Meta

from phalanx.framework import Args, Gang, Handle, Stage, Sweep
from phalanx.model import Pod, PodGroup, Requests
from phalanx_plugins.preemption.ability import can_preempt
from phalanx_plugins.reservation.bounds import Forecast

_MOST_DOUBLINGS = 5
# Rests go on growing, so that pods that never end leave the room free for most of the time.
_MOST_DOUBLINGS_OF_A_REST = 8
_HOPELESS_FOR = 300.0
_TERMS = attrgetter("uid", "spec")


class ReservationArgs(Args, frozen=True):
    wait_seconds: Annotated[int, Meta(ge=0, le=2**31)] = 30
    """How long a gang waits before it may hold room."""
    stall_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 900
    """How long a first hold may make no progress before it moves or lapses."""


class Applicant:
    def __init__(
        self, handle: Handle, args: ReservationArgs, gang: Gang, group: PodGroup, lasting: Collection[str]
    ) -> None:
        self.handle, self.args, self.gang, self.group = handle, args, gang, group
        self._lasting = lasting
        self.pods: Sequence[Pod] = ()
        self.needed = 0
        self.stuck: set[str] = set()
        """The pods that its hold has moved away from."""
        self.is_hopeless = False
        """Whether the last plan for it found no room."""
        self.told: float | None = None
        """The estimated start in its last Event."""
        self.gives_way_until = math.inf
        """After this its hold binds older work too, lest a long backlog keep undoing it."""
        self.is_placed = False
        """Whether its members are on their way to their nodes."""
        self.starts = 0
        """How often it has been placed after holding room. More than once means that its binds fail."""
        self.sweep = Sweep()
        """The domains in which plans for it have failed, if there are too many for one plan."""
        self._lapses = 0
        self._rests_until = self._hopeless_until = 0.0

    def update(self, pods: Sequence[Pod], needed: int) -> bool:
        """Returns whether it now asks for something else."""
        is_same = needed == self.needed and list(map(_TERMS, pods)) == list(map(_TERMS, self.pods))
        self.pods, self.needed = pods, needed
        if is_same:
            return False
        self._can_preempt = all(
            can_preempt(self.handle, pod) for pod in {pod.spec: pod for pod in pods}.values()
        )
        self.priority = min(pod.priority for pod in pods)
        self.leader = min(pods, key=lambda pod: (-pod.priority, pod.created))
        # Taken from the objects, so that it survives a restart.
        self._complete_at = heapq.nsmallest(needed, (pod.created for pod in pods))[-1]
        self.sweep = Sweep(len(pods))
        self.reconsider()
        return True

    def still_waiting(self) -> tuple[list[Pod], int]:
        """Its queued members and how many are needed, as of now."""
        gang = self.gang
        pods = [gang.members[pod.uid] for pod in self.pods if gang.stages.get(pod.uid) is Stage.UNBOUND]
        return pods, gang.group.min_member - gang.started if gang.group else 0

    @property
    def ready_at(self) -> float:
        """When it may hold room."""
        return max(self._complete_at + self.args.wait_seconds, self._rests_until, self._hopeless_until)

    @property
    def patience(self) -> float:
        """It grows, so that a gang outlasts any work that does end."""
        return float(self.args.stall_seconds << min(self._lapses, _MOST_DOUBLINGS))

    @property
    def forecast(self) -> Forecast:
        below = self.priority if self._can_preempt else -math.inf
        return Forecast(self.handle, self.group, self.patience, self.stuck, self._lasting, below)

    @property
    def shapes(self) -> dict[Requests, list[Pod]]:
        shapes = defaultdict(list)
        for pod in self.pods:
            shapes[pod.spec.requests].append(pod)
        return shapes

    def yields_to(self, pod: Pod, priority: int) -> bool:
        """Whether the pod has a higher priority, or the same and was ahead in the queue all along."""
        if priority != self.priority:
            return priority > self.priority
        # Its turn alone is not enough: under fair share, an endless stream of pods could come first.
        if pod.created >= self.leader.created:
            return False
        pair = self.leader, pod
        return self.handle.shares.in_turn(pair, self.handle.sort_key, attrgetter("namespace"))[0] is pod

    def note_overtaken(self) -> None:
        self.gives_way_until = min(self.gives_way_until, self.handle.now + self.args.stall_seconds)

    def lapse(self) -> None:
        self._lapses += 1
        self.sweep = Sweep(len(self.pods))
        doublings = min(self._lapses, _MOST_DOUBLINGS_OF_A_REST)
        self._rests_until = self.handle.now + (self.args.stall_seconds << doublings)
        self.starts = 0

    def despair(self) -> None:
        """A plan has found no room. If it had no time for some domains, the next one goes on with those."""
        self.is_hopeless = True
        if self.sweep.is_turn_over:
            self.sweep.end_turn(self.handle.snapshot.nodes)
        else:
            self.sweep, self._hopeless_until = Sweep(len(self.pods)), self.handle.now + _HOPELESS_FOR

    def take_heart(self) -> None:
        """A plan has found room."""
        self.is_hopeless = False
        self.sweep.end_turn(self.handle.snapshot.nodes, has_failed=False)

    def reconsider(self) -> None:
        self._hopeless_until = 0.0
