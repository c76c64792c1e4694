"""Finds the selectors that match a set of labels without trying them all."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from phalanx.model import Selector

Item = TypeVar("Item", bound=Hashable)
_Anchor = tuple[str, str] | None


class SelectorIndex(Generic[Item]):
    """Files each selector under the values of one `In` requirement; the few with none are always tried."""

    def __init__(self) -> None:
        self._filed: dict[_Anchor, dict[Item, Selector]] = {}
        self._anchors: dict[Item, list[_Anchor]] = {}

    def __bool__(self) -> bool:
        return bool(self._anchors)

    def add(self, item: Item, selector: Selector) -> None:
        choices: list[list[_Anchor]] = [
            [(requirement.key, value) for value in set(requirement.values)]
            for requirement in selector.requirements
            if requirement.operator == "In"
        ]
        # The least crowded choice keeps selectors that share a label from piling up under it.
        self._anchors[item] = min(choices or [[None]], key=self._crowd)
        for anchor in self._anchors[item]:
            self._filed.setdefault(anchor, {})[item] = selector

    def discard(self, item: Item) -> None:
        for anchor in self._anchors.pop(item, ()):
            discard_nested(self._filed, anchor, item)

    def matching(self, labels: Mapping[str, str]) -> list[Item]:
        filed = self._filed
        return [
            item
            for anchor in (None, *labels.items())
            if anchor in filed
            for item, selector in filed[anchor].items()
            if selector.matches(labels)
        ]

    def _crowd(self, anchors: list[_Anchor]) -> int:
        return sum(len(self._filed.get(anchor, ())) for anchor in anchors)


_Outer = TypeVar("_Outer")
_Value = TypeVar("_Value")


def discard_nested(index: dict[_Outer, dict[Item, _Value]], outer: _Outer, inner: Item) -> None:
    """Removes `index[outer][inner]`, and leaves no empty dict behind."""
    entries = index.get(outer)
    if entries is not None:
        entries.pop(inner, None)
        if not entries:
            del index[outer]
