"""Keeps later work off the room that the first gang in line waits for, unless that work ends in time."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

import numpy as np

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Change,
    CycleState,
    Depends,
    Diagnosis,
    Freed,
    Gang,
    Holding,
    Ints,
    Mask,
    Nodes,
    PermitPlugin,
    PostFilterPlugin,
    PreFilterPlugin,
    PreScorePlugin,
    RationingPlugin,
    Remedy,
    ScorePlugin,
    Status,
    Steps,
    Wake,
)
from phalanx.model import Pod
from phalanx_plugins.reservation.annotations import AnnotationReader
from phalanx_plugins.reservation.applicant import Applicant, ReservationArgs
from phalanx_plugins.reservation.bounds import Mark, bound_of
from phalanx_plugins.reservation.keeper import HOLD_CHANGED, Keeper
from phalanx_plugins.reservation.lookout import Lookout
from phalanx_plugins.reservation.notices import is_estimate, outlook
from phalanx_plugins.reservation.overruns import Overruns
from phalanx_plugins.reservation.take_back import TakeBack

_IN_THE_WAY = "node(s) are held for a waiting gang"


class Reservation(
    PreFilterPlugin, RationingPlugin, PostFilterPlugin, PreScorePlugin, ScorePlugin, PermitPlugin
):
    args: ReservationArgs
    needs_refusal_by_spec = True
    depends_on = Depends.NODE_AND_PODS
    preempts = False
    wakes_on = frozenset({HOLD_CHANGED, Change.NODE_ADDED, Change.NODE_ALLOCATABLE, Change.POD_RESIZED})

    def setup(self) -> None:
        self._keeper = self.handle.common(Keeper, lambda: Keeper(self.handle))
        self.handle.common(Lookout, lambda: Lookout(self.handle, self._keeper))
        self._overruns = self.handle.common(Overruns, lambda: Overruns(self.handle))

    def start(self) -> None:
        self.handle.common(AnnotationReader, lambda: AnnotationReader(self.handle, self._overruns))

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        hold = self._keeper.hold
        if hold is None or (
            hold.spare.surely_covers(pod.spec.requests.amounts) and not hold.rivalry.reach(pod)
        ):
            return SKIP
        if pod.group != hold.holder.gang.ref:
            state[self.name] = hold.serial
        return None if hold.binds(pod) and not hold.lends_to(pod) else SKIP

    def filter_key(self, pod: Pod) -> Hashable | None:
        hold = self._keeper.hold
        if hold is None or hold.rivalry.reach(pod) or self.handle.nominator.node_of(pod):
            return None
        return hold.serial, pod.spec.requests

    score_key = filter_key

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        hold = self._keeper.hold
        if hold is None or state.get(self.name) != hold.serial:
            return {}
        spare = hold.spare.columns()
        refusals = {
            _held(resource): spare[resource][nodes.rows] < amount
            for resource, amount in pod.spec.requests.amounts.items()
            if resource in spare
        }
        if reach := hold.rivalry.reach(pod):
            refusals[_IN_THE_WAY] = hold.barred_by(reach)[nodes.rows]
        if promised := self.handle.nominator.node_of(pod):
            # Others have been evicted to make that room.
            elsewhere = ~nodes.named([promised])
            return {reason: refused & elsewhere for reason, refused in refusals.items()}
        return refusals

    def reads_pods_on(self, state: CycleState, nodes: Nodes) -> Mask:
        held = self._keeper.hold.amounts if self._keeper.hold else {}
        return nodes.each(lambda node: node.name in held)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self.name in state else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """A pod that may take held room still prefers any other."""
        return np.where(reduce(or_, self.filter(state, pod, nodes).values(), nodes.full(False)), 0, MAX_SCORE)

    def ration(self, pod: Pod) -> Mapping[str, Ints] | None:
        hold = self._keeper.hold
        if hold is None or hold.lends_to(pod) or not hold.binds(pod):
            return None
        # The members that a running gang adds are judged one by one.
        gang = self.handle.gang_of(pod)
        return None if gang and gang.whole else hold.spare.columns()

    def holding(self) -> Holding | None:
        if (hold := self._keeper.hold) is None:
            return None
        told = hold.holder.told
        start = told if told is not None and is_estimate(told) else None
        return Holding(hold.holder.gang.ref, hold.holder.priority, start, hold.until, hold.amounts)

    def needs_refusal(self, pod: Pod) -> bool:
        if pod.group is None:
            return False
        applicant, hold = self._keeper.applicants.get(pod.group), self._keeper.hold
        if applicant is None or applicant.is_placed or (hold and hold.holder is applicant):
            return True
        return self._overruns.has_lent(applicant.group.uid)

    def wakes_for(self, pod: Pod, reasons: Collection[str]) -> Iterable[Wake]:
        return {
            *self.wakes_on,
            *(Freed(name) for name in pod.spec.requests.amounts if _held(name) in reasons),
        }

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> None:
        """A lone pod holds no room."""

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Steps[Remedy | None]:
        if gang.group is None:
            return None
        applicant = self._keeper.applicants.get(gang.ref) or Applicant(
            self.handle, self.args, gang, gang.group, self._keeper.lasting
        )
        self._keeper.apply(applicant, pods, needed)
        remedy = Remedy()
        if self._overruns.has_lent(gang.group.uid):
            remedy = yield from TakeBack(self.handle, self._overruns, gang, pods, needed).remedy(
                gang.group.uid
            )
        if applicant.told is not None and not remedy.nominate:
            return remedy._replace(message=f"reservation: {outlook(applicant.told)}.")
        return remedy

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if pod.group:
            self._keeper.note_placed(pod.group)
        hold = self._keeper.hold
        if hold is None:
            return
        hold.note_placed(pod, node_name)
        if hold.until and hold.is_borrowed_by(pod, node_name):
            mark = Mark(hold.holder.group.uid, pod.uid, round(self.handle.now, 3), bound_of(pod, self.handle))
            state.annotations = {**state.annotations, **mark.annotations()}


def _held(resource: str) -> str:
    return f"node(s) had {resource} held for a waiting gang"
