"""Node affinity, pod affinity and topology spread, as a pod states them."""

from collections.abc import Iterator
from enum import Enum
from typing import Literal

import msgspec

from phalanx.model.meta import Wire
from phalanx.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Selector, compile_selector

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PreferredNodeTerm(Wire, frozen=True):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinityRules(Wire, frozen=True, cache_hash=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class SpreadConstraint(Wire, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Pull(Enum):
    """What a pod affinity term asks of the pods it selects."""

    REQUIRED_NEAR = "required affinity"
    REQUIRED_APART = "required anti-affinity"
    PREFERRED = "preferred affinity, or anti-affinity if the weight is negative"


class AffinityTerm(Wire, frozen=True, cache_hash=True):
    """One pod affinity or anti-affinity term. With no namespaces and no selector, it means the pod's own."""

    pull: Pull
    weight: int
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None


class _Term(Wire, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: frozenset[str] = frozenset()
    namespace_selector: LabelSelector | None = None

    def compile(self, pull: Pull, weight: int = 0) -> AffinityTerm:
        scope = None if self.namespace_selector is None else compile_selector(self.namespace_selector)
        selector = compile_selector(self.label_selector)
        return AffinityTerm(pull, weight, self.topology_key, selector, self.namespaces, scope)


class _WeightedTerm(Wire, frozen=True):
    weight: int
    pod_affinity_term: _Term


class _PodRules(Wire, frozen=True):
    required: tuple[_Term, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[_WeightedTerm, ...] = msgspec.field(default=(), name=_PREFERRED)

    def compile(self, pull: Pull, sign: int) -> Iterator[AffinityTerm]:
        for term in self.required:
            yield term.compile(pull)
        for weighted in self.preferred:
            yield weighted.pod_affinity_term.compile(Pull.PREFERRED, sign * weighted.weight)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinityRules = NodeAffinityRules()
    pod_affinity: _PodRules = _PodRules()
    pod_anti_affinity: _PodRules = _PodRules()

    def pod_terms(self) -> tuple[AffinityTerm, ...]:
        return (
            *self.pod_affinity.compile(Pull.REQUIRED_NEAR, 1),
            *self.pod_anti_affinity.compile(Pull.REQUIRED_APART, -1),
        )
