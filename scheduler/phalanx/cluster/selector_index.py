"""Finds the selectors that match a set of labels without trying them all."""

from collections.abc import Collection, Hashable, Mapping
from typing import Generic, TypeVar

from phalanx.model import Selector

Item = TypeVar("Item", bound=Hashable)
_Anchor = tuple[str, str] | None
_EVERYWHERE = (None,)


class SelectorIndex(Generic[Item]):
    """Files each selector under the values of one `In` requirement; the few with none are always tried.

    Within those it is filed by namespace, since many namespaces run the same chart with the same labels.
    """

    def __init__(self) -> None:
        self._filed: dict[_Anchor, dict[str | None, dict[Item, Selector]]] = {}
        self._places: dict[Item, tuple[list[_Anchor], Collection[str | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, item: Item, selector: Selector, namespaces: Collection[str] | None = None) -> None:
        """With no `namespaces`, it is found from every one."""
        scopes = _EVERYWHERE if namespaces is None else namespaces
        choices: list[list[_Anchor]] = [
            [(requirement.key, value) for value in set(requirement.values)]
            for requirement in selector.requirements
            if requirement.operator == "In"
        ]

        def crowd(anchors: list[_Anchor]) -> int:
            return sum(len(self._filed.get(each, {}).get(scope, ())) for each in anchors for scope in scopes)

        # The least crowded choice keeps selectors that share a label from piling up under it.
        anchors: list[_Anchor] = min(choices, key=crowd) if choices else [None]
        self._places[item] = anchors, scopes
        for anchor in anchors:
            for scope in scopes:
                self._filed.setdefault(anchor, {}).setdefault(scope, {})[item] = selector

    def discard(self, item: Item) -> None:
        anchors, scopes = self._places.pop(item, ((), ()))
        for anchor in anchors if scopes else ():
            for scope in scopes:
                discard_nested(self._filed[anchor], scope, item)
            if not self._filed[anchor]:
                del self._filed[anchor]

    def matching(self, labels: Mapping[str, str], namespace: str = "") -> list[Item]:
        filed = self._filed
        return [
            item
            for anchor in (None, *labels.items())
            if anchor in filed
            for scope in (None, namespace)
            if scope in filed[anchor]
            for item, selector in filed[anchor][scope].items()
            if selector.matches(labels)
        ]


_Outer = TypeVar("_Outer")
_Value = TypeVar("_Value")


def discard_nested(index: dict[_Outer, dict[Item, _Value]], outer: _Outer, inner: Item) -> None:
    """Removes `index[outer][inner]`, and leaves no empty dict behind."""
    entries = index.get(outer)
    if entries is not None:
        entries.pop(inner, None)
        if not entries:
            del index[outer]
