"""The order in which units are tried, and when a failed one is tried again."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter

from phalanx.cluster.changes import OWN_POD_REMOVED, Change, Signal, Wake, vacated
from phalanx.engine.active import Active
from phalanx.engine.deferred import Deferred
from phalanx.engine.parked import Parked
from phalanx.engine.retry_budget import RetryBudget
from phalanx.engine.stirred import Stirred
from phalanx.engine.units import Place, Unit
from phalanx.framework.plugin import Wakes
from phalanx.framework.shared import Shared
from phalanx.framework.sharing import SHARES_CHANGED
from phalanx.model import Kind

# In case a plugin's wake-up rule misses a change.
PARKED_AT_MOST = 300.0
# How long the queue stands still for a gang's spare members, whose quorum must be bound first.
_TURN_KEPT_FOR = 1.0
_RANK, _NAMESPACE = attrgetter("rank"), attrgetter("leader.namespace")


class Queue:
    def __init__(
        self, initial_backoff: float, max_backoff: float, rerank: Callable[[Unit], None], shared: Shared
    ) -> None:
        self._initial_backoff, self._max_backoff, self._rerank = initial_backoff, max_backoff, rerank
        self.parked_at_most = PARKED_AT_MOST
        self._shares, self._budget = shared.shares, RetryBudget(PARKED_AT_MOST)
        self._tickets = count(1)
        self._active, self._parked = Active(shared.shares), Parked()
        self._stirred, self._deferred = Stirred(shared), Deferred(shared.shares)
        self._stirs: dict[Wake, None] = {}
        self._stirred_by = ""
        self._paused: set[Unit] = set()
        self._timers: list[tuple[float, int, Unit]] = []
        self._timers_to_compact = 1024
        self._stands_until = math.inf
        self.arrivals: Counter[tuple[Place, str]] = Counter()
        """How many pods have come into each part of the queue, by what brought them there."""

    def activate(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Does nothing while the unit is busy: it is taken up again when that ends."""
        if unit.busy or not unit.pods:
            return
        rank = unit.rank
        if unit.gang is not None:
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
            unit.keeps_turn_until = now + _TURN_KEPT_FOR
            self._rerank(unit)
            self._move(unit, Place.ACTIVE, "PodGroupUpdate")
            self._active.push(unit)

    def pop(self, now: float) -> Unit | None:
        timers, self._stands_until = self._timers, math.inf
        while timers and timers[0][0] <= now:
            _, ticket, unit = heapq.heappop(timers)
            if unit.ticket == ticket:
                self.activate(
                    unit, "BackoffComplete" if unit.place is Place.BACKOFF else "UnschedulableTimeout"
                )
        if self._stirs or self._stirred.units:
            self._wake_first_stirred(now)
        first = self._active.pop()
        if first is None:
            return None
        if first.busy and first.gang and not first.gang.whole and now < first.keeps_turn_until:
            self._stands_until = first.keeps_turn_until
            first.ticket = next(self._tickets)
            self._active.push(first)
            return None
        first.place, first.ticket = Place.OUT, 0
        return first

    def park(self, unit: Unit, wakes: Wakes, now: float, retry_after: float = 0.0) -> None:
        """Until one of the changes that could help it."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.PARKED, now + min(retry_after or math.inf, self.parked_at_most))
        unit.wakes = wakes | {SHARES_CHANGED}
        if OWN_POD_REMOVED in wakes:
            unit.wakes |= {vacated(unit.leader.namespace)}
        self._parked.add(unit)

    def back_off(self, unit: Unit, now: float) -> None:
        """For a failure that no change in the cluster would announce the end of."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.BACKOFF, unit.backoff_ends)

    def pause(self, unit: Unit, until: float) -> None:
        """Between two turns of one try, which is no failure. Its `progress` notes the changes meanwhile."""
        self._paused.add(unit)
        self._set_timer(unit, Place.BACKOFF, until, "SearchPaused")

    def hold(self, unit: Unit) -> None:
        self.remove(unit)
        unit.busy += 1

    def release(self, unit: Unit, now: float) -> None:
        unit.busy -= 1
        if not unit.busy and unit.pods:
            if unit.must_back_off:
                self.back_off(unit, now)
            else:
                self.activate(unit)

    def remove(self, unit: Unit) -> None:
        if unit.place is Place.PARKED:
            self._parked.remove(unit)
        elif self._deferred.by_namespace and unit.place is Place.BACKOFF:
            self._deferred.discard(unit)
        unit.place, unit.ticket = Place.OUT, 0

    def wake(self, changes: Sequence[Wake], now: float) -> None:
        if self._paused:
            self._tell_paused(changes)
        if self._parked.by_wakes and not self._parked.awaited.isdisjoint(changes):
            self._wake_parked(changes, now)
        if self._deferred.by_namespace:
            for unit in self._deferred.guaranteed_by(changes, now):
                self.activate(unit, Change.POD_REMOVED.value)

    def wake_unit(self, unit: Unit, now: float, event: str) -> None:
        if (
            unit.place is not Place.PARKED
            or unit.backoff_ends <= now
            or not unit.effort
            or self._budget.allows_early(unit, now)
        ):
            self.activate(unit, event)
        else:
            self._set_timer(unit, Place.BACKOFF, unit.backoff_ends, event)
            self._deferred.add(unit)

    @property
    def next_due(self) -> float:
        timers = self._timers
        while timers and timers[0][2].ticket != timers[0][1]:
            heapq.heappop(timers)
        return min(timers[0][0] if timers else math.inf, self._stands_until)

    def _tell_paused(self, changes: Sequence[Wake]) -> None:
        for unit in list(self._paused):
            if unit.progress and unit.pods:
                unit.progress.missed.update(changes)
            else:
                self._paused.remove(unit)

    def _wake_parked(self, changes: Sequence[Wake], now: float) -> None:
        cause = changes[0]
        frees_room = cause is Change.POD_REMOVED or (isinstance(cause, Signal) and cause != SHARES_CHANGED)
        # Under fair share, who comes next changes with every placement.
        if frees_room and not self._shares.by_namespace:
            self._stirs.update(dict.fromkeys(changes))
            self._stirred_by = str(cause)
        else:
            self._wake_all(self._parked.helped_by(changes), now, _event_name(cause))

    def _wake_all(self, units: list[Unit], now: float, event: str) -> None:
        for unit in self._shares.in_turn(units, _RANK, _NAMESPACE):
            self.wake_unit(unit, now, event)

    def _wake_first_stirred(self, now: float) -> None:
        if self._stirs:
            woken = self._parked.helped_by(self._stirs)
            self._stirs.clear()
            if self._budget.allows_looks(len(woken), now):
                self._stirred.add(woken)
            else:
                self._wake_all(woken, now, self._stirred_by)
        while unit := self._stirred.next_worth_a_try():
            self.wake_unit(unit, now, self._stirred_by)
            if unit.place is Place.ACTIVE:
                return

    def _note_failure(self, unit: Unit, now: float) -> None:
        backoff = min(self._initial_backoff * 2 ** min(unit.failures, 32), self._max_backoff)
        unit.turn = self._budget.next_turn(unit, now)
        unit.backoff_ends = max(now + backoff, unit.turn)
        unit.failures += unit.effort > 0
        unit.must_back_off = False

    def _move(self, unit: Unit, place: Place, event: str) -> None:
        if unit.place is not place:
            self.arrivals[place, event] += len(unit.pods)
        self.remove(unit)
        unit.place, unit.ticket = place, next(self._tickets)

    def _set_timer(self, unit: Unit, place: Place, due: float, event: str = "ScheduleAttemptFailure") -> None:
        self._move(unit, place, event)
        heapq.heappush(self._timers, (due, unit.ticket, unit))
        if len(self._timers) > self._timers_to_compact:
            self._timers[:] = sorted(entry for entry in self._timers if entry[2].ticket == entry[1])
            self._timers_to_compact = 2 * len(self._timers) + 1024


def _event_name(change: Wake) -> str:
    return f"{change.name}Update" if isinstance(change, Kind) else str(change)
