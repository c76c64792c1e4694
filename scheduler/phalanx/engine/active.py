"""The units that are ready to be tried, in order of rank and fair share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from typing import Any

from phalanx.engine.units import Entry, Place, Unit
from phalanx.framework.shared import Shared
from phalanx.framework.sharing import Share, Standing

_Heads = list[tuple[Any, ...]]
_LOOK_AHEAD = 32
_ACTIVE, _ALL, _PART = Place.ACTIVE, Standing.ALL, Standing.PART


class _Waiters(list[tuple[int, Callable[[], None]]]):
    """What to do once no unit above a priority is left."""

    def serve(self, top_priority: float = -math.inf) -> None:
        due = [action for priority, action in self if priority >= top_priority]
        if due:
            self[:] = [waiter for waiter in self if waiter[0] < top_priority]
        for action in due:
            action()


@dataclass(slots=True, eq=False)
class _Line:
    """The units of one namespace that has a share."""

    namespace: str
    share: Share
    heap: list[Entry] = field(default_factory=list)
    head: tuple[Any, ...] | None = None
    """Among the heads: what orders it, and last itself."""
    waiters: _Waiters = field(default_factory=_Waiters)


class Active:
    """A unit leaves by getting another ticket. Its entry is dropped when that comes to the top.

    So is that of a unit which is still parked, unless `is_worth_a_try`.
    """

    def __init__(self, shared: Shared, is_worth_a_try: Callable[[Unit], bool]) -> None:
        self._shares, self._moved = shared.shares, shared.shares.moved
        self._nominees, self._is_worth_a_try = shared.nominator.by_namespace, is_worth_a_try
        self._version = self._tier_length = 0
        self._unshared: list[Entry] = []
        self.lines: dict[str, _Line] = {}
        self._guaranteed: _Heads = []
        """The lines whose first unit is guaranteed. It would only evict a borrower that went before it."""
        self._borrowing: _Heads = []
        self._overtakers: dict[_Line, Entry] = {}
        """Guaranteed units behind a borrower of their own line. They pass it to go before another line's."""
        self.borrowers = _Waiters()
        """These wait for the higher priorities and the guaranteed units of all namespaces."""

    def push(self, unit: Unit, order: int = 0) -> None:
        """By default it goes last among its equals."""
        entry = unit.rank, order or unit.ticket, unit.ticket, unit
        line = self.lines.get(unit.leader.namespace) if self.lines and unit.rank else None
        if line is None:
            heappush(self._unshared, entry)
        else:
            heappush(line.heap, entry)
            self._moved.add(line.namespace)

    def pop(self) -> Unit | None:
        if self._version != self._shares.version:
            self._redraw_lines()
        unshared = self._unshared
        while unshared:
            _, _, ticket, unit = unshared[0]
            if unit.ticket == ticket and (unit.place is _ACTIVE or self._is_worth_a_try(unit)):
                break
            heappop(unshared)
        if self.lines and (sharing := self._pop_from_a_line()):
            return sharing
        return heappop(unshared)[-1] if unshared else None

    def has_rivals(self, namespace: str) -> bool:
        """Whether the namespace has a line, and units of another may be waiting."""
        own = self.lines.get(namespace)
        return own is not None and (
            bool(self._unshared) or any(line.heap for line in self.lines.values() if line is not own)
        )

    def after_those_above(self, namespace: str, priority: int, action: Callable[[], None]) -> None:
        """Calls it once the line's higher priorities have had their turns."""
        if line := self.lines.get(namespace):
            line.waiters.append((priority, action))
            self._moved.add(namespace)
        else:
            action()

    def after_the_stronger(self, priority: int, action: Callable[[], None]) -> None:
        """Calls it once all guaranteed units and all higher priorities have had their turns."""
        if self.lines:
            self.borrowers.append((priority, action))
        else:
            action()

    def _pop_from_a_line(self) -> Unit | None:
        """None if a namespace with no share is next."""
        moved, unshared = self._moved, self._unshared
        while True:
            while moved:
                self._enter(self.lines[moved.pop()])
            # A set that was once large is slow to pop from, until it is cleared.
            moved.clear()
            guaranteed = self._first_of(self._guaranteed) if self._guaranteed else None
            borrowing = self._first_of(self._borrowing) if unshared or not guaranteed else None
            overtaker = self._overtaker_of(borrowing) if self._overtakers and not guaranteed else None
            if not moved:
                break
        if self.borrowers and not (guaranteed or self._overtakers):
            firsts = (heap[0][-1] for heap in (unshared, borrowing and borrowing.heap) if heap)
            self.borrowers.serve(max((unit.leader.priority for unit in firsts), default=-math.inf))
        line = guaranteed or borrowing
        if line is None:
            return None
        if unshared and all(unshared[0] < each.heap[0] for each in (guaranteed, borrowing) if each):
            return None
        if overtaker:
            moved.add(overtaker.leader.namespace)
            overtaker.may_be_early = True
            return overtaker
        heappop(self._guaranteed if guaranteed else self._borrowing)
        moved.add(line.namespace)
        return heappop(line.heap)[-1]

    def _is_live(self, entry: Entry) -> bool:
        """Written out where every pod would pay for the call."""
        _, _, ticket, unit = entry
        return unit.ticket == ticket and (unit.place is _ACTIVE or self._is_worth_a_try(unit))

    def _overtaker_of(self, first: _Line | None) -> Unit | None:
        """Marks as moved the lines whose overtaker has left."""
        for line, entry in self._overtakers.items():
            if not self._is_live(entry):
                self._moved.add(line.namespace)
            elif line is not first:
                return entry[-1]
        return None

    def _first_of(self, heads: _Heads) -> _Line | None:
        """Marks as moved the lines whose first unit has left."""
        while heads:
            line: _Line = heads[0][-1]
            if line.head is heads[0]:
                _, _, ticket, unit = line.heap[0]
                if unit.ticket == ticket and (unit.place is _ACTIVE or self._is_worth_a_try(unit)):
                    return line
                self._moved.add(line.namespace)
            heappop(heads)
        return None

    def _enter(self, line: _Line) -> None:
        """Puts a line among the heads, by its first unit and its present share."""
        heap, length = line.heap, self._tier_length
        if self._overtakers:
            self._overtakers.pop(line, None)
        while heap:
            rank, order, ticket, unit = heap[0]
            if unit.ticket == ticket and (unit.place is _ACTIVE or self._is_worth_a_try(unit)):
                break
            heappop(heap)
        else:
            line.head = None
            if line.waiters:
                line.waiters.serve()
            return
        # The higher priorities get another turn after each nominee, whose room may be what they lacked.
        if line.waiters and (line.namespace not in self._nominees or unit.awaits_its_quorum):
            line.waiters.serve(unit.leader.priority)
        standing = line.share.standing(unit.asking if unit.busy else unit.pods.values())
        line.head = (*rank[:length], line.share.measure(), *rank[length:], order, line)
        if standing is _PART:
            self._find_overtaker(line)
        heads = self._guaranteed if standing is _ALL else self._borrowing
        heappush(heads, line.head)
        if len(heads) > 4 * len(self.lines):
            heads[:] = [head for head in heads if head[-1].head is head]
            heapify(heads)

    def _find_overtaker(self, line: _Line) -> None:
        """Near its front only, or a long line of units that do not fit would cost its square."""
        for entry in sorted(line.heap[:_LOOK_AHEAD]):
            unit = entry[-1]
            if self._is_live(entry) and line.share.standing(unit.asking) is _ALL:
                # Spare members wait for their quorum, which in turn waits for the front of the line.
                self._overtakers[line] = line.heap[0] if line.waiters and unit.awaits_its_quorum else entry
                return

    def _redraw_lines(self) -> None:
        shares, former = self._shares, self.lines.values()
        self._version = shares.version
        self.borrowers.serve()
        if shares.tier_length is None:
            return
        heaps = [self._unshared, *(line.heap for line in former)]
        for line in former:
            line.waiters.serve()
        self._tier_length, self._unshared, self._guaranteed, self._borrowing = shares.tier_length, [], [], []
        self._overtakers.clear()
        self.lines = {namespace: _Line(namespace, share) for namespace, share in shares.by_namespace.items()}
        for heap in heaps:
            for _, order, ticket, unit in heap:
                if unit.ticket == ticket:
                    self.push(unit, order)
