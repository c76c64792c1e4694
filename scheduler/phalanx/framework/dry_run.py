"""Asks whether a pod would pass on some nodes if other pods came or went, and leaves no trace."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, filterfalse, takewhile
from typing import Self

import numpy as np

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.columns import LazyColumns, Overlay
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.snapshot import Snapshot
from phalanx.cluster.transaction import Transaction
from phalanx.framework.answers import call
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.filter_step import FilterStep, any_of, explain
from phalanx.framework.state import CycleState
from phalanx.model import Pod

Extend = Callable[[str, CycleState, Pod], None]

# Among more nodes, filters that no eviction sways go ahead of their turn. Among fewer, each node keeps the
# reason that kube-scheduler would give.
_FEW_NODES = 100


class DryRun:
    """Use it in a `with` block. The nominated pods that the pod must leave room for are counted.

    Where the filters read only a node's amounts, its changes go to a private copy of the columns, which is
    several times faster than changing the snapshot and leaves cached results alone.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        steps: Sequence[FilterStep],
        extend: Extend | None,
        state: CycleState,
        pod: Pod,
        nodes: Nodes,
        nominated: Sequence[Pod],
    ) -> None:
        self.nodes = nodes
        self._snapshot, self._steps, self._pod, self._nominated = snapshot, steps, pod, nominated
        self._extend = extend
        self._state = state.clone() if extend else state
        self._transaction = Transaction(snapshot)

    @cached_property
    def _read_closely(self) -> set[str] | None:
        """The nodes whose changes must reach the snapshot, or None if that is all."""
        readers = [step for step in self._steps if step.reads_pods]
        if self._extend or not all(step.is_local for step in readers):
            return None
        if not readers:
            return set()
        read = any_of((step.reads_pods_on(self._state, self.nodes) for step in readers), self.nodes)
        return None if read.all() else {info.name for info in self.nodes[read]}

    @cached_property
    def _overlay(self) -> Overlay:
        return self._overlay_with(filterfalse(self._is_read_closely, self._nominated))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transaction.roll_back()

    def remove(self, placed: Pod) -> None:
        if self._charge(placed, -1):
            self._transaction.remove(placed)
            if self._extend:
                self._extend("remove_pod", self._state, placed)

    def add(self, placed: Pod) -> None:
        """Adds a pod to the node that it names."""
        if self._charge(placed, 1):
            self._transaction.place(placed, placed.node_name)
            if self._extend:
                self._extend("add_pod", self._state, placed)

    def passing(self) -> Mask:
        """Over `nodes`."""
        refusals = [
            step.refused(self._state, self._pod, nodes) for nodes in self._views() for step in self._steps
        ]
        return ~any_of(refusals, self.nodes)

    def explain(self, diagnosis: Diagnosis) -> None:
        """Adds the reasons of the nodes that do not pass."""
        rows = self.nodes.rows
        for nodes in self._views():
            rows = explain(self._steps, diagnosis, self._state, self._pod, nodes.at_rows(rows)).rows

    def promising(self, priority: int, diagnosis: Diagnosis) -> Nodes:
        """Cheaply drops, with their reasons, nodes that would lack room even with no pod below `priority`."""
        left = self._with_room(partial(self._snapshot.requested_below, priority), diagnosis)
        if len(left) > _FEW_NODES:
            static = (step for step in self._steps if step.plugin.depends_on.is_static)
            left = explain(static, diagnosis, self._state, self._pod, left)
        return self.nodes.at_rows(left.rows)

    def narrow(self, going: Sequence[Pod], diagnosis: Diagnosis) -> None:
        """Before any change: drops from `nodes`, with reasons, those that lack room even if these go."""
        by_name = self._snapshot.table.by_name
        rows = np.array([by_name[other.node_name].row for other in going], np.intp)

        def freed(resource: str) -> Ints:
            held = np.array([other.held.amounts.get(resource, 0) for other in going], np.int64)
            sums = np.zeros(len(self._snapshot.nodes), np.int64)
            np.add.at(sums, rows, held)
            return sums

        self.nodes = self.nodes.at_rows(self._with_room(freed, diagnosis).rows)
        names = {info.name for info in self.nodes}
        self._nominated = [other for other in self._nominated if other.node_name in names]

    def beyond_help(self, is_evictable: Callable[[Pod], bool], diagnosis: Diagnosis) -> Mask:
        """Over the cluster, with reasons: where a filter refuses, and counts no evictable pod of the node."""
        left, hopeless = self.nodes, self._snapshot.nodes.full(False)
        for step in self._steps if len(left) > _FEW_NODES else ():
            if len(left) and (swayed := self._swayed(step, is_evictable)) is not None:
                fixed = left[~left.named(swayed)]
                hopeless[fixed.rows] = True
                hopeless[explain([step], diagnosis, self._state, self._pod, fixed).rows] = False
                left = left[~hopeless[left.rows]]
        return hopeless

    def batches(self, is_evictable: Callable[[Pod], bool] = lambda pod: False) -> list[Nodes]:
        """Splits `nodes` into sets that can share a run.

        A node is on its own if a filter that looks across nodes counts a pod that may come or go there.
        """
        alone = self.nodes.full(self._extend is not None)
        nominees = {other.uid for other in self._nominated}
        with self._placed(() if self._extend else self._nominated):
            for step in (step for step in self._steps if not step.is_local):
                swayed = self._swayed(step, lambda other: other.uid in nominees or is_evictable(other))
                alone |= swayed is None or self.nodes.named(swayed)
        return list(filter(len, [self.nodes[~alone], *map(self._snapshot.view, self.nodes[alone])]))

    def _swayed(self, step: FilterStep, is_in_doubt: Callable[[Pod], bool]) -> set[str] | None:
        """The nodes where the filter counts such a pod, if it can tell."""
        sorts = call(step.plugin, "Filter", step.plugin.counted, self._state, self._pod)
        if sorts is None:
            return None
        counted = chain.from_iterable(map(self._snapshot.pods_of, sorts))
        return {other.node_name for other in counted if is_in_doubt(other)}

    def _with_room(self, freed: Callable[[str], Ints], diagnosis: Diagnosis) -> Nodes:
        """Asks the filters that come before the first that reads pods."""
        overlay, size = self._overlay_with(self._nominated), len(self._snapshot.nodes)
        staying = LazyColumns(lambda resource: overlay[resource][:size] - freed(resource))
        leading = takewhile(lambda step: not step.reads_pods, self._steps) if self._extend is None else ()
        return explain(leading, diagnosis, self._state, self._pod, self.nodes.under(staying))

    def _is_read_closely(self, placed: Pod) -> bool:
        return self._read_closely is None or placed.node_name in self._read_closely

    def _charge(self, placed: Pod, sign: int) -> bool:
        """Whether the snapshot must follow. It cannot lead, since the overlay copies columns on first use."""
        if self._read_closely is None:
            return True
        self._overlay.charge(placed, sign)
        return placed.node_name in self._read_closely

    def _overlay_with(self, pods: Iterable[Pod]) -> Overlay:
        overlay = Overlay(self._snapshot.table.requested, self._snapshot.table.by_name)
        for other in pods:
            overlay.charge(other, 1)
        return overlay

    def _views(self) -> Iterator[Nodes]:
        """A node must pass both with and without its nominated pods, since they may never arrive."""
        nodes = self.nodes if self._read_closely is None else self.nodes.under(self._overlay)
        if self._read_closely != set() and any(map(self._is_read_closely, self._nominated)):
            with self._placed(list(filter(self._is_read_closely, self._nominated))):
                yield nodes
        yield nodes

    @contextmanager
    def _placed(self, pods: Sequence[Pod]) -> Iterator[None]:
        checkpoint, state = self._transaction.checkpoint(), self._state
        self._state = state.clone()
        for other in pods:
            self.add(other)
        yield
        for other in pods:
            self._charge(other, -1)
        self._transaction.roll_back(checkpoint)
        self._state = state
