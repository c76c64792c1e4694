"""One try at one unit: it ends in attempts for the binder, or with the unit back in the queue."""

from collections.abc import Iterator

from phalanx.cluster.gangs import Gang
from phalanx.engine.attempts import Attempt
from phalanx.engine.binder import Binder
from phalanx.engine.consulting import Consulting
from phalanx.engine.evictions import Evictions
from phalanx.engine.gang_start import GangStart, Quorum
from phalanx.engine.host import Host
from phalanx.engine.queue import Queue
from phalanx.engine.refusals import Refusals, Wait
from phalanx.engine.repair import Repair
from phalanx.engine.steering import Steering
from phalanx.engine.trial import RefusedError, Trial
from phalanx.engine.units import Place, Unit
from phalanx.engine.vetting import Vetting
from phalanx.framework.layout import Layout, NodeSet
from phalanx.framework.plugin import Remedy
from phalanx.framework.runtime import Framework
from phalanx.framework.shapes import shapes_of
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import Code, PluginError, Status
from phalanx.model import Pod

_UNTIL_EVICTIONS_SHOW = 1.0
# Steering looks at every waiting member, so a turn for each would cost a large gang its square.
_TURNS_OF_A_LAYOUT = 64


class Cycle:
    def __init__(
        self,
        shared: Shared,
        host: Host,
        queue: Queue,
        binder: Binder,
        evictions: Evictions,
        consulting: Consulting,
        vetting: Vetting,
        repair: Repair,
    ) -> None:
        self.shared, self.queue, self.binder = shared, queue, binder
        self.consulting, self.repair = consulting, repair
        self.refusals = Refusals(shared, host, evictions, vetting)
        self._start = GangStart(shared, queue, binder, self.refusals, repair)

    def run(self, unit: Unit) -> Iterator[None]:
        """Yields between the members of a gang; the cluster stands still all the same."""
        wait, pods = Wait(), unit.pods
        unit.effort = self.shared.work = 0
        try:
            if unit.gang is not None:
                yield from self._try_gang(unit, unit.gang, wait)
            elif not (self.shared.extenders and self.consulting.defers(unit, together=False)):
                self._try_alone(unit, next(iter(pods.values())), wait)
        except Exception as error:
            self.refusals.blame(unit, pods.values(), error)
        unit.effort += self.shared.work
        if unit.busy or not pods or unit.place is not Place.OUT:
            return
        unit.progress = None
        if unit.must_back_off:
            self.queue.back_off(unit, self.shared.now)
        else:
            self.queue.park(unit, frozenset(wait.changes), self.shared.now, wait.seconds)
            if not unit.wakes.isdisjoint(wait.missed):
                self.queue.wake_unit(unit, self.shared.now, "ChangeDuringSearch")

    def _try_alone(
        self, unit: Unit, pod: Pod, wait: Wait, within: NodeSet | None = None, steer: Steering | None = None
    ) -> None:
        framework, state = self.shared.frameworks[pod.spec.scheduler_name], CycleState()
        if within:
            state.within = within
        unit.effort += 1
        try:
            node = framework.choose(state, pod, unit.refused_nodes.get(pod.uid, ()), steer)
            if node is None:
                diagnosis = framework.diagnose(state, pod)
                status = diagnosis.status
                wait.for_a_cure(unit, diagnosis)
                remedy = framework.post_filter(state, pod, diagnosis) if status.is_about_room else Remedy({})
                self.refusals.refuse(unit, [pod], status, remedy, wait, None)
                return
            with Trial(self.shared) as trial:
                trial.seat(framework, state, pod, node)
                trial.commit()
        finally:
            self.shared.advice.pop(pod.uid, None)
        self.binder.begin(Attempt(unit, trial.placements))

    def _try_gang(self, unit: Unit, gang: Gang, wait: Wait) -> Iterator[None]:
        framework = self.shared.frameworks[unit.leader.spec.scheduler_name]
        if self.shared.cache.evicting and unit.is_losing_members(self.shared.cache.evicting):
            # A member placed now could end up alone.
            wait.at_most(_UNTIL_EVICTIONS_SHOW)
            return
        needed, timeout = framework.quorum(gang, len(unit.pods))
        layout = framework.layout(gang)
        if isinstance(layout, Status):
            needed, layout = layout, None
        refusal, unit.last_refusal = unit.last_refusal, None
        if refusal:
            self.repair.review(unit, gang, timeout, refusal.message)
        # Spare members need not wait for each other's binds.
        if unit.busy and (needed or unit.must_back_off):
            return
        if isinstance(needed, Status):
            wait.changes |= framework.wakes_of([needed.plugin]) if needed.code is not Code.BLOCKED else set()
            self.refusals.refuse(unit, unit.pods.values(), needed, Remedy({}), wait, gang)
            wait.at_most(self.repair.review(unit, gang, timeout, needed.message))
        elif self.shared.extenders and self.consulting.defers(unit, together=needed > 1):
            return
        elif needed:
            yield from self._start.run(Quorum(unit, gang, framework, layout, needed, timeout), wait)
        else:
            yield from self._try_one_by_one(unit, framework, layout, wait)

    def _try_one_by_one(
        self, unit: Unit, framework: Framework, layout: Layout | None, wait: Wait
    ) -> Iterator[None]:
        pods = list(unit.pods.values())
        steer = Steering(self.shared, layout, pods, shapes_of(framework.handle, pods)) if layout else None
        is_guaranteed = self.shared.shares.is_guaranteed
        began_guaranteed = is_guaranteed(pods[0])
        turn = 1 + (len(pods) // _TURNS_OF_A_LAYOUT if layout else 0)
        for tried, pod in enumerate(pods):
            has_had_its_turn = tried >= turn or (began_guaranteed and not is_guaranteed(pod))
            # Members that found no node would be tried again in every turn.
            if has_had_its_turn and len(unit.pods) == len(pods) - tried and self.queue.has_rivals(unit):
                self.queue.offer_the_rest(unit, self.shared.now)
                return
            try:
                self._try_alone(unit, pod, wait, layout.scope(pod) if layout else None, steer)
            except (PluginError, RefusedError) as error:
                self.refusals.blame(unit, [pod], error)
            yield
