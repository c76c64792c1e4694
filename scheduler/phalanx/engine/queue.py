"""The order in which units are tried, and when a failed one is tried again.

A unit is in `active` until its turn, and after a refusal in `parked` until a change wakes it. Freed room
wakes nobody outright: `stirred` offers it around, to those whose `outlook` is not hopeless. A woken unit
skips its backoff while the `retry_budget` lasts, and otherwise waits among the `timeouts`.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import chain, count, islice
from operator import attrgetter

from phalanx.cluster.changes import OWN_POD_REMOVED, Change, Signal, Wake, vacated
from phalanx.engine.active import Active
from phalanx.engine.parked import Parked
from phalanx.engine.paused import Paused
from phalanx.engine.retry_budget import RetryBudget
from phalanx.engine.stirred import Stirred
from phalanx.engine.timeouts import Timeouts
from phalanx.engine.units import Place, Unit
from phalanx.framework.plugin import Wakes
from phalanx.framework.shared import Shared
from phalanx.framework.sharing import BORROWED, SHARES_CHANGED
from phalanx.model import Kind, Pod

# In case a plugin's wake-up rule misses a change.
PARKED_AT_MOST = 300.0
# These tries are outside the budget. One pod seldom makes room for more.
_GUARANTEED_FOR_A_REMOVAL = 8
_NODE_CHANGES_THAT_STIR = frozenset(
    {Change.NODE_ADDED, Change.NODE_LABELS, Change.NODE_TAINTS, Change.NODE_ALLOCATABLE}
)
_TIMED_OUT = {Place.BACKOFF: "BackoffComplete", Place.PARKED: "UnschedulableTimeout"}
_RANK, _NAMESPACE = attrgetter("rank"), attrgetter("leader.namespace")


class Queue:
    def __init__(
        self, initial_backoff: float, max_backoff: float, rerank: Callable[[Unit], None], shared: Shared
    ) -> None:
        self._initial_backoff, self._max_backoff, self._rerank = initial_backoff, max_backoff, rerank
        self.parked_at_most = PARKED_AT_MOST
        self._shared, self._shares, self._budget = shared, shared.shares, RetryBudget(PARKED_AT_MOST)
        self._tickets = count(1)
        self._parked = Parked(shared.nominator)
        self.awaited = self._parked.awaited
        self._stirred: Stirred = Stirred(
            shared, self._parked, self._budget, lambda *turn: self._active.push(*turn)
        )
        self._active = Active(shared, self._stirred.is_worth_a_try)
        self._shares.waiting_in = self._waiting_in
        self._busy_gangs: dict[Unit, None] = {}
        self.paused = Paused(shared.shares)
        self._timeouts = Timeouts()
        self._stands_until = math.inf
        self.arrivals: Counter[tuple[Place, str]] = Counter()
        """How many pods have come into each part of the queue, by what brought them there."""

    def activate(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Does nothing while the unit is busy: it is taken up again when that ends."""
        if unit.busy or not unit.pods:
            return
        rank = unit.rank
        if unit.gang is not None:
            unit.may_be_early = False
            self._rerank(unit)
        if unit.place is not Place.ACTIVE or unit.rank != rank:
            self._move(unit, Place.ACTIVE, event)
            self._active.push(unit)

    def has_rivals(self, unit: Unit) -> bool:
        """Whether fair share may put another namespace's work before the rest of this unit."""
        return self._active.has_rivals(unit.leader.namespace)

    def offer_the_rest(self, unit: Unit, now: float) -> None:
        """Queues a gang's spare members while others are being bound, or later work would take their room."""
        if unit.pods:
            unit.keep_turn(now)
            unit.may_be_early = False
            self._rerank(unit)
            self._move(unit, Place.ACTIVE, "PodGroupUpdate")
            self._active.push(unit)

    def after_higher_priorities(self, unit: Unit, action: Callable[[], None]) -> None:
        """Calls it once those of the unit's namespace, parked and busy ones too, have had a turn."""
        namespace, priority = unit.leader.namespace, unit.leader.priority
        self._stirred.event = Change.POD_PLACED.value
        self._stirred.stir_bays([vacated(namespace)], next(self._tickets), above=priority)
        # With extenders, a gang may be busy because it awaits their answer.
        for other in () if self._shared.extenders else self._busy_gangs:
            is_above = other.leader.namespace == namespace and other.leader.priority > priority
            if is_above and other.place is Place.OUT:
                self.offer_the_rest(other, self._shared.now)
        self._active.after_those_above(namespace, priority, action)

    def after_possible_evictors(self, unit: Unit, action: Callable[[], None]) -> None:
        """For a unit that has just borrowed. Calls it once those that waited for that have had a turn."""
        self.wake((BORROWED,), self._shared.now)
        self.after_the_stronger(unit, action)

    def after_the_stronger(self, unit: Unit, action: Callable[[], None]) -> None:
        self._active.after_the_stronger(unit.leader.priority, action)

    def pop(self, now: float) -> Unit | None:
        timeouts, stirred, self._stands_until = self._timeouts, self._stirred, math.inf
        if timeouts.heap and timeouts.heap[0][0] <= now:
            for unit in timeouts.pop_due(now):
                self.activate(unit, _TIMED_OUT[unit.place])
        if stirred.changes and now >= stirred.next_due:
            stirred.stir_for_changes(next(self._tickets), now)
        if stirred.outlook.known:
            stirred.outlook.known.clear()
        while (first := self._active.pop()) and first.is_stirred and not self._unpark(first, now):
            pass
        if first is None:
            return None
        if now < first.keeps_turn_until and (
            first.awaits_its_quorum or first.is_losing_members(self._shared.cache.evicting)
        ):
            self._stands_until = first.keeps_turn_until
            self._active.borrowers.serve()
            first.ticket = next(self._tickets)
            self._active.push(first)
            return None
        if self.paused.units and (searcher := self.paused.hurry_past(first)):
            first.seniority, first.ticket = first.seniority or first.ticket, next(self._tickets)
            self._active.push(first, first.seniority)
            first = searcher
        if self._shared.nominator.by_node and first.leader.namespace in self._active.lines:
            # Its nomination may have kept out a higher priority of its namespace.
            first.may_be_early |= any(map(self._shared.nominator.node_of, first.pods.values()))
        first.place, first.ticket = Place.OUT, 0
        return first

    def park(self, unit: Unit, wakes: Wakes, now: float, retry_after: float = 0.0) -> None:
        """Until one of the changes that could help it."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.PARKED, now + min(retry_after or math.inf, self.parked_at_most))
        unit.wakes = wakes
        own = [vacated(unit.leader.namespace)] if OWN_POD_REMOVED in wakes else []
        self._parked.add(unit, wakes | {SHARES_CHANGED, *own})

    def back_off(self, unit: Unit, now: float) -> None:
        """For a failure that no change in the cluster would announce the end of."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.BACKOFF, unit.backoff_ends)

    def pause(self, unit: Unit, until: float) -> None:
        """Between two turns of one try, which is no failure. Its `progress` notes the changes meanwhile."""
        self._set_timer(unit, Place.BACKOFF, until, "SearchPaused")

    def hold(self, unit: Unit) -> None:
        self.remove(unit)
        unit.busy += 1
        if unit.gang is not None:
            self._busy_gangs[unit] = None

    def release(self, unit: Unit, now: float) -> None:
        unit.busy -= 1
        if unit.gang is not None and not unit.busy:
            del self._busy_gangs[unit]
        if not unit.busy and unit.pods:
            if unit.must_back_off:
                self.back_off(unit, now)
            else:
                self.activate(unit)

    def remove(self, unit: Unit) -> None:
        if unit in self._parked.spots:
            if unit.is_stirred:
                self._stirred.pass_on(unit)
            self._parked.remove(unit)
        unit.place, unit.ticket = Place.OUT, 0

    def wake(self, changes: Sequence[Wake], now: float) -> None:
        if self.paused.units:
            self.paused.tell(changes)
        if not self._parked.spots or self._parked.awaited.isdisjoint(changes):
            return
        cause = changes[0]
        if cause is Change.POD_REMOVED or (isinstance(cause, Signal) and cause != SHARES_CHANGED):
            self._stirred.note(changes)
            for change in changes if self._shares.by_namespace else ():
                if isinstance(change, Signal) and change.name == Change.POD_REMOVED:
                    self._favour_the_guaranteed(change, now)
            return
        bays = self._parked.helped_by(changes)
        if cause in _NODE_CHANGES_THAT_STIR:
            self._stirred.note(changes)
            # A gang that fits nowhere yet may now be able to hold room, which its refusal sets off.
            bays = [bay for bay in bays if isinstance(bay.likeness, Unit)]
        entries = sorted(entry for bay in bays for entry in bay.entries)
        for unit in self._shares.in_turn((unit for *_, unit in entries), _RANK, _NAMESPACE):
            self.wake_unit(unit, now, _event_name(cause))

    def wake_unit(self, unit: Unit, now: float, event: str) -> None:
        if unit.place is not Place.PARKED or self._may_retry(unit, now):
            self.activate(unit, event)
        else:
            self._defer(unit, event)

    @property
    def next_due(self) -> float:
        return min(self._timeouts.next_due, self._stands_until, self._stirred.next_due)

    def _waiting_in(self, namespace: str) -> list[Collection[Pod]]:
        line, bays = self._active.lines.get(namespace), self._parked.helped_by([vacated(namespace)])
        entries = sorted(chain(line.heap if line else (), *(bay.entries for bay in bays)))
        units = dict.fromkeys(unit for *_, ticket, unit in entries if unit.ticket == ticket)
        units |= {unit: None for unit in self._busy_gangs if unit.leader.namespace == namespace}
        return [unit.pods.values() for unit in units if unit.pods and not unit.is_gated]

    def _unpark(self, unit: Unit, now: float) -> bool:
        """For a stirred unit whose turn has come. False if it must wait out its backoff."""
        if not (unit.skips_backoff or self._may_retry(unit, now)):
            self._defer(unit, self._stirred.event)
            return False
        self._move(unit, Place.ACTIVE, self._stirred.event)
        if unit.gang is not None:
            self._rerank(unit)
        return True

    def _may_retry(self, unit: Unit, now: float) -> bool:
        return unit.backoff_ends <= now or not unit.effort or self._budget.allows_early(unit, now)

    def _defer(self, unit: Unit, event: str) -> None:
        self._set_timer(unit, Place.BACKOFF, unit.backoff_ends, event)
        if unit.leader.namespace in self._shares.by_namespace:
            self._parked.add(unit, frozenset([vacated(unit.leader.namespace)]))

    def _favour_the_guaranteed(self, removal: Signal, now: float) -> None:
        """Room that a namespace frees within its min waits for no budget, or a borrower would take it."""
        entries = heapq.merge(*(bay.entries for bay in self._parked.helped_by([removal])))
        for *_, unit in list(islice(entries, _GUARANTEED_FOR_A_REMOVAL)):
            if unit.turn <= now and self._shares.covers(unit.pods.values()):
                if unit.place is Place.BACKOFF:
                    self.activate(unit, Change.POD_REMOVED.value)
                else:
                    unit.skips_backoff = True
                    self._stirred.stir(unit)

    def _note_failure(self, unit: Unit, now: float) -> None:
        backoff = min(self._initial_backoff * 2 ** min(unit.failures, 32), self._max_backoff)
        unit.turn = self._budget.next_turn(unit, now)
        unit.backoff_ends = max(now + backoff, unit.turn)
        unit.failures += unit.effort > 0
        unit.must_back_off = unit.may_be_early = False

    def _move(self, unit: Unit, place: Place, event: str) -> None:
        if unit.place is not place:
            self.arrivals[place, event] += len(unit.pods)
        self.remove(unit)
        unit.place, unit.ticket = place, next(self._tickets)

    def _set_timer(self, unit: Unit, place: Place, due: float, event: str = "ScheduleAttemptFailure") -> None:
        self._move(unit, place, event)
        self._timeouts.add(unit, due)


def _event_name(change: Wake) -> str:
    return f"{change.name}Update" if isinstance(change, Kind) else str(change)
