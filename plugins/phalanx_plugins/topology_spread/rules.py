"""The spread constraints that hold for a pod: its own, or else the profile's defaults."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from phalanx.framework import Handle, PodQuery
from phalanx.model import NOTHING, Pod, PodSpec, Selector, SpreadConstraint, compile_selector
from phalanx_plugins.topology_spread.siblings import Siblings

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"


class Rule(NamedTuple):
    constraint: SpreadConstraint
    selector: Selector

    def counted(self, namespace: str) -> PodQuery:
        """The pods that it spreads. To kube-scheduler an empty selector counts none."""
        selector = self.selector if self.selector.requirements else NOTHING
        return PodQuery(selector, frozenset([namespace]), with_terminating=False)

    def narrowed_to(self, pod: Pod) -> "Rule":
        """With the pod's values for `matchLabelKeys`."""
        own = {key: pod.labels[key] for key in self.constraint.match_label_keys if key in pod.labels}
        return Rule(self.constraint, Selector.of(own, self.selector.requirements))


class Rules:
    def __init__(self, handle: Handle, defaults: Sequence[SpreadConstraint]) -> None:
        self.defaults = {when: [c for c in defaults if c.when_unsatisfiable == when] for when in (HARD, SOFT)}
        self._siblings = Siblings(handle) if defaults else None
        self._stated = lru_cache(4096)(_stated)
        handle.snapshot.on_sweep(self._stated.cache_clear)

    def of(self, pod: Pod, when: str) -> list[Rule]:
        if pod.spec.topology_spread_constraints:
            stated = self._stated(pod.spec.template, when)
            return [rule.narrowed_to(pod) if rule.constraint.match_label_keys else rule for rule in stated]
        if not self.defaults[when] or self._siblings is None:
            return []
        selector = self._siblings.selector(pod)
        return [Rule(each, selector) for each in self.defaults[when]] if selector.requirements else []


def _stated(spec: PodSpec, when: str) -> list[Rule]:
    return [
        Rule(each, compile_selector(each.label_selector))
        for each in spec.topology_spread_constraints
        if each.when_unsatisfiable == when
    ]
