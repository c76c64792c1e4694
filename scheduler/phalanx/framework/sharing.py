"""Fair share: how a plugin has the queue take namespaces in turn."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum
from operator import itemgetter
from typing import Protocol, TypeVar

from phalanx.cluster.changes import Signal
from phalanx.model import Amounts, Pod

_Item = TypeVar("_Item")
Rank = tuple[float, ...]

SHARES_CHANGED = Signal("ElasticQuotaUpdate")
"""Announce it when what a namespace is entitled to has changed. It wakes every parked pod."""
BORROWED = Signal("ElasticQuotaBorrowed")
"""A namespace has borrowed more, so that more of its pods may be evicted.

The engine announces it for a pod that it places, and binds that pod only after those it woke have had a turn.
"""


class Standing(IntEnum):
    """How much of the room that a pod or a gang's quorum asks for is its namespace's by right."""

    ALL = 0
    PART = 1
    NONE = 2


class Share(Protocol):
    """One namespace's."""

    def measure(self) -> float: ...

    def standing(self, pods: Collection[Pod]) -> Standing: ...

    def borrows(self, resources: Iterable[str]) -> bool: ...


class Shares:
    """Of the namespaces that have a share, those whose next unit is guaranteed go first.

    Then the tier decides, and within a tier the lowest share. The pods of all other namespaces keep their
    own order, and go before those units if they rank higher. So neither kind can starve the other.
    """

    def __init__(self) -> None:
        self.tier_length: int | None = None
        """How many leading numbers of a sort key make a tier. A sorter that leaves it has the last word."""
        self.by_namespace: dict[str, Share] = {}
        self.version = 0
        self.moved: set[str] = set()
        """Add a namespace that has joined whenever its share may have changed. The queue empties it."""
        self.reclaimable: Callable[[str, Amounts], Amounts] = lambda namespace, asked: {}
        """What a namespace could take back from others, if it is guaranteed as much more as it asks for."""
        self.waiting_in: Callable[[str], list[Collection[Pod]]] = lambda namespace: []
        """Set by the queue: the lone pods and gangs of a namespace that wait for their turn or for room."""

    def covers(self, pods: Collection[Pod]) -> bool:
        share = self.by_namespace.get(next(iter(pods)).namespace)
        return share is not None and share.standing(pods) is Standing.ALL

    def is_guaranteed(self, pod: Pod) -> bool:
        return self.covers((pod,))

    def join(self, namespace: str, share: Share) -> None:
        self.by_namespace[namespace] = share
        self.version += 1

    def leave(self, namespace: str) -> None:
        del self.by_namespace[namespace]
        self.moved.discard(namespace)
        self.version += 1

    def in_turn(
        self, items: Iterable[_Item], rank: Callable[[_Item], Rank], namespace: Callable[[_Item], str]
    ) -> list[_Item]:
        """By tier, and within a tier by share, with the namespaces taking turns."""
        ranked, length = sorted(items, key=rank), self.tier_length
        if length is None or not self.by_namespace:
            return ranked
        shares = {
            name: self.by_namespace[name].measure()
            for name in self.by_namespace.keys() & map(namespace, ranked)
        }
        turns: Counter[tuple[str, Rank]] = Counter()
        sharing, others = [], []
        for item in ranked:
            name, tier = namespace(item), rank(item)[:length]
            if name in shares:
                turns[name, tier] += 1
                sharing.append(((tier, turns[name, tier], shares[name]), item))
            else:
                others.append(item)
        sharing.sort(key=itemgetter(0))
        return list(heapq.merge((item for _, item in sharing), others, key=rank))
