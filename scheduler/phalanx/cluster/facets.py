"""Properties of nodes as interned integers, so that a rule is judged once for each distinct value."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import msgspec
import numpy as np

from phalanx.cluster.arrays import Ints, Rows
from phalanx.cluster.journal import Derived, Journal
from phalanx.cluster.node_info import NodeInfo
from phalanx.model import Node

Value = TypeVar("Value", bound=Hashable)


class Label(msgspec.Struct, frozen=True):
    """Reads one label of a node."""

    key: str

    def __call__(self, node: Node) -> str | None:
        return node.labels.get(self.key)


class Facet(Generic[Value]):
    def __init__(self, read: Callable[[Node], Value], infos: list[NodeInfo], journal: Journal) -> None:
        self._read = read
        self._infos = infos
        self._journal = journal
        self._rebuild()

    def codes(self) -> Ints:
        """Each node's code. Call this before reading `code_of`."""
        if self._codes.version != self._journal.version:
            self._codes.refresh(self._journal, len(self._infos), self._encode)
            # Values that no node has any more pile up as nodes come and go.
            if len(self.code_of) > 2 * len(self._infos) + 16:
                self._rebuild()
        return self._codes.values

    def _rebuild(self) -> None:
        self.code_of: dict[Value | None, int] = {None: 0}
        self._codes = Derived(self._encode(slice(None)), self._journal.version)

    def _encode(self, rows: Rows) -> Ints:
        code_of, read = self.code_of, self._read
        values = [read(info.node) for info in pick(self._infos, rows)]
        return np.array([code_of.setdefault(value, len(code_of)) for value in values], np.int64)


def pick(infos: list[NodeInfo], rows: Rows) -> list[NodeInfo]:
    return infos[rows] if isinstance(rows, slice) else [infos[row] for row in rows.tolist()]
