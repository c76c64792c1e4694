import pytest

from phalanx.framework import SelectorIndex
from phalanx.model import EVERYTHING, Selector

WEB = {"app": "web"}
SCOPES = {"anywhere": None, "nowhere": [], "a": ["a"], "a and b": ["a", "b"]}


@pytest.mark.parametrize("selector", [Selector.of(WEB), EVERYTHING])
def test_a_selector_is_found_only_from_its_namespaces_and_until_it_is_discarded(selector):
    index = SelectorIndex()
    for item, namespaces in SCOPES.items():
        index.add(item, selector, namespaces)
    assert [sorted(index.matching(WEB, namespace)) for namespace in "abc"] == [
        ["a", "a and b", "anywhere"],
        ["a and b", "anywhere"],
        ["anywhere"],
    ]
    for item in SCOPES:
        index.discard(item)
        assert item not in index.matching(WEB, "a")
    assert vars(index) == vars(SelectorIndex())
