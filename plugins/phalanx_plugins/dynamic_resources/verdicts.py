"""Keeps every node's verdict on a wish, and judges again only the nodes that have changed."""

from functools import lru_cache

import numpy as np

from phalanx.framework import Depends, Handle, Ints, Mask, NodeColumn, NodeInfo, Nodes, Snapshot
from phalanx_plugins.dynamic_resources.catalog import Catalog
from phalanx_plugins.dynamic_resources.fitting import FITS, FITS_LATER, Fitting, Verdict, Wish
from phalanx_plugins.dynamic_resources.search import Failure, solve

_MAX_WISHES = 256
# A fault may name a pool, and each node has its own.
_MAX_VERDICTS = 12
# Once so many nodes have timed out in one pass, the others get only the steps that an easy search takes.
_FULL_TIME_OUTS = 4
LEAST_STEPS = 200


class Column:
    def __init__(
        self, snapshot: Snapshot, catalog: Catalog, fitting: Fitting, wish: Wish, steps: int
    ) -> None:
        self._snapshot, self._catalog, self._fitting = snapshot, catalog, fitting
        self._wish, self._steps = wish, steps
        self._time_outs = 0
        self._start()

    def refusals(self, nodes: Nodes) -> dict[str, Mask]:
        codes, refusals = self._codes(nodes), dict[str, Mask]()
        for verdict, code in self._code_of.items():
            if reason := verdict.refusal:
                refusals[reason] = (codes == code) | refusals.get(reason, False)
        return refusals

    def final(self, nodes: Nodes) -> Mask:
        codes = self._codes(nodes)
        return np.array([verdict.is_final for verdict in self._code_of])[codes]

    def later(self, nodes: Nodes) -> Mask:
        return np.equal(self._codes(nodes), self._code_of[FITS_LATER])

    def _codes(self, nodes: Nodes) -> Ints:
        self._time_outs = 0
        if self._remote_use not in (None, self._catalog.remote_use):
            self._start()
        return self._column.of(nodes)

    def _start(self) -> None:
        self._code_of: dict[Verdict, int] = {FITS: 0, FITS_LATER: 1}
        self._remote_use: int | None = None
        self._column = NodeColumn(self._snapshot, Depends.NODE_AND_PODS, self._rate)

    def _rate(self, node: NodeInfo) -> int:
        steps = self._steps if self._time_outs < _FULL_TIME_OUTS else LEAST_STEPS
        verdict, is_remote = self._fitting.judge(self._wish, node, steps)
        self._time_outs += verdict.refusal == Failure.TIMED_OUT.value
        if is_remote:
            self._remote_use = self._catalog.remote_use
        if len(self._code_of) >= _MAX_VERDICTS and verdict not in self._code_of:
            verdict = verdict._replace(refusal=Failure.NO_FIT.value)
        return self._code_of.setdefault(verdict, len(self._code_of))


class Verdicts:
    def __init__(self, handle: Handle, catalog: Catalog, fitting: Fitting, steps: int) -> None:
        self._catalog, self._remote_layout = catalog, catalog.remote_layout
        self._column = lru_cache(_MAX_WISHES)(
            lambda wish: Column(handle.snapshot, catalog, fitting, wish, steps)
        )
        handle.snapshot.on_sweep(self._column.cache_clear)
        handle.snapshot.on_sweep(solve.cache_clear)

    def on(self, wish: Wish) -> Column:
        self._catalog.refresh()
        if self._remote_layout != self._catalog.remote_layout:
            self._remote_layout = self._catalog.remote_layout
            self._column.cache_clear()
        return self._column(wish)
