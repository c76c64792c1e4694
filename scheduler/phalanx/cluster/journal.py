"""Which rows changed since a reader last looked, and arrays that keep themselves current from that."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.arrays import Rows

Array = TypeVar("Array", bound=NDArray[Any])

# A reader further behind than this starts afresh, which by then costs about the same.
_KEPT = 2048


class Journal:
    def __init__(self) -> None:
        self.version = 0
        self._rows: list[int] = []

    def note(self, row: int) -> None:
        self.version += 1
        self._rows.append(row)
        if len(self._rows) > 2 * _KEPT:
            del self._rows[:_KEPT]

    def only_row_since(self, version: int) -> int:
        """The row, if there has been exactly one change after `version`; otherwise -1."""
        return self._rows[-1] if self.version - version == 1 else -1

    def since(self, version: int, size: int) -> Rows | None:
        """The rows below `size` that changed after `version`, or None if that is no longer known."""
        behind = self.version - version
        if behind > len(self._rows):
            return None
        if behind == 1 and (row := self._rows[-1]) < size:
            return slice(row, row + 1)
        rows = set(self._rows[len(self._rows) - behind :])
        return np.array([row for row in rows if row < size], dtype=np.intp)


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
