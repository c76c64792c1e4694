"""Node selector terms that kube-scheduler cannot parse. The API server lets some of them through."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from phalanx.model import (
    NodeAffinityRules,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    is_label_key,
    is_label_value,
)

_NODE_NAME_FIELD = "metadata.name"


@lru_cache(4096)
def well_formed(selector: NodeSelector) -> NodeSelector:
    """A malformed term matches no node, and leaves the others in force."""
    return NodeSelector(tuple(term for term in selector.node_selector_terms if not any(_flaws(term))))


def required_flaw(rules: NodeAffinityRules) -> str:
    terms = rules.required.node_selector_terms if rules.required else ()
    return _first_flaw(
        (f"requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[{index}]", term)
        for index, term in enumerate(terms)
    )


@lru_cache(4096)
def preferred_flaw(rules: NodeAffinityRules) -> str:
    return _first_flaw(
        (f"preferredDuringSchedulingIgnoredDuringExecution[{index}].preference", term.preference)
        for index, term in enumerate(rules.preferred)
        if term.weight
    )


def _first_flaw(terms: Iterable[tuple[str, NodeSelectorTerm]]) -> str:
    return next((f"{path}.{flaw}" for path, term in terms for flaw in _flaws(term)), "")


def _flaws(term: NodeSelectorTerm) -> Iterator[str]:
    for index, expression in enumerate(term.match_expressions):
        if flaw := _expression_flaw(expression):
            yield f"matchExpressions[{index}]: {flaw}"
    for index, field in enumerate(term.match_fields):
        if field.key != _NODE_NAME_FIELD:
            yield f"matchFields[{index}]: the only key is {_NODE_NAME_FIELD}, not {field.key!r}"
        elif field.operator not in ("In", "NotIn") or len(field.values) != 1:
            yield f"matchFields[{index}]: a field takes In or NotIn, with exactly one value"


def _expression_flaw(expression: Requirement) -> str:
    operator, values = expression.operator, expression.values
    if not is_label_key(expression.key):
        return f"{expression.key!r} is not a label key"
    for value in values:
        if not is_label_value(value):
            return f"{value!r} is not a label value"
    if operator in ("In", "NotIn"):
        return "" if values else f"{operator} needs at least one value"
    if operator in ("Exists", "DoesNotExist"):
        return f"{operator} takes no values" if values else ""
    is_integer = len(values) == 1 and values[0].isdigit() and int(values[0]) < 2**63
    return "" if is_integer else f"{operator} needs exactly one value, a 64-bit integer"
