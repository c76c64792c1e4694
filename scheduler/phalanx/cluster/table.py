"""The nodes as rows with no gaps, and the columns over them."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from phalanx.cluster.columns import Columns
from phalanx.cluster.facets import Facet
from phalanx.cluster.images import ImageIndex
from phalanx.cluster.journal import Journal
from phalanx.cluster.node_info import NodeInfo
from phalanx.model import Node, Pod

_MAX_FACETS = 512


class NodeTable:
    def __init__(self) -> None:
        self.infos: list[NodeInfo] = []
        self.by_name: dict[str, NodeInfo] = {}
        """Also holds the nodes that pods name but that do not exist; those have no row."""
        self.capacity = 0
        self.allocatable = Columns()
        self.requested = Columns()
        self.scored = Columns()
        self.images = ImageIndex()
        self.node_journal = Journal()
        """Rows whose Node object changed."""
        self.row_journal = Journal()
        """Rows whose Node object or pods changed."""
        self.sweepers: list[Callable[[], None]] = []
        """Each has a cache let go of what is no longer in use."""
        self.facet: Callable[[Callable[[Node], Any]], Facet[Any]] = lru_cache(_MAX_FACETS)(
            lambda read: Facet(read, self.infos, self.node_journal)
        )

    def info(self, name: str) -> NodeInfo:
        info = self.by_name.get(name)
        if info is None:
            info = self.by_name[name] = NodeInfo(name)
        return info

    def set_node(self, info: NodeInfo, node: Node) -> None:
        images = info.node.images if info.row >= 0 else {}
        if info.row < 0:
            info.row = len(self.infos)
            self.infos.append(info)
            if info.row == self.capacity:
                self.capacity = max(64, 2 * self.capacity)
                for columns in (self.allocatable, self.requested, self.scored):
                    columns.grow(self.capacity)
        self.images.update(info.row, images, node.images)
        info.node = node
        info.amounts_changed()
        self._write_row(info)

    def remove_node(self, info: NodeInfo) -> None:
        """Moves the last row into the gap."""
        last = self.infos.pop()
        self.images.update(last.row, last.node.images, {})
        self._note(last.row)
        if last is not info:
            last.row = info.row
            self.infos[last.row] = last
            self.images.update(last.row, info.node.images, last.node.images)
            self._write_row(last)
        info.row = -1
        self._drop_if_unused(info)

    def charge(self, info: NodeInfo, pod: Pod, sign: int) -> None:
        """Counts a pod onto its node (1) or off it (-1)."""
        requested, scored = info.requested, info.scored
        for resource, amount in pod.held.amounts.items():
            requested[resource] = requested.get(resource, 0) + sign * amount
        for resource, amount in pod.held.scored.items():
            scored[resource] = scored.get(resource, 0) + sign * amount
        info.amounts_changed()
        if info.row >= 0:
            self.requested.write(info.row, requested)
            self.scored.write(info.row, scored)
            self.row_journal.note(info.row)
        if sign > 0:
            info.pods[pod.uid] = pod
            info.host_ports += pod.spec.host_ports
        else:
            del info.pods[pod.uid]
            for port in pod.spec.host_ports:
                info.host_ports.remove(port)
            self._drop_if_unused(info)

    def _write_row(self, info: NodeInfo) -> None:
        for columns, amounts in (
            (self.allocatable, info.node.allocatable),
            (self.requested, info.requested),
            (self.scored, info.scored),
        ):
            columns.erase(info.row)
            columns.write(info.row, amounts)
        self._note(info.row)

    def _note(self, row: int) -> None:
        self.node_journal.note(row)
        self.row_journal.note(row)

    def _drop_if_unused(self, info: NodeInfo) -> None:
        if info.row < 0 and not info.pods:
            del self.by_name[info.name]


def count_down(counter: Counter[Any], key: object) -> None:
    counter[key] -= 1
    if not counter[key]:
        del counter[key]
