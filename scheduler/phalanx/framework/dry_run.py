"""Asks whether a pod would pass on some nodes if other pods came or went, and leaves no trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, takewhile
from typing import Self

from phalanx.cluster.arrays import Mask
from phalanx.cluster.columns import Overlay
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

    Where every filter reads only amounts, changes go to a private copy of the columns, which is several
    times faster than changing the snapshot and leaves cached results alone.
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
        self._reads_amounts_only = extend is None and not any(step.reads_pods for step in steps)

    @cached_property
    def _overlay(self) -> Overlay | None:
        return self._overlay_with_nominated() if self._reads_amounts_only else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transaction.roll_back()

    def remove(self, placed: Pod) -> None:
        if self._overlay is not None:
            self._overlay.charge(placed, -1)
            return
        self._transaction.remove(placed)
        if self._extend:
            self._extend("remove_pod", self._state, placed)

    def add(self, placed: Pod) -> None:
        """Adds a pod to the node that it names."""
        if self._overlay is not None:
            self._overlay.charge(placed, 1)
            return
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
        overlay = self._overlay_with_nominated()
        for resource in self._pod.spec.requests.amounts:
            below = self._snapshot.requested_below(priority, resource)
            overlay[resource][: len(below)] -= below
        leading = takewhile(lambda step: not step.reads_pods, self._steps) if self._extend is None else ()
        left = explain(leading, diagnosis, self._state, self._pod, self.nodes.under(overlay))
        if len(left) > _FEW_NODES:
            static = (step for step in self._steps if step.plugin.depends_on.is_static)
            left = explain(static, diagnosis, self._state, self._pod, left)
        return self.nodes.at_rows(left.rows)

    def beyond_help(self, is_evictable: Callable[[Pod], bool], diagnosis: Diagnosis) -> Mask:
        """Over the cluster, with reasons: where a filter refuses, and counts no evictable pod of the node."""
        left, hopeless = self.nodes, self._snapshot.nodes.full(False)
        for step in self._steps if len(left) > _FEW_NODES else ():
            sorts = call(step.plugin, "Filter", step.plugin.counted, self._state, self._pod)
            if sorts is not None and len(left):
                counted = chain.from_iterable(map(self._snapshot.pods_of, sorts))
                fixed = left[~left.named({other.node_name for other in counted if is_evictable(other)})]
                hopeless[fixed.rows] = True
                hopeless[explain([step], diagnosis, self._state, self._pod, fixed).rows] = False
                left = left[~hopeless[left.rows]]
        return hopeless

    def _overlay_with_nominated(self) -> Overlay:
        overlay = Overlay(self._snapshot.table.requested, self._snapshot.table.by_name)
        for other in self._nominated:
            overlay.charge(other, 1)
        return overlay

    def _views(self) -> Iterator[Nodes]:
        """A node must pass both with and without its nominated pods, since they may never arrive."""
        if self._overlay is not None:
            yield self.nodes.under(self._overlay)
            return
        if self._nominated:
            with self._nominated_placed():
                yield self.nodes
        yield self.nodes

    @contextmanager
    def _nominated_placed(self) -> Iterator[None]:
        checkpoint, state = self._transaction.checkpoint(), self._state
        self._state = state.clone()
        for other in self._nominated:
            self.add(other)
        yield
        self._transaction.roll_back(checkpoint)
        self._state = state
