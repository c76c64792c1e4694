"""When units leave their backoff, or stop waiting for a change that has not come."""

import math
from collections.abc import Iterator
from heapq import heappop, heappush

from phalanx.engine.units import Unit

_SLACK = 1024


class Timeouts:
    """A unit's timeout is void once it has another ticket."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, Unit]] = []
        self._compact_at = _SLACK

    def add(self, unit: Unit, due: float) -> None:
        heappush(self.heap, (due, unit.ticket, unit))
        if len(self.heap) > self._compact_at:
            self.heap = sorted(entry for entry in self.heap if entry[2].ticket == entry[1])
            self._compact_at = 2 * len(self.heap) + _SLACK

    def pop_due(self, now: float) -> Iterator[Unit]:
        while self.next_due <= now:
            yield heappop(self.heap)[2]

    @property
    def next_due(self) -> float:
        heap = self.heap
        while heap and heap[0][2].ticket != heap[0][1]:
            heappop(heap)
        return heap[0][0] if heap else math.inf
