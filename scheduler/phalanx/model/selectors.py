"""Label selectors and node selectors."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from phalanx.model.meta import Wire

_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class Requirement(Wire, frozen=True, order=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value (None: no such label) meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not (_is_int64(value) and _is_int64(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


def _is_int64(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63


class Selector(Wire, frozen=True, cache_hash=True):
    """Requirements that must all hold. Selectors that say the same are equal, so they serve as keys."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str], requirements: Iterable[Requirement] = ()) -> "Selector":
        exact = {Requirement(key, "In", (value,)) for key, value in labels.items()}
        return cls(tuple(sorted(exact.union(requirements))))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - twice as fast as all()
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector.of({}, self.requirements + other.requirements)


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In", ()),))


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


def compile_selector(selector: LabelSelector | None) -> Selector:
    """An absent selector matches nothing, an empty one everything."""
    return NOTHING if selector is None else Selector.of(selector.match_labels, selector.match_expressions)


class NodeSelectorTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True, cache_hash=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
