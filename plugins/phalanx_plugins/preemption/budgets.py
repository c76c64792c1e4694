"""PodDisruptionBudgets."""

from collections.abc import Iterable
from typing import Any

from phalanx.framework import Handle, SelectorIndex
from phalanx.model import LabelSelector, Pod, Resource, Wire, compile_selector, resource_kind


class _Spec(Wire, frozen=True):
    selector: LabelSelector | None = None


class _Status(Wire, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] = {}


class _Budget(Wire, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


BUDGETS = resource_kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", _Budget)

Spent = dict[tuple[str, str], int]


class Budgets:
    def __init__(self, handle: Handle, *, is_strict: bool = False) -> None:
        """To kube-scheduler an empty selector protects nothing. Strictly, it selects the whole namespace."""
        self._is_strict = is_strict
        self._store = handle.informer(BUDGETS)
        self._store.on_change(self._changed)
        self._index = SelectorIndex[tuple[str, str]]()

    def __bool__(self) -> bool:
        return bool(self._index)

    def overdrawn_by(self, pods: Iterable[Pod], spent: Spent) -> set[str]:
        """The UIDs of those pods that break a budget if they go in this order. Adds them all to `spent`."""
        breaking = set()
        for pod in pods if self._index else ():
            for name, namespace in self._index.matching(pod.labels) if pod.labels or self._is_strict else ():
                budget = self._store.get(name, namespace) if namespace == pod.namespace else None
                if budget is not None and pod.name not in budget.body.status.disrupted_pods:
                    spent[name, namespace] = spent.get((name, namespace), 0) + 1
                    if spent[name, namespace] > budget.body.status.disruptions_allowed:
                        breaking.add(pod.uid)
        return breaking

    def _changed(self, old: Resource[_Budget] | None, new: Resource[_Budget] | None) -> None:
        if old is not None:
            self._index.discard((old.name, old.namespace))
        if new is not None:
            selector = compile_selector(new.body.spec.selector)
            if selector.requirements or self._is_strict:
                self._index.add((new.name, new.namespace), selector)
