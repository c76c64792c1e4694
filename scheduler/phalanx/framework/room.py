"""An upper bound, from arrays alone, on how many members of a gang each part of the cluster could take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.changes import NODE_CHANGES, Change, Freed, Wake
from phalanx.cluster.nodes import Nodes
from phalanx.framework.filter_step import FilterStep
from phalanx.framework.plugin import FilterPlugin
from phalanx.framework.points import Point
from phalanx.framework.shapes import Shape
from phalanx.framework.state import CycleState
from phalanx.framework.status import Code
from phalanx.model import Amounts, Pod, Requests
from phalanx.model.requests import largest

if TYPE_CHECKING:
    from phalanx.framework.shared import Shared

_MANY = 2**20
# Totals are floats, and rounding must not rule a domain out.
_SLACK = 1 + 1e-9


class SizingPlugin(FilterPlugin):
    """A filter that can say in advance how many like pods a node would take."""

    def amounts_needed(self, pod: Pod) -> Amounts:
        """What must be free on a node. A filter that names amounts refuses nodes for no other reason."""
        return {}

    def one_a_node(self, pods: Sequence[Pod], nodes: Nodes) -> Mask:
        """The nodes that would take no more than one of these pods, which are of one shape."""
        return nodes.full(False)


class Lot(NamedTuple):
    """The members that ask for the same amounts."""

    pods: list[Pod]
    amounts: Amounts
    slots: Ints
    """At most how many of them each node of the cluster takes."""
    limit: Ints
    """The same, amounts aside."""


class Room:
    """As things stand, or if the nodes had only `requested` taken of them and their pods barred nobody."""

    def __init__(
        self,
        shared: "Shared",
        pods: Sequence[Pod],
        shapes: Mapping[str, Shape],
        requested: Mapping[str, Ints] | None = None,
    ) -> None:
        self._frameworks, self._is_present = shared.frameworks, requested is None
        everywhere = shared.cache.snapshot.nodes
        self.nodes = everywhere if requested is None else everywhere.under(requested)
        self.pods = pods
        self.wakes: set[Wake] = {*NODE_CHANGES - {Change.NODE_OTHER}, Change.POD_RESIZED}
        """Those of its `cures` that cost nothing to find. A layout adds its own."""
        self._refusing: list[tuple[FilterStep, CycleState, Pod]] = []
        self.homeless: Pod | None = None
        """A member for which there is no node at all."""
        self.searched: Mask | None = None
        """The nodes of sets that are ruled out. A layout whose sets never overlap can leave them out."""
        alike: defaultdict[tuple[Requests, str], defaultdict[Shape, list[Pod]]]
        alike = defaultdict(lambda: defaultdict(list))
        for pod in pods:
            alike[pod.spec.requests, pod.spec.scheduler_name][shapes[pod.uid]].append(pod)
        self.lots = [self._lot(list(by_shape.values())) for by_shape in alike.values()]
        self.main = max(self.lots, key=lambda lot: len(lot.pods))
        if len(self.lots) > 1:
            self.wakes.add(Change.POD_REMOVED)

    def holds(self, domains: Ints) -> Ints:
        """At most how many members fit, for each number in `domains`, which has one for every node."""
        bound = sum(np.minimum(_totals(domains, lot.slots), len(lot.pods)) for lot in self.lots)
        if len(self.lots) > 1:
            usable = sum(lot.slots for lot in self.lots) > 0
            counts = [len(lot.pods) for lot in self.lots]
            for resource in {resource for lot in self.lots for resource in lot.amounts}:
                asked = np.sort(np.repeat([float(lot.amounts.get(resource, 0)) for lot in self.lots], counts))
                free = _totals(domains, self.nodes.free(resource).clip(0) * usable)
                bound = np.minimum(bound, np.searchsorted(asked.cumsum(), free * _SLACK, side="right"))
        return np.asarray(bound, np.int64)

    def cures(self) -> Iterator[Wake]:
        """All that could raise the bound."""
        yield from self.wakes
        for step, state, pod in self._refusing:
            reasons = step.reasons(state, pod, self.nodes)
            yield from step.wakes(pod, [reason for reason, mask in reasons.items() if mask.any()])
        for lot in self.lots:
            for name, amount in lot.amounts.items():
                count = np.maximum(self.nodes.free(name) // amount, 0)
                if_empty = np.minimum(lot.limit, self.nodes.allocatable(name) // amount)
                if ((count == lot.slots) & (count < if_empty)).any():
                    yield Freed(name)

    def _lot(self, shapes: list[list[Pod]]) -> Lot:
        nodes, first = self.nodes, shapes[0][0]
        framework = self._frameworks[first.spec.scheduler_name]
        amounts = largest(
            plugin.amounts_needed(first)
            for plugin in framework.at[Point.FILTER]
            if isinstance(plugin, SizingPlugin) and plugin.concerns(first.spec)
        )
        counts = (nodes.free(name) // amount for name, amount in amounts.items())
        pods, limit = [], np.zeros(len(nodes), np.int64)
        slots = np.maximum(reduce(np.minimum, counts, np.full(len(nodes), _MANY)), np.zeros_like(limit))
        for members in shapes:
            allowed = self._limit(members)
            limit += allowed
            if (allowed * slots).any():
                pods += members
            else:
                self.homeless = self.homeless or members[0]
        return Lot(pods, amounts, np.minimum(slots, limit), limit)

    def _limit(self, members: list[Pod]) -> Ints:
        """How many of one shape each node takes, amounts aside."""
        nodes, pod, state = self.nodes, members[0], CycleState()
        framework = self._frameworks[pod.spec.scheduler_name]
        refusal = framework.pre_filter(state, pod)
        if refusal and (self._is_present or refusal.code is not Code.UNSCHEDULABLE):
            self.wakes |= framework.wakes_of([refusal.plugin])
            return np.zeros(len(nodes), np.int64)
        if not self._is_present:
            self.wakes.update(framework.filtering.hidden_cures(state, pod))
        limit = np.full(len(nodes), _MANY)
        for step in framework.filtering.active(state):
            plugin = step.plugin
            if isinstance(plugin, SizingPlugin):
                if plugin.amounts_needed(pod):
                    continue
                if (alone := plugin.one_a_node(members, nodes)).any():
                    limit[alone] = np.minimum(limit[alone], 1)
            if not (self._is_present or plugin.depends_on.is_static):
                continue
            refused = step.cached(state, pod)
            # A filter may read labels or annotations, in which members of one shape can differ.
            if not isinstance(refused, bool) and len(set(map(plugin.filter_key, members))) == 1:
                limit[refused] = 0
                if refused.any():
                    self._refusing.append((step, state, pod))
        return limit


def _totals(domains: Ints, amounts: Ints) -> NDArray[np.float64]:
    return np.bincount(domains, amounts, minlength=2).astype(float, copy=False)
