"""Keeps a plugin's answer for all nodes, for each key, and asks again only about rows that changed."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic

from phalanx.cluster.journal import Array, Derived
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.table import NodeTable
from phalanx.framework.plugin import Depends
from phalanx.framework.state import CycleState
from phalanx.model import Pod

_MAX_BYTES = 8 * 2**20
_MAX_KEYS = 4096


class Result(Derived[Array]):
    __slots__ = ("uniform",)

    uniform: bool
    """Known to be the same for every node, so that it cannot set one apart."""


class Results(Generic[Array]):
    def __init__(
        self, table: NodeTable, depends: Depends, evaluate: Callable[[CycleState, Pod, Nodes], Array]
    ) -> None:
        self._table = table
        self._evaluate = evaluate
        self._reads_pods = not depends.is_static
        self._row_by_row = depends is not Depends.ALL_NODES
        self._journal = table.row_journal if self._reads_pods else table.node_journal
        self._by_key: OrderedDict[Hashable, Result[Array]] = OrderedDict()
        self._by_amounts: dict[tuple[Hashable, bytes], Any] | None = (
            {} if depends is Depends.AMOUNTS else None
        )
        self._last: tuple[Hashable, Result[Array]] | None = None

    def get(self, key: Hashable, state: CycleState, pod: Pod) -> Result[Array]:
        result: Result[Array] | None
        if self._last is not None and self._last[0] is key:
            result = self._last[1]
        elif (result := self._by_key.get(key)) is not None:
            self._by_key.move_to_end(key)
            self._last = key, result
        journal, table = self._journal, self._table
        if result is not None and result.version == journal.version:
            return result

        size = len(table.infos)
        if result is not None and self._by_amounts is not None:
            # The usual case in a run of like pods: one of them has just been put on one node.
            row = journal.only_row_since(result.version)
            if 0 <= row < size == len(result.values):
                case = key, table.infos[row].amounts()
                value = self._by_amounts.get(case)
                if value is None:
                    if len(self._by_amounts) == _MAX_KEYS:
                        self._by_amounts.clear()
                    value = self._by_amounts[case] = self._evaluate(
                        state, pod, Nodes(table, slice(row, row + 1))
                    )[0]
                result.values[row], result.version = value, journal.version
                return result
        if result is not None and self._row_by_row:
            result.refresh(journal, size, lambda rows: self._evaluate(state, pod, Nodes(table, rows)))
        else:
            values = self._evaluate(state, pod, Nodes(table, slice(0, size))).copy()
            result = self._by_key[key] = Result(values, journal.version)
            self._last = key, result
            while len(self._by_key) > min(_MAX_KEYS, 1 + _MAX_BYTES // (values.nbytes + 1)):
                self._by_key.popitem(last=False)
        # Not worth checking where every placement changes the result.
        result.uniform = not self._reads_pods and size > 0 and bool((result.values == result.values[0]).all())
        return result
