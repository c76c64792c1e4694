"""Keeps a plugin's answer for all nodes, for each key, and asks again only about rows that changed."""

from collections.abc import Callable, Hashable
from typing import Any, Generic

from phalanx.cluster.arrays import Rows
from phalanx.cluster.journal import Array, Derived
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.recent import Recent
from phalanx.cluster.table import NodeTable
from phalanx.framework.plugin import Depends
from phalanx.framework.state import CycleState
from phalanx.model import Pod

_MAX_BYTES = 8 * 2**20
_MAX_KEYS = 4096
# What fits in those bytes on 5,000 nodes. A larger cluster has no fewer shapes.
_MIN_KEYS = 200
_NO_KEY = object()

Evaluate = Callable[[CycleState, Pod, Nodes], Array]


class Result(Derived[Array]):
    __slots__ = ("uniform",)

    uniform: bool
    """Known to be the same for every node, so that it cannot set one apart."""


class Results(Generic[Array]):
    """For a plugin whose answer for a node is made from that node alone."""

    _result: Result[Array]

    def __init__(self, table: NodeTable, depends: Depends, evaluate: Evaluate[Array]) -> None:
        self._table, self._evaluate = table, evaluate
        self._is_static = depends.is_static
        self._journal = table.node_journal if self._is_static else table.row_journal
        self._by_key = Recent[Hashable, Result[Array]]()
        self._met: set[Hashable] = set()
        # The last key asked for, whose result a run of like pods gets without a look-up.
        self._key: Hashable = _NO_KEY
        table.sweepers.append(self._sweep)

    def get(self, key: Hashable, state: CycleState, pod: Pod) -> Result[Array]:
        if key is not self._key:
            self._result, self._key = self._by_key.use(key) or self._start(key, state, pod), key
        result = self._result
        if result.version != self._journal.version:
            self._catch_up(result, state, pod)
        return result

    def is_new(self, key: Hashable) -> bool:
        """Whether the key has not come lately. The result for such a key would be dropped unused."""
        if key in self._by_key or key in self._met:
            return False
        if len(self._met) == _MIN_KEYS:
            self._met.clear()
        self._met.add(key)
        return True

    def _start(self, key: Hashable, state: CycleState, pod: Pod) -> Result[Array]:
        values = self._everywhere(state, pod)
        result = Result(values, self._journal.version)
        self._note_if_uniform(result)
        self._by_key.add(key, result, min(_MAX_KEYS, max(_MIN_KEYS, _MAX_BYTES // (values.nbytes + 1))))
        return result

    def _catch_up(self, result: Result[Array], state: CycleState, pod: Pod) -> None:
        def evaluate(rows: Rows) -> Array:
            return self._evaluate(state, pod, Nodes(self._table, rows))

        result.refresh(self._journal, len(self._table.infos), evaluate)
        self._note_if_uniform(result)

    def _everywhere(self, state: CycleState, pod: Pod) -> Array:
        return self._evaluate(state, pod, Nodes(self._table, slice(0, len(self._table.infos)))).copy()

    def _note_if_uniform(self, result: Result[Array]) -> None:
        # Not worth checking where every placement changes the result.
        values = result.values
        result.uniform = self._is_static and len(values) > 0 and bool((values == values[0]).all())

    def _sweep(self) -> None:
        self._by_key.sweep()
        self._met.clear()
        self._key = _NO_KEY


class _OfAllNodes(Results[Array]):
    """A change to one node may change the answer for any."""

    def _catch_up(self, result: Result[Array], state: CycleState, pod: Pod) -> None:
        result.values, result.version = self._everywhere(state, pod), self._journal.version
        self._note_if_uniform(result)


class _OfAmounts(Results[Array]):
    """In a run of like pods, the node that took the last one gets the answer of a like node before it."""

    def __init__(self, table: NodeTable, depends: Depends, evaluate: Evaluate[Array]) -> None:
        super().__init__(table, depends, evaluate)
        self._by_amounts: dict[tuple[Hashable, bytes], Any] = {}
        table.sweepers.append(self._by_amounts.clear)

    def _catch_up(self, result: Result[Array], state: CycleState, pod: Pod) -> None:
        journal, infos = self._journal, self._table.infos
        row = journal.last_row
        if journal.version != result.version + 1 or not row < len(infos) == len(result.values):
            return super()._catch_up(result, state, pod)
        case = self._key, infos[row].amounts()
        value = self._by_amounts.get(case)
        if value is None:
            if len(self._by_amounts) == _MAX_KEYS:
                self._by_amounts.clear()
            node = Nodes(self._table, slice(row, row + 1))
            value = self._by_amounts[case] = self._evaluate(state, pod, node)[0]
        result.values[row], result.version = value, journal.version
        return None


def results_for(table: NodeTable, depends: Depends, evaluate: Evaluate[Array]) -> Results[Array]:
    if depends is Depends.AMOUNTS:
        return _OfAmounts(table, depends, evaluate)
    return (_OfAllNodes if depends is Depends.ALL_NODES else Results)(table, depends, evaluate)
