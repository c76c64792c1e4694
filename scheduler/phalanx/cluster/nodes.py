"""The view of many nodes at once that filters and scorers work on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from phalanx.cluster.arrays import Ints, Mask, Rows
from phalanx.cluster.facets import Label, Value, pick
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.table import NodeTable
from phalanx.model import Node, NodeSelector, NodeSelectorTerm, Requirement, Selector

_NAME = attrgetter("name")


class Nodes:
    """Some or all of the cluster's nodes. Every array it gives has one element a node, in one order."""

    __slots__ = ("_requested", "_table", "rows")

    def __init__(self, table: NodeTable, rows: Rows, requested: Mapping[str, Ints] | None = None) -> None:
        self._table = table
        self._requested = table.requested if requested is None else requested
        self.rows = rows
        """Picks these nodes out of an array that covers the whole cluster."""

    def __len__(self) -> int:
        rows = self.rows
        return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)

    def __iter__(self) -> Iterator[NodeInfo]:
        return iter(pick(self._table.infos, self.rows))

    def __getitem__(self, mask: Mask) -> "Nodes":
        rows = self.rows
        if not isinstance(rows, slice):
            return self.at_rows(rows[mask])
        picked = mask.nonzero()[0]
        return self.at_rows(picked + rows.start if rows.start else picked)

    def at_rows(self, rows: Rows) -> "Nodes":
        return Nodes(self._table, rows, self._requested)

    def under(self, requested: Mapping[str, Ints]) -> "Nodes":
        """The same nodes, as if these amounts were requested of them."""
        return Nodes(self._table, self.rows, requested)

    def without(self, mask: Mask) -> "Nodes":
        return self[~mask] if np.count_nonzero(mask) else self

    def at(self, index: int) -> NodeInfo:
        rows = self.rows
        return self._table.infos[rows.start + index if isinstance(rows, slice) else rows.item(index)]

    def allocatable(self, resource: str) -> Ints:
        return self._table.allocatable[resource][self.rows]

    def requested(self, resource: str) -> Ints:
        return self._requested[resource][self.rows]

    def scored(self, resource: str) -> Ints:
        """Like `requested`, with scoring's defaults for containers that state no cpu or memory."""
        table = self._table
        return (table.scored if resource in table.scored else table.requested)[resource][self.rows]

    def free(self, resource: str) -> Ints:
        return self._table.allocatable[resource][self.rows] - self._requested[resource][self.rows]

    def full(self, value: bool) -> Mask:
        return ~np.zeros(len(self), np.bool_) if value else np.zeros(len(self), np.bool_)

    def each(self, test: Callable[[NodeInfo], object]) -> Mask:
        """Calls `test` for every node: the slow way, for what no column holds."""
        return np.array([bool(test(info)) for info in self], np.bool_)

    def numbers(self, rate: Callable[[NodeInfo], int]) -> Ints:
        """Like `each`, for numbers."""
        return np.array([rate(info) for info in self], np.int64)

    def where(self, read: Callable[[Node], Value], test: Callable[[Value], bool]) -> Mask:
        """Calls `test` once for each distinct result of `read`.

        The results of `read` are kept, so pass the same function (or an equal one) each time.
        """
        return self._map(read, test, np.bool_)

    def measure(self, read: Callable[[Node], Value], rate: Callable[[Value], int]) -> Ints:
        """Like `where`, for numbers."""
        return self._map(read, rate, np.int64)

    def domains(self, label: str) -> Ints:
        """A small number for each value of the label, and 0 where a node lacks it."""
        codes = self._table.facet(Label(label)).codes()[self.rows]
        codes.flags.writeable = False
        return codes

    def named(self, names: Iterable[str]) -> Mask:
        return self._among(_NAME, names)

    def matching(self, selector: Selector | NodeSelector | NodeSelectorTerm) -> Mask:
        if isinstance(selector, NodeSelector):
            matched = self.full(False)
            for term in selector.node_selector_terms:
                matched |= self.matching(term)
            return matched
        fields: tuple[Requirement, ...]
        if isinstance(selector, Selector):
            matched, labels, fields = self.full(True), selector.requirements, ()
        else:
            labels, fields = selector.match_expressions, selector.match_fields
            matched = self.full(bool(labels or fields))
        for requirement in labels:
            matched &= self._meeting(Label(requirement.key), requirement)
        for requirement in fields:
            matched &= self._meeting(_NAME, requirement)
        return matched

    def _meeting(self, read: Callable[[Node], str | None], requirement: Requirement) -> Mask:
        # Looking values up spares a call a node when the label is a hostname.
        if requirement.operator == "In":
            return self._among(read, requirement.values)
        if requirement.operator == "NotIn":
            return ~self._among(read, requirement.values)
        return self.where(read, requirement.accepts)

    def _among(self, read: Callable[[Node], str | None], values: Iterable[str]) -> Mask:
        facet = self._table.facet(read)
        codes = facet.codes()
        wanted = np.zeros(len(facet.code_of), np.bool_)
        wanted[[facet.code_of[value] for value in values if value in facet.code_of]] = True
        return wanted[codes[self.rows]]

    def _map(
        self, read: Callable[[Node], Any], apply: Callable[[Any], Any], dtype: DTypeLike
    ) -> NDArray[Any]:
        facet = self._table.facet(read)
        codes = facet.codes()[self.rows]
        values = list(facet.code_of)
        results = np.zeros(len(values), dtype)
        present = np.flatnonzero(np.bincount(codes))
        results[present] = [apply(values[code]) for code in present.tolist()]
        return results[codes]
