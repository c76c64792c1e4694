"""Divides a search through very many node sets into turns, so that other pods can be placed in between."""

import math
from collections.abc import Iterator

from phalanx.cluster.nodes import Nodes
from phalanx.framework.layout import Layout, NodeSet
from phalanx.framework.room import Room

_PLACEMENTS_A_TURN = 256
_FEWEST_SETS_A_TURN = 8


class Sweep:
    """A turn is over once it has tried its share of the sets in vain. Later turns pass over those.

    A turn may make several passes, as with more pods gone each time. No node changes within it.
    """

    def __init__(self, members: int | None = None) -> None:
        """With no number of members, the first turn never ends."""
        self._share = max(_PLACEMENTS_A_TURN // members, _FEWEST_SETS_A_TURN) if members else math.inf
        self._failed: dict[bytes, NodeSet] = {}
        # By their nodes' names, since rows move between turns.
        self._ruled_out: set[frozenset[str]] = set()

    @property
    def is_turn_over(self) -> bool:
        """If so, a search that found nothing proves nothing yet."""
        return len(self._failed) >= self._share

    def node_sets(
        self, layout: Layout, room: Room, needed: int, free: Room | None = None
    ) -> Iterator[NodeSet]:
        """The layout's sets for one pass. Each that has failed in this turn gets every later pass too."""
        offered = set()
        if not self.is_turn_over:
            for node_set in self._not_ruled_out(layout, room, needed, free):
                offered.add(_key(node_set))
                yield node_set
                if self.is_turn_over:
                    break
            else:
                return
        yield from [node_set for key, node_set in self._failed.items() if key not in offered]

    def note_failure(self, node_set: NodeSet) -> None:
        if self._share < math.inf and not node_set.is_preference:
            self._failed[_key(node_set)] = node_set

    def end_turn(self, everywhere: Nodes, *, has_failed: bool = True) -> None:
        """Unless it `has_failed`, the sets may not have had all their passes, and stay open."""
        if has_failed:
            self._ruled_out.update(_names(everywhere, node_set) for node_set in self._failed.values())
        self._failed.clear()

    def _not_ruled_out(self, layout: Layout, room: Room, needed: int, free: Room | None) -> Iterator[NodeSet]:
        if self._ruled_out:
            room.searched = room.nodes.named(name for names in self._ruled_out for name in names)
        for node_set in layout.node_sets(room, needed, free):
            if not self._ruled_out or _names(room.nodes, node_set) not in self._ruled_out:
                yield node_set


def _key(node_set: NodeSet) -> bytes:
    return node_set.nodes.nonzero()[0].tobytes()


def _names(everywhere: Nodes, node_set: NodeSet) -> frozenset[str]:
    return frozenset(node.name for node in everywhere[node_set.nodes])
