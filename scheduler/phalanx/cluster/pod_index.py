"""Placed pods, found by label, by affinity term and by claim."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from phalanx.cluster.selector_index import SelectorIndex, discard_nested
from phalanx.cluster.table import count_down
from phalanx.model import AffinityTerm, Pod, Selector

_MAX_INDEXED_LABELS = 1024


class PodQuery(NamedTuple):
    """The placed pods that match a selector."""

    selector: Selector
    namespaces: frozenset[str] | None = None
    """None is every namespace."""
    with_terminating: bool = True

    def in_scope(self, pod: Pod) -> bool:
        in_namespace = self.namespaces is None or pod.namespace in self.namespaces
        return in_namespace and (self.with_terminating or not pod.terminating)

    def matches(self, pod: Pod) -> bool:
        return self.in_scope(pod) and self.selector.matches(pod.labels)


class HeldTerm(NamedTuple):
    """The placed pods of one namespace that carry an affinity term."""

    term: AffinityTerm
    namespace: str

    @property
    def reach(self) -> frozenset[str] | None:
        """The namespaces whose pods the term selects. None if that depends on their labels."""
        if self.term.namespace_selector is not None:
            return None
        return self.term.namespaces or frozenset([self.namespace])


class PodIndex:
    def __init__(self) -> None:
        self.by_uid: dict[str, Pod] = {}
        self.by_term: dict[HeldTerm, dict[str, Pod]] = {}
        self.terms = SelectorIndex[HeldTerm]()
        self.claims: dict[tuple[str, str], dict[str, Pod]] = {}
        self.priorities: Counter[int] = Counter()
        # A label is indexed from the first time that a selector names it.
        self._by_label: dict[str, dict[str, dict[str, Pod]]] = {}

    def add(self, pod: Pod) -> None:
        self.by_uid[pod.uid] = pod
        self.priorities[pod.spec.priority] += 1
        for key in pod.labels if self._by_label else ():
            if key in self._by_label:
                self._by_label[key].setdefault(pod.labels[key], {})[pod.uid] = pod
        for term in pod.spec.affinity_terms:
            held = HeldTerm(term, pod.namespace)
            if held not in self.by_term:
                self.terms.add(held, term.selector, held.reach)
            self.by_term.setdefault(held, {})[pod.uid] = pod
        if pod.spec.volumes:
            for claim in _claims(pod):
                self.claims.setdefault(claim, {})[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        del self.by_uid[pod.uid]
        count_down(self.priorities, pod.spec.priority)
        for key in pod.labels if self._by_label else ():
            if key in self._by_label:
                discard_nested(self._by_label[key], pod.labels[key], pod.uid)
        for term in pod.spec.affinity_terms:
            held = HeldTerm(term, pod.namespace)
            discard_nested(self.by_term, held, pod.uid)
            if held not in self.by_term:
                self.terms.discard(held)
        if pod.spec.volumes:
            for claim in _claims(pod):
                discard_nested(self.claims, claim, pod.uid)

    def select(self, query: PodQuery) -> list[Pod]:
        choices = [
            [self._label_index(requirement.key).get(value, {}) for value in set(requirement.values)]
            for requirement in query.selector.requirements
            if requirement.operator == "In"
        ]
        fewest = min(choices or [[self.by_uid]], key=lambda groups: sum(map(len, groups)))
        return [pod for group in fewest for pod in group.values() if query.matches(pod)]

    def _label_index(self, key: str) -> dict[str, dict[str, Pod]]:
        by_value = self._by_label.pop(key, None)
        if by_value is None:
            if len(self._by_label) == _MAX_INDEXED_LABELS:
                del self._by_label[next(iter(self._by_label))]
            by_value = {}
            for pod in self.by_uid.values():
                if key in pod.labels:
                    by_value.setdefault(pod.labels[key], {})[pod.uid] = pod
        self._by_label[key] = by_value
        return by_value


def _claims(pod: Pod) -> Iterable[tuple[str, str]]:
    for volume in pod.spec.volumes:
        if (name := volume.claim_name(pod.name)) is not None:
            yield pod.namespace, name
