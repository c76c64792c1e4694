"""The resources that a score is made from."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from phalanx.framework import Args, Ints, Mask, Nodes
from phalanx.model import CPU, EPHEMERAL_STORAGE, MEMORY, POD_SLOTS, Amounts


class WeightedResource(Args, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """Zero means the default, as it does to kube-scheduler."""


CPU_AND_MEMORY = (WeightedResource(CPU), WeightedResource(MEMORY))


def are_default(resources: tuple[WeightedResource, ...]) -> bool:
    """Whether they mean cpu and memory at weight 1, however that is spelt."""
    return sorted((each.name, each.weight or 1) for each in resources) in ([], [(CPU, 1), (MEMORY, 1)])


def counts_in_score(resource: str, requested: Amounts) -> bool:
    """A pod is not drawn to or from an extended resource that it does not use."""
    return resource in (CPU, MEMORY, EPHEMERAL_STORAGE) or (resource in requested and resource != POD_SLOTS)


def offered(nodes: Nodes, resource: str) -> tuple[Ints, Mask | bool]:
    """The capacity to divide by, and the nodes that have any: just True, as is usual, if all of them do."""
    capacity = nodes.allocatable(resource)
    if np.count_nonzero(capacity) == len(capacity):
        return capacity, True
    return np.maximum(capacity, 1), capacity > 0
