"""The order in which units are tried, and when a failed one is tried again."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter

from phalanx.cluster.changes import Change, Wake
from phalanx.cluster.selector_index import discard_nested
from phalanx.engine.units import Place, Unit
from phalanx.framework.plugin import Wakes
from phalanx.model import Kind

# In case a plugin's wake-up rule misses a change.
PARKED_AT_MOST = 300.0
# A woken unit skips its backoff while retries are this cheap overall, in placements a second. That keeps
# freed room going to whoever ranks first, and leaves backoff to protect a scheduler that is swamped.
_RETRY_RATE = 2000
_RETRY_BURST = 10_000
# A unit whose victims are leaving is woken by each of them, seldom to any purpose, and costs more to try.
# It gets only the top of the allowance.
_PREEMPTOR_SURCHARGE = 8
# Units whose tries cost more than this take turns, at the same rate, however short their backoff.
_COSTLY = 200


class Queue:
    def __init__(self, initial_backoff: float, max_backoff: float, rerank: Callable[[Unit], None]) -> None:
        self._initial_backoff, self._max_backoff, self._rerank = initial_backoff, max_backoff, rerank
        self._tickets = count(1)
        self._active: list[tuple[tuple[float, ...], int, Unit]] = []
        self._timers: list[tuple[float, int, Unit]] = []
        self._timers_to_compact = 1024
        self._next_turn = 0.0
        self._parked: dict[Wakes, dict[Unit, None]] = {}
        self.arrivals: Counter[tuple[Place, str]] = Counter()
        """How many pods have come into each part of the queue, by what brought them there."""
        self._allowance, self._allowance_at = float(_RETRY_BURST), 0.0

    def activate(self, unit: Unit, event: str = "ForceActivate") -> None:
        """Does nothing while the unit is busy: it is taken up again when that ends."""
        if unit.busy or not unit.pods:
            return
        rank = unit.rank
        if unit.gang is not None:
            self._rerank(unit)
        if unit.place is not Place.ACTIVE or unit.rank != rank:
            self._move(unit, Place.ACTIVE, event)
            heapq.heappush(self._active, (unit.rank, unit.ticket, unit))

    def pop(self, now: float) -> Unit | None:
        timers, active = self._timers, self._active
        while timers and timers[0][0] <= now:
            _, ticket, unit = heapq.heappop(timers)
            if unit.ticket == ticket:
                self.activate(
                    unit, "BackoffComplete" if unit.place is Place.BACKOFF else "UnschedulableTimeout"
                )
        while active:
            _, ticket, unit = heapq.heappop(active)
            if unit.ticket == ticket:
                unit.place, unit.ticket = Place.OUT, 0
                return unit
        return None

    def park(self, unit: Unit, wakes: Wakes, now: float, retry_after: float = 0.0) -> None:
        """Until one of the changes that could help it."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.PARKED, now + min(retry_after or math.inf, PARKED_AT_MOST))
        unit.wakes = wakes
        self._parked.setdefault(wakes, {})[unit] = None

    def back_off(self, unit: Unit, now: float) -> None:
        """For a failure that no change in the cluster would announce the end of."""
        self._note_failure(unit, now)
        self._set_timer(unit, Place.BACKOFF, unit.backoff_ends)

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
            discard_nested(self._parked, unit.wakes, unit)
        unit.place, unit.ticket = Place.OUT, 0

    def wake(self, changes: Sequence[Wake], now: float) -> None:
        if self._parked:
            helped = (units for wakes, units in self._parked.items() if not wakes.isdisjoint(changes))
            woken = [unit for units in helped for unit in units]
            for unit in sorted(woken, key=attrgetter("rank")):
                self.wake_unit(unit, now, _event_name(changes[0]))

    def wake_unit(self, unit: Unit, now: float, event: str) -> None:
        self._allowance = min(self._allowance + (now - self._allowance_at) * _RETRY_RATE, _RETRY_BURST)
        self._allowance_at = now
        if (
            unit.place is not Place.PARKED
            or unit.backoff_ends <= now
            or not unit.effort
            or self._can_afford(unit, event)
        ):
            self.activate(unit, event)
        else:
            self._set_timer(unit, Place.BACKOFF, unit.backoff_ends, event)

    @property
    def next_due(self) -> float:
        timers = self._timers
        while timers and timers[0][2].ticket != timers[0][1]:
            heapq.heappop(timers)
        return timers[0][0] if timers else math.inf

    def _can_afford(self, unit: Unit, event: str) -> bool:
        """Pays for a retry before its time, if the allowance permits."""
        if unit.victims:
            if event == Change.POD_LABELS:  # Most likely its own victims, beginning to terminate.
                return False
            cost, needed, floor = unit.effort * _PREEMPTOR_SURCHARGE, _RETRY_BURST * 0.9, _RETRY_BURST / 2
        else:
            is_holding_room = unit.gang is not None and unit.gang.is_incomplete
            needed = unit.effort if unit.effort > _COSTLY else -math.inf if is_holding_room else 0
            cost, floor = unit.effort, -_RETRY_BURST
        if self._allowance <= needed:
            return False
        self._allowance = max(self._allowance - cost, floor)
        return True

    def _note_failure(self, unit: Unit, now: float) -> None:
        unit.backoff_ends = now + min(self._initial_backoff * 2 ** min(unit.failures, 32), self._max_backoff)
        if unit.effort > _COSTLY:
            self._next_turn = min(max(self._next_turn, now) + unit.effort / _RETRY_RATE, now + PARKED_AT_MOST)
            unit.backoff_ends = max(unit.backoff_ends, self._next_turn)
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
