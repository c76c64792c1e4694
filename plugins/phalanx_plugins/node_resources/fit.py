"""A pod fits where its requests do, and is scored by how full it leaves the node."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import add

import numpy as np

from phalanx.framework import (
    Args,
    Change,
    CycleState,
    Depends,
    Freed,
    Ints,
    Mask,
    Nodes,
    ScorePlugin,
    SizingPlugin,
    Wake,
)
from phalanx.model import POD_SLOTS, Amounts, Pod, Requests, is_extended
from phalanx_plugins.node_resources.strategies import ScoringStrategy
from phalanx_plugins.node_resources.weights import CPU_AND_MEMORY, counts_in_score, offered


class NodeResourcesFitArgs(Args, frozen=True):
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for group in self.ignored_resource_groups:
            if "/" in group:
                raise ValueError(f'ignoredResourceGroups takes the part before the "/", not {group!r}')


class NodeResourcesFit(SizingPlugin, ScorePlugin):
    args: NodeResourcesFitArgs
    depends_on = Depends.AMOUNTS
    wakes_on = frozenset({Change.NODE_ADDED, Change.NODE_ALLOCATABLE, Change.POD_REMOVED, Change.POD_RESIZED})

    def setup(self) -> None:
        strategy = self.args.scoring_strategy
        self._rate = strategy.rate()
        self._weights = [(each.name, each.weight or 1) for each in strategy.resources or CPU_AND_MEMORY]
        self._follows_shape = strategy.type == "RequestedToCapacityRatio"

    def filter_key(self, pod: Pod) -> Requests:
        return pod.spec.requests

    score_key = filter_key

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        return {
            _shortage(name): nodes.free(name) < amount for name, amount in self.amounts_needed(pod).items()
        }

    def wakes_for(self, pod: Pod, reasons: Collection[str]) -> Iterable[Wake]:
        short = (Freed(name) for name in pod.spec.requests.amounts if _shortage(name) in reasons)
        return {*(self.wakes_on - {Change.POD_REMOVED}), *short}

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        too_small = nodes.full(False)
        for resource, amount in self.amounts_needed(pod).items():
            if resource != POD_SLOTS:
                too_small |= nodes.allocatable(resource) < amount
        return too_small

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        requests = pod.spec.requests
        ratings: list[Ints] = []
        weights: Ints | int = 0
        for resource, weight in self._weights:
            if counts_in_score(resource, requests.amounts):
                amount = requests.scored.get(resource) or requests.amounts.get(resource, 0)
                capacity, is_offered = offered(nodes, resource)
                rating = self._rate(np.minimum(nodes.scored(resource) + amount, capacity), capacity)
                # A resource that the node lacks drops out, weight and all; under a shape, so does a zero.
                counted = weight * (is_offered & (rating > 0) if self._follows_shape else is_offered)
                ratings.append(rating if is_offered is True and weight == 1 else rating * counted)
                weights = weights + counted
        if not ratings:
            return np.zeros(len(nodes), np.int64)
        total = reduce(add, ratings)
        divisor = weights if isinstance(weights, int) else np.maximum(weights, 1)
        return np.asarray((total + divisor // 2 if self._follows_shape else total) // divisor)

    def amounts_needed(self, pod: Pod) -> Amounts:
        amounts = pod.spec.requests.amounts
        ignored, groups = self.args.ignored_resources, self.args.ignored_resource_groups
        if not ignored and not groups:
            return amounts
        return {
            resource: amount
            for resource, amount in amounts.items()
            if not (is_extended(resource) and (resource in ignored or resource.partition("/")[0] in groups))
        }


def _shortage(resource: str) -> str:
    return "Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}"
