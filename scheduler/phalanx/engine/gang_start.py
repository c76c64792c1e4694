"""Starts a gang's quorum in one go, or else looks for victims and says why it cannot."""

from collections.abc import Iterator
from typing import NamedTuple

from phalanx.cluster.changes import NODE_CHANGES, Change
from phalanx.cluster.gangs import Gang
from phalanx.engine.attempts import Attempt
from phalanx.engine.binder import Binder
from phalanx.engine.findings import Findings
from phalanx.engine.gang_search import cures_with_evictions, search
from phalanx.engine.members import Members
from phalanx.engine.progress import Progress
from phalanx.engine.queue import Queue
from phalanx.engine.refusals import Refusals, Wait
from phalanx.engine.repair import Repair, start_annotations
from phalanx.engine.trial import Placement, Trial
from phalanx.engine.units import Unit
from phalanx.framework.layout import Layout
from phalanx.framework.plugin import Remedy, Steps
from phalanx.framework.runtime import Framework
from phalanx.framework.shared import Shared
from phalanx.framework.status import Code, Status
from phalanx.framework.sweep import Sweep


class Quorum(NamedTuple):
    """The members of a unit that must be placed together."""

    unit: Unit
    gang: Gang
    framework: Framework
    layout: Layout | None
    needed: int
    timeout: float


class GangStart:
    def __init__(
        self, shared: Shared, queue: Queue, binder: Binder, refusals: Refusals, repair: Repair
    ) -> None:
        self._shared, self._queue, self._binder = shared, queue, binder
        self._refusals, self._repair = refusals, repair

    def run(self, quorum: Quorum, wait: Wait) -> Iterator[None]:
        shared, unit = self._shared, quorum.unit
        paused = unit.progress if unit.progress and unit.progress.question == _question(unit) else None
        if paused and not paused.is_urgent and shared.now < self._queue.paused.next_turn_at:
            self._queue.pause(unit, self._queue.paused.next_turn_at)
            return
        progress, unit.progress = paused or Progress(None if shared.is_what_if else len(unit.pods)), None
        members = Members(shared, unit.pods.values(), quorum.needed, unit.refused_nodes)
        try:
            outcome = yield from self._place(quorum, members, progress)
            if isinstance(outcome, list):
                self._begin(quorum, outcome)
            elif progress.for_room.is_turn_over:
                self._pause(unit, progress)
            else:
                yield from self._make_room(quorum, members, progress, outcome, wait)
        finally:
            for pod in members.pods if shared.advice else ():
                shared.advice.pop(pod.uid, None)

    def _place(
        self, quorum: Quorum, members: Members, progress: Progress
    ) -> Steps[list[Placement] | Status | None]:
        """The committed placements, or a plugin's refusal of the whole gang. None: there is no room."""
        unit, gang, framework, layout, needed, _ = quorum
        if refusal := framework.pre_filter_gang(gang, members.pods, needed):
            return refusal
        with Trial(self._shared) as trial:
            if not (yield from search(trial, members, layout, progress.for_room, progress.findings)):
                return None
            if self._queue.has_rivals(unit):
                # The search was for all members, so that the quorum is where the others can follow.
                trial.keep_first(needed)
            if refusal := framework.admit(gang, [each.pod for each in trial.placements]):
                return refusal
            trial.commit()
        unit.effort += progress.findings.effort
        return trial.placements

    def _begin(self, quorum: Quorum, placements: list[Placement]) -> None:
        unit, gang, _, _, needed, timeout = quorum
        annotations = start_annotations(gang, len(placements), needed, self._shared.now)
        self._binder.begin(Attempt(unit, placements, timeout, annotations, needed, is_sequel=gang.live > 0))
        # A spare member that must preempt would also take whatever had passed it meanwhile.
        if self._queue.has_rivals(unit) or self._shared.cache.snapshot.has_pods_below(unit.leader.priority):
            self._queue.offer_the_rest(unit, self._shared.now)

    def _make_room(
        self, quorum: Quorum, members: Members, progress: Progress, refusal: Status | None, wait: Wait
    ) -> Iterator[None]:
        unit, gang, framework, _, _, timeout = quorum
        if refusal:
            wait.changes |= framework.wakes_of([refusal.plugin])
        status = refusal or _explain(quorum, members, progress.findings, wait)
        is_curable = status.code is Code.UNSCHEDULABLE if refusal else status.is_about_room
        remedy = Remedy({})
        if is_curable:
            remedy = yield from self._post_filter(quorum, members, progress.for_victims)
        if progress.for_victims.is_turn_over and not remedy.nominate:
            progress.wakes |= remedy.wakes
            self._pause(unit, progress)
            return
        unit.effort += progress.findings.effort or 1
        wait.changes |= progress.wakes
        if is_curable and not (refusal or remedy.nominate):
            wait.changes.update(cures_with_evictions(self._shared, members))
        wait.missed = progress.missed
        self._refusals.refuse(unit, members.pods, status, remedy, wait, gang)
        wait.at_most(self._repair.review(unit, gang, timeout, status.message))

    def _post_filter(self, quorum: Quorum, members: Members, sweep: Sweep) -> Steps[Remedy]:
        shared = self._shared
        usual, shared.sweep = shared.sweep, sweep
        try:
            return (yield from quorum.framework.post_filter_gang(quorum.gang, members.pods, quorum.needed))
        finally:
            shared.sweep = usual

    def _pause(self, unit: Unit, progress: Progress) -> None:
        shared = self._shared
        for sweep in (progress.for_room, progress.for_victims):
            sweep.end_turn(shared.cache.snapshot.nodes)
        progress.findings.effort += shared.work
        progress.question, progress.is_urgent, unit.progress = _question(unit), False, progress
        self._queue.pause(unit, self._queue.paused.end_turn(unit, shared.now))


def _question(unit: Unit) -> object:
    """If this changes, what has been ruled out counts no more."""
    members = [(pod.uid, pod.spec, pod.labels, pod.annotations) for pod in unit.pods.values()]
    return unit.gang_facts, unit.victims, members


def _explain(quorum: Quorum, members: Members, findings: Findings, wait: Wait) -> Status:
    wait.changes |= findings.wakes
    gang = quorum.gang
    needs = f"{gang.ref} needs {quorum.needed}{' more' if gang.started else ''} members placed together"
    if findings.shortfall:
        return Status.unschedulable(f"{needs}, but {findings.shortfall}.")
    for miss in findings.misses.values():
        wait.for_a_cure(quorum.unit, miss.diagnosis)
    pod, placed, diagnosis = next(iter(findings.misses.values()))
    if placed and len(members.shapes) > 1:
        # A new option for one member may leave its present node to another.
        wait.changes |= {*NODE_CHANGES, Change.POD_REMOVED}
    status = diagnosis.status
    return status.saying(f"{needs}, but after {placed} there is no node for {pod.name}: {status.message}")
