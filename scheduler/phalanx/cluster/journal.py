"""Which rows changed since a reader last looked, and arrays that keep themselves current from that."""

from array import array
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.arrays import Rows

Array = TypeVar("Array", bound=NDArray[Any])

# A reader further behind than this starts afresh, which by then costs about the same.
_KEPT = 8192


class Journal:
    def __init__(self) -> None:
        self.version = 0
        self.last_row = 0
        self._rows = array("q")

    def note(self, row: int) -> None:
        self.version += 1
        self.last_row = row
        self._rows.append(row)
        if len(self._rows) > 2 * _KEPT:
            del self._rows[:_KEPT]

    def since(self, version: int, size: int) -> Rows | None:
        """The rows below `size` that changed after `version`, or None if that is no longer known."""
        behind = self.version - version
        if behind > len(self._rows):
            return None
        if behind == 1 and self.last_row < size:
            return slice(self.last_row, self.last_row + 1)
        # The extra element takes the rows that are gone.
        changed = np.zeros(size + 1, np.bool_)
        changed.put(np.frombuffer(self._rows[len(self._rows) - behind :], np.int64), True, mode="clip")
        return changed[:size].nonzero()[0]


class Derived(Generic[Array]):
    """One value a node, of which only the changed rows are computed again."""

    __slots__ = ("values", "version")

    def __init__(self, values: Array, version: int) -> None:
        self.values = values
        self.version = version

    def refresh(self, journal: Journal, size: int, compute: Callable[[Rows], Array]) -> None:
        rows = journal.since(self.version, size)
        if rows is None:
            self.values = compute(slice(0, size)).copy()
        else:
            if len(self.values) != size:
                self.values = np.resize(self.values, size)  # type: ignore[assignment]
            if isinstance(rows, slice) or len(rows):
                self.values[rows] = compute(rows)
        self.version = journal.version
