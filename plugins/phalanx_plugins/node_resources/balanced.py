"""Prefers nodes where the pod leaves each resource about equally used."""

import numpy as np
from numpy.typing import NDArray

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Args,
    CycleState,
    Depends,
    Ints,
    Mask,
    Nodes,
    PreScorePlugin,
    ScorePlugin,
    Status,
)
from phalanx.model import Pod, Requests
from phalanx_plugins.node_resources.weights import CPU_AND_MEMORY, WeightedResource, counts_in_score, offered


class BalancedAllocationArgs(Args, frozen=True):
    resources: tuple[WeightedResource, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        if len({resource.name for resource in self.resources}) < len(self.resources):
            raise ValueError("a resource is listed twice")
        if any(resource.weight > 1 for resource in self.resources):
            raise ValueError("resources are not weighted here: every weight must be 1")


class NodeResourcesBalancedAllocation(PreScorePlugin, ScorePlugin):
    args: BalancedAllocationArgs
    depends_on = Depends.AMOUNTS

    def setup(self) -> None:
        self._resources = [resource.name for resource in self.args.resources or CPU_AND_MEMORY]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        # Pods that ask for nothing would all pile onto the best balanced node.
        return SKIP if pod.spec.requests.amounts.keys().isdisjoint(self._resources) else None

    def score_key(self, pod: Pod) -> Requests:
        return pod.spec.requests

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        amounts = pod.spec.requests.amounts
        shares, present = [], []
        for resource in self._resources:
            if counts_in_score(resource, amounts):
                capacity, is_offered = offered(nodes, resource)
                used = np.minimum(nodes.requested(resource) + amounts.get(resource, 0), capacity)
                shares.append(_only(used / capacity, is_offered))
                present.append(is_offered)
        if len(shares) < 2:
            return np.full(len(nodes), MAX_SCORE)
        if len(shares) == 2:
            deviation = _only(abs(shares[0] - shares[1]) / 2, present[0] & present[1])
        else:
            count = np.maximum(sum(present), 1)
            mean = sum(shares) / count
            gaps = [_only(share - mean, where) for share, where in zip(shares, present, strict=True)]
            deviation = np.sqrt(sum(gap * gap for gap in gaps) / count)
        return np.asarray((1 - deviation) * MAX_SCORE, np.int64)


def _only(values: NDArray[np.float64], where: Mask | bool) -> NDArray[np.float64]:
    return values if where is True else values * where
