"""From counts on nodes to counts in topology domains."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phalanx.framework import Ints, Mask, Nodes, Snapshot

_MAX_KEPT = 512


def domain_totals(domains: Ints, counts: ArrayLike) -> Ints:
    """The sum of `counts` for each domain number. Nodes that lack the label (domain 0) count nowhere."""
    totals = np.bincount(domains, counts, minlength=1).astype(np.int64)
    totals[0] = 0
    return totals


class Domains:
    """The domains of one label, and the nodes of the cluster that count in them."""

    def __init__(self, of_node: Ints, eligible: Mask) -> None:
        self._of_node = of_node
        self._counted = eligible & (of_node != 0)
        self._size = int(of_node.max(initial=0)) + 1

    def of(self, nodes: Nodes) -> Ints:
        """Each node's domain number."""
        return self._of_node[nodes.rows]

    def totals(self, counts: NDArray[Any]) -> NDArray[Any]:
        """By domain number: the sum of the nodes' counts."""
        rows = self._occupied(counts)
        return np.bincount(self._of_node[rows], counts[rows], self._size)

    def holding(self, counts: NDArray[Any]) -> Mask:
        """By domain number: whether that sum is above zero."""
        return self.among(self._of_node[self._occupied(counts)])

    def among(self, numbers: Ints) -> Mask:
        """By domain number: whether it is one of these."""
        found = np.zeros(self._size, np.bool_)
        found[numbers] = True
        return found

    @cached_property
    def in_play(self) -> Mask:
        """By domain number: whether it has a node that counts."""
        return self.among(self._of_node[self._counted])

    def _occupied(self, counts: NDArray[Any]) -> NDArray[np.intp]:
        """A selector's pods are usually on few of the nodes, so it pays to read only those."""
        occupied: Mask = (counts != 0) & self._counted
        return occupied.nonzero()[0]


class KeptDomains:
    """Keeps them until a Node object changes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._version = snapshot, -1
        self._kept: dict[tuple[str, Hashable], Domains] = {}
        snapshot.on_sweep(self._kept.clear)

    def of(self, label: str, key: Hashable = None, eligible: Callable[[], Mask] | None = None) -> Domains:
        """All nodes count, unless `eligible` picks some. `key` is all that it reads, apart from the nodes."""
        if self._version != self._snapshot.nodes_version or len(self._kept) > _MAX_KEPT:
            self._kept.clear()
            self._version = self._snapshot.nodes_version
        domains = self._kept.get((label, key))
        if domains is None:
            nodes = self._snapshot.nodes
            domains = Domains(nodes.domains(label), eligible() if eligible else nodes.full(True))
            self._kept[label, key] = domains
        return domains
