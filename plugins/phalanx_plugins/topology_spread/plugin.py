"""Keeps the pods that a selector matches evenly spread over topology domains."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Args,
    Change,
    CycleState,
    FilterPlugin,
    Ints,
    Mask,
    Nodes,
    PodQuery,
    PreFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    Status,
    Wakes,
)
from phalanx.model import HOSTNAME_LABEL, ZONE_LABEL, Pod, SpreadConstraint
from phalanx_plugins.domains import Domains, KeptDomains
from phalanx_plugins.node_affinity import selected
from phalanx_plugins.taint_toleration import repelling
from phalanx_plugins.topology_spread.rules import HARD, SOFT, Rule, Rules
from phalanx_plugins.topology_spread.siblings import OWNERS, SERVICES

_SYSTEM_DEFAULTS = (
    SpreadConstraint(3, HOSTNAME_LABEL, "ScheduleAnyway"),
    SpreadConstraint(5, ZONE_LABEL, "ScheduleAnyway"),
)
_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = f"{_SKEWED} (missing required label)"
_UNSCORED = -1


class PodTopologySpreadArgs(Args, frozen=True):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[SpreadConstraint, ...] = ()

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError("defaultConstraints need defaultingType List")
        for constraint in self.default_constraints:
            if constraint.label_selector is not None:
                raise ValueError("a default constraint takes no labelSelector: each pod's own is worked out")
            if constraint.max_skew < 1 or not constraint.topology_key:
                raise ValueError("a default constraint needs a topologyKey and a maxSkew of at least 1")
        kinds = {(each.topology_key, each.when_unsatisfiable) for each in self.default_constraints}
        if len(kinds) < len(self.default_constraints):
            raise ValueError("two default constraints have the same topologyKey and whenUnsatisfiable")


class PodTopologySpread(PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    args: PodTopologySpreadArgs
    wakes_on: Wakes = frozenset(Change) - {Change.NODE_ALLOCATABLE, Change.NODE_OTHER, Change.POD_RESIZED}

    def setup(self) -> None:
        self._snapshot = self.handle.snapshot
        self._by_system = self.args.defaulting_type == "System"
        self._rules = Rules(
            self.handle, _SYSTEM_DEFAULTS if self._by_system else self.args.default_constraints
        )
        self._kept = KeptDomains(self._snapshot)
        if self._rules.defaults[HARD]:
            self.wakes_on |= {SERVICES, *OWNERS}

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if self._rules.of(pod, HARD) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        rules = self._rules.of(pod, HARD)
        unlabelled, skewed = nodes.full(False), nodes.full(False)
        for rule in rules:
            domains = self._domains(pod, rule, rules)
            totals = domains.totals(self._snapshot.count(rule.counted(pod.namespace)))
            in_play = totals[domains.in_play]
            fewest = int(in_play.min()) if len(in_play) >= max(rule.constraint.min_domains, 1) else 0
            most = fewest + rule.constraint.max_skew - rule.selector.matches(pod.labels)
            own = domains.of(nodes)
            # The first rule that a node breaks gives its reason.
            unlabelled |= (own == 0) & ~skewed
            skewed |= (totals > most).take(own) & ~unlabelled
        return {_UNLABELLED: unlabelled, _SKEWED: skewed}

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        return self.filter(state, pod, nodes)[_UNLABELLED]

    def counted(self, state: CycleState, pod: Pod) -> list[PodQuery]:
        return [rule.counted(pod.namespace) for rule in self._rules.of(pod, HARD)]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if rules := self._rules.of(pod, SOFT):
            state[self.name] = rules
        return None if rules else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """How crowded each node's domains are; `normalize` turns that round."""
        rules: list[Rule] = state.get(self.name) or self._rules.of(pod, SOFT)
        # Under the system's defaults, a cluster without zones is still spread by host.
        strict = [] if self._by_system and not pod.spec.topology_spread_constraints else rules
        scored = _labelled(nodes, strict)
        nodes = nodes.without(~scored)
        crowding = np.zeros(len(nodes))
        for rule in rules:
            crowding += self._crowding(pod, rule, strict, nodes)
        rounded = (crowding + 0.5).astype(np.int64)
        return rounded if len(nodes) == len(scored) else _scatter(rounded, scored, _UNSCORED)

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        lowest, highest = int(scores.min()), int(scores.max())
        if highest == _UNSCORED:
            return np.zeros_like(scores)
        if lowest == _UNSCORED:
            scored = scores != _UNSCORED
            return _scatter(self.normalize(state, pod, scores[scored]), scored, 0)
        return MAX_SCORE * (highest + lowest - scores) // highest if highest else scores + MAX_SCORE

    def _crowding(self, pod: Pod, rule: Rule, strict: list[Rule], nodes: Nodes) -> NDArray[np.float64]:
        """A pod weighs more where there are more domains to choose from."""
        counts, allowance = self._snapshot.count(rule.counted(pod.namespace)), rule.constraint.max_skew - 1
        if rule.constraint.topology_key == HOSTNAME_LABEL:
            by_node = counts[nodes.rows] * math.log(len(nodes) + 2) + allowance
            by_node[nodes.domains(HOSTNAME_LABEL) == 0] = 0
            return by_node
        domains = self._domains(pod, rule, strict)
        own = domains.of(nodes)
        by_domain = domains.totals(counts) * math.log(np.count_nonzero(domains.among(own)) + 2) + allowance
        by_domain[0] = 0
        return np.asarray(by_domain.take(own))

    def _domains(self, pod: Pod, rule: Rule, strict: list[Rule]) -> Domains:
        """Only nodes count that have the labels of the `strict` rules, and meet the rule's policies."""
        spec, constraint = pod.spec, rule.constraint
        by_affinity = constraint.node_affinity_policy == "Honor"
        by_taints = constraint.node_taints_policy == "Honor"

        def eligible() -> Mask:
            nodes = self._snapshot.nodes
            mask = _labelled(nodes, strict)
            if by_affinity:
                mask &= selected(pod, nodes)
            if by_taints:
                mask &= ~repelling(pod, nodes)
            return mask

        key = (
            *[each.constraint.topology_key for each in strict],
            by_affinity and (spec.node_labels, spec.affinity.node_affinity.required),
            by_taints and spec.tolerations,
        )
        return self._kept.of(constraint.topology_key, key, eligible)


def _labelled(nodes: Nodes, rules: list[Rule]) -> Mask:
    labelled = nodes.full(True)
    for rule in rules:
        labelled &= nodes.domains(rule.constraint.topology_key) != 0
    return labelled


def _scatter(values: Ints, where: Mask, elsewhere: int) -> Ints:
    scattered = np.full(len(where), elsewhere, np.int64)
    scattered[where] = values
    return scattered
