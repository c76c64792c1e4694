"""Pod affinity and anti-affinity: the pod's own terms, and those of the pods already placed."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import add, and_
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Args,
    Change,
    CycleState,
    HeldTerm,
    Ints,
    Mask,
    Nodes,
    PodQuery,
    PreFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    SizingPlugin,
    Status,
)
from phalanx.model import EVERYTHING, AffinityTerm, Pod, Pull, Wire, resource_kind
from phalanx_plugins.domains import Domains, KeptDomains

NAMESPACES = resource_kind("v1", "Namespace", "namespaces", Wire)


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(PreFilterPlugin, SizingPlugin, PreScorePlugin, ScorePlugin):
    args: InterPodAffinityArgs
    wakes_on = frozenset(
        {
            Change.NODE_ADDED,
            Change.NODE_REMOVED,
            Change.NODE_LABELS,
            Change.POD_PLACED,
            Change.POD_REMOVED,
            Change.POD_LABELS,
            NAMESPACES,
        }
    )

    def setup(self) -> None:
        self._snapshot = self.handle.snapshot
        self._domains = KeptDomains(self._snapshot)
        self._namespaces = self.handle.informer(NAMESPACES)
        self._query = lru_cache(16384)(self._resolve)
        self._namespaces.on_change(lambda old, new: self._query.cache_clear())
        self._snapshot.on_sweep(self._query.cache_clear)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        for term in pod.spec.affinity_terms:
            if term.pull is not Pull.PREFERRED:
                return None
        for held in self._aimed_at(pod):
            if held.term.pull is Pull.REQUIRED_APART:
                return None
        return None if self._repels_a_nominee(pod) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        far = self.unresolvable(state, pod, nodes)
        repels, repelled = nodes.full(False), nodes.full(False)
        for term in _own(pod, Pull.REQUIRED_APART):
            repels |= self._near(self._query(term, pod.namespace), term, nodes)
        for held in self._aimed_at(pod):
            if held.term.pull is Pull.REQUIRED_APART:
                repelled |= self._near(held, held.term, nodes)
        return {
            "node(s) didn't match pod affinity rules": far,
            "node(s) didn't match pod anti-affinity rules": repels & ~far,
            "node(s) didn't satisfy existing pods anti-affinity rules": repelled & ~(repels | far),
        }

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes that fail required affinity."""
        terms = _own(pod, Pull.REQUIRED_NEAR)
        if not terms:
            return nodes.full(False)
        wanted = _all_of([self._query(term, pod.namespace) for term in terms])
        near = [self._near(wanted, term, self._snapshot.nodes) for term in terms]
        # The first of a set of pods that want each other has nobody to join.
        if wanted.matches(pod) and not np.any(near):
            return np.asarray(np.any([nodes.domains(term.topology_key) == 0 for term in terms], axis=0))
        return ~reduce(and_, near)[nodes.rows]

    def counted(self, state: CycleState, pod: Pod) -> list[PodQuery | HeldTerm]:
        own = (term for term in pod.spec.affinity_terms if term.pull is not Pull.PREFERRED)
        repelling = (held for held in self._aimed_at(pod) if held.term.pull is Pull.REQUIRED_APART)
        return [*(self._query(term, pod.namespace) for term in own), *repelling]

    def one_a_node(self, pods: Sequence[Pod], nodes: Nodes) -> Mask:
        alone = nodes.full(False)
        for term in _own(pods[0], Pull.REQUIRED_APART):
            if all(map(self._query(term, pods[0].namespace).matches, pods)):
                alone |= nodes.domains(term.topology_key) != 0
        return alone

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if not (pod.spec.affinity_terms or self._aimed_at(pod)):
            return SKIP
        if self.args.ignore_preferred_terms_of_existing_pods and not _own(pod, Pull.PREFERRED):
            return SKIP
        return None if any(self._attractions(pod)) else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        pulls: dict[Domains, NDArray[np.float64]] = {}
        for pods, term, weight in self._attractions(pod):
            domains = self._domains.of(term.topology_key)
            pulls[domains] = pulls.get(domains, 0) + weight * domains.totals(self._snapshot.count(pods))
        scores = [pull.astype(np.int64).take(domains.of(nodes)) for domains, pull in pulls.items()]
        return reduce(add, scores) if scores else np.zeros(len(nodes), np.int64)

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        above_lowest = scores - scores.min()
        return np.asarray(MAX_SCORE * (above_lowest / max(int(above_lowest.max()), 1)), np.int64)

    def _attractions(self, pod: Pod) -> Iterator[tuple[PodQuery | HeldTerm, AffinityTerm, int]]:
        for term in _own(pod, Pull.PREFERRED):
            yield self._query(term, pod.namespace), term, term.weight
        for held in self._aimed_at(pod):
            if held.term.pull is Pull.PREFERRED:
                yield held, held.term, held.term.weight
            elif held.term.pull is Pull.REQUIRED_NEAR:
                yield held, held.term, self.args.hard_pod_affinity_weight

    def _aimed_at(self, pod: Pod) -> list[HeldTerm]:
        """The terms of placed pods that select this one."""
        terms = self._snapshot.terms_selecting(pod)
        return terms and [
            held for held in terms if held.term.namespace_selector is None or self._query(*held).in_scope(pod)
        ]

    def _repels_a_nominee(self, pod: Pod) -> bool:
        """Nominated pods are not in the snapshot until the filters run, so `_aimed_at` misses them."""
        nominator = self.handle.nominator
        return bool(nominator.by_node) and any(
            self._query(term, other.namespace).matches(pod) and nominator.keeps_out(other, pod)
            for nominees in nominator.by_node.values()
            for other in nominees.values()
            for term in other.spec.affinity_terms
            if term.pull is Pull.REQUIRED_APART
        )

    def _near(self, pods: PodQuery | HeldTerm, term: AffinityTerm, nodes: Nodes) -> Mask:
        """The nodes that share a domain with one of these pods."""
        domains = self._domains.of(term.topology_key)
        return domains.holding(self._snapshot.count(pods)).take(domains.of(nodes))

    def _resolve(self, term: AffinityTerm, own_namespace: str) -> PodQuery:
        scope = term.namespace_selector
        if scope is None:
            return PodQuery(term.selector, term.namespaces or frozenset([own_namespace]))
        if scope == EVERYTHING:
            return PodQuery(term.selector)
        selected = {namespace.name for namespace in self._namespaces if scope.matches(namespace.labels)}
        return PodQuery(term.selector, term.namespaces | selected)


def _own(pod: Pod, pull: Pull) -> list[AffinityTerm]:
    return [term for term in pod.spec.affinity_terms if term.pull is pull]


def _all_of(queries: list[PodQuery]) -> PodQuery:
    scopes = [query.namespaces for query in queries if query.namespaces is not None]
    return PodQuery(
        reduce(and_, (query.selector for query in queries)), reduce(and_, scopes) if scopes else None
    )
