"""The kinds of cluster change that can give a refused pod another chance."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from phalanx.model import AnyKind, Node, Pod, PodGroup


class Change(StrEnum):
    NODE_ADDED = "NodeAdd"
    NODE_REMOVED = "NodeDelete"
    NODE_LABELS = "NodeUpdateLabel"
    NODE_TAINTS = "NodeUpdateTaint"
    """Taints, or the cordon."""
    NODE_ALLOCATABLE = "NodeUpdateAllocatable"
    NODE_OTHER = "NodeUpdate"
    """Annotations or images."""
    POD_PLACED = "AssignedPodAdd"
    POD_REMOVED = "AssignedPodDelete"
    """A pod left its node, finished, or gave up room that was reserved or nominated for it."""
    POD_RESIZED = "AssignedPodResize"
    POD_LABELS = "AssignedPodUpdateLabel"
    """A placed pod's labels changed, or it began to terminate."""
    GROUP_RESOURCES = "PodGroupUpdateResources"
    """A PodGroup with `minResources` was deleted, or its terms changed."""


class Freed(NamedTuple):
    """The POD_REMOVED of just those pods that held this resource."""

    resource: str


@dataclass(frozen=True, slots=True)
class Signal:
    """Something that only a plugin knows of, and announces through its Handle."""

    name: str
    """It labels a metric, so keep to a few."""
    about: Hashable = None
    """Tells apart signals of one name, such as those for different namespaces."""

    def __str__(self) -> str:
        return self.name


Wake = Change | Freed | Signal | AnyKind
"""A kind stands for any change to an object of that kind."""

NODE_CHANGES = frozenset(change for change in Change if change.name.startswith("NODE"))


def vacated(namespace: str) -> Signal:
    """The POD_REMOVED of just one namespace's pods."""
    return Signal(Change.POD_REMOVED, namespace)


OWN_POD_REMOVED = vacated("")
"""In `wakes_on`, it stands for the namespace of the pod that was refused."""


def removal_of(pod: Pod) -> list[Wake]:
    return [Change.POD_REMOVED, vacated(pod.namespace), *map(Freed, pod.held.amounts)]


def node_changes(old: Node, new: Node) -> list[Wake]:
    differs = {
        Change.NODE_LABELS: old.labels != new.labels,
        Change.NODE_TAINTS: old.taints != new.taints or old.unschedulable != new.unschedulable,
        Change.NODE_ALLOCATABLE: old.allocatable != new.allocatable,
        Change.NODE_OTHER: old.annotations != new.annotations or old.images != new.images,
    }
    return [change for change, differed in differs.items() if differed]


def group_changes(old: PodGroup, new: PodGroup | None) -> list[Wake]:
    return [Change.GROUP_RESOURCES] if old.min_resources and (new is None or new.terms != old.terms) else []


def placed_pod_changes(old: Pod, new: Pod) -> list[Wake]:
    """Of one pod that stays on its node."""
    changes: list[Wake] = []
    if old.held is not new.held:
        changes.append(Change.POD_RESIZED)
    if old.labels != new.labels or old.terminating != new.terminating:
        changes.append(Change.POD_LABELS)
    return changes
