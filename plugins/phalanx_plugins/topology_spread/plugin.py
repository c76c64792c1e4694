"""Keeps the pods that a selector matches evenly spread over topology domains."""

import math
from typing import Literal, NamedTuple

import numpy as np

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
from phalanx.model import (
    EVERYTHING,
    HOSTNAME_LABEL,
    NOTHING,
    ZONE_LABEL,
    Pod,
    Selector,
    SpreadConstraint,
    compile_selector,
)
from phalanx_plugins.domains import domain_totals
from phalanx_plugins.node_affinity import selected
from phalanx_plugins.taint_toleration import repelling
from phalanx_plugins.topology_spread.siblings import OWNERS, SERVICES, Siblings

_HARD, _SOFT = "DoNotSchedule", "ScheduleAnyway"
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


class _Rule(NamedTuple):
    constraint: SpreadConstraint
    selector: Selector


class PodTopologySpread(PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    args: PodTopologySpreadArgs
    wakes_on: Wakes = frozenset(Change) - {Change.NODE_ALLOCATABLE, Change.NODE_OTHER, Change.POD_RESIZED}

    def setup(self) -> None:
        self._snapshot = self.handle.snapshot
        self._by_system = self.args.defaulting_type == "System"
        defaults = _SYSTEM_DEFAULTS if self._by_system else self.args.default_constraints
        self._defaults = {
            when: [c for c in defaults if c.when_unsatisfiable == when] for when in (_HARD, _SOFT)
        }
        self._siblings = Siblings(self.handle) if defaults else None
        if self._defaults[_HARD]:
            self.wakes_on |= {SERVICES, *OWNERS}

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if self._rules(pod, _HARD) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        rules = self._rules(pod, _HARD)
        labelled = self._labelled(rules)
        unlabelled, skewed = nodes.full(False), nodes.full(False)
        for rule in rules:
            domains = self._snapshot.nodes.domains(rule.constraint.topology_key)
            eligible = self._eligible(pod, rule, labelled)
            totals = domain_totals(domains, self._counts(pod, rule) * eligible)
            in_play = totals[domain_totals(domains, eligible) > 0]
            fewest = int(in_play.min()) if len(in_play) >= max(rule.constraint.min_domains, 1) else 0
            most = fewest + rule.constraint.max_skew - rule.selector.matches(pod.labels)
            own = domains[nodes.rows]
            # The first rule that a node breaks gives its reason.
            unlabelled |= (own == 0) & ~skewed
            skewed |= (totals > most)[own] & ~unlabelled
        return {_UNLABELLED: unlabelled, _SKEWED: skewed}

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        return self.filter(state, pod, nodes)[_UNLABELLED]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._rules(pod, _SOFT) else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """How crowded each node's domains are; `normalize` turns that round."""
        rules = self._rules(pod, _SOFT)
        # Under the system's defaults, a cluster without zones is still spread by host.
        lenient = self._by_system and not pod.spec.topology_spread_constraints
        labelled = self._labelled([] if lenient else rules)
        scored = labelled[nodes.rows]
        crowding = np.zeros(len(nodes))
        for rule in rules:
            domains = self._snapshot.nodes.domains(rule.constraint.topology_key)
            own, counts = domains[nodes.rows], self._counts(pod, rule)
            if rule.constraint.topology_key == HOSTNAME_LABEL:
                nearby, choices = counts[nodes.rows], np.count_nonzero(scored)
            else:
                nearby = domain_totals(domains, counts * self._eligible(pod, rule, labelled))[own]
                choices = np.count_nonzero(np.bincount(own[scored]))
            crowding += (nearby * math.log(choices + 2) + (rule.constraint.max_skew - 1)) * (own != 0)
        return np.where(scored, (crowding + 0.5).astype(np.int64), _UNSCORED)

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        scored = scores != _UNSCORED
        highest = int(scores.max())
        if highest <= 0:
            return np.where(scored, MAX_SCORE, 0)
        return np.where(scored, MAX_SCORE * (highest + scores[scored].min() - scores) // highest, 0)

    def _rules(self, pod: Pod, when: str) -> list[_Rule]:
        if own := pod.spec.topology_spread_constraints:
            return [_Rule(each, _selector(each, pod)) for each in own if each.when_unsatisfiable == when]
        if not self._defaults[when] or self._siblings is None:
            return []
        selector = self._siblings.selector(pod)
        return [_Rule(each, selector) for each in self._defaults[when]] if selector.requirements else []

    def _counts(self, pod: Pod, rule: _Rule) -> Ints:
        selector = NOTHING if rule.selector == EVERYTHING else rule.selector
        query = PodQuery(selector, frozenset([pod.namespace]), with_terminating=False)
        return self._snapshot.count(query).astype(np.int64)

    def _labelled(self, rules: list[_Rule]) -> Mask:
        """The nodes of the cluster that have every rule's label."""
        nodes = self._snapshot.nodes
        labelled = nodes.full(True)
        for rule in rules:
            labelled &= nodes.domains(rule.constraint.topology_key) != 0
        return labelled

    def _eligible(self, pod: Pod, rule: _Rule, labelled: Mask) -> Mask:
        """The nodes of the cluster whose pods and domains count."""
        eligible = labelled
        if rule.constraint.node_affinity_policy == "Honor":
            eligible = eligible & selected(pod, self._snapshot.nodes)
        if rule.constraint.node_taints_policy == "Honor":
            eligible = eligible & ~repelling(pod, self._snapshot.nodes)
        return eligible


def _selector(constraint: SpreadConstraint, pod: Pod) -> Selector:
    selector = compile_selector(constraint.label_selector)
    own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    return Selector.of(own, selector.requirements) if own else selector
