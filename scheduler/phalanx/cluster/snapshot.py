"""The cluster as one scheduling cycle sees it."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial

import numpy as np

from phalanx.cluster.arrays import Ints, Rows
from phalanx.cluster.facets import pick
from phalanx.cluster.images import Copies
from phalanx.cluster.journal import Derived
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.pod_index import HeldTerm, PodIndex, PodQuery
from phalanx.cluster.table import NodeTable
from phalanx.cluster.tallies import Counts, Tallies
from phalanx.model import Node, Pod, Pull, Selector
from phalanx.model.quantity import TOO_MUCH, parse_milli

_MAX_PRIORITY_COLUMNS = 128


class Snapshot:
    """Nodes and the pods placed on them.

    Nothing is copied for a cycle: the engine holds changes back until the cycle is over. Plugins only
    read it, or try changes through a Transaction.
    """

    def __init__(self) -> None:
        self.table = NodeTable()
        self._pods = PodIndex()
        self._tallies = Tallies(self.table, self._pods)
        self._below = lru_cache(_MAX_PRIORITY_COLUMNS)(self._start_below)
        self.table.sweepers.append(parse_milli.cache_clear)
        self.watchers: list[Callable[[Pod, int], None]] = []
        """Told when a pod has taken room (1) or given it up (-1), in trials too. They only take note."""

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.table, slice(0, len(self.table.infos)))

    @property
    def nodes_version(self) -> int:
        """Changes whenever a Node object does."""
        return self.table.node_journal.version

    @property
    def resources(self) -> list[str]:
        """Those that some node offers, or once did."""
        return list(self.table.allocatable)

    def node(self, name: str) -> NodeInfo | None:
        info = self.table.by_name.get(name)
        return info if info is not None and info.row >= 0 else None

    def view(self, *infos: NodeInfo) -> Nodes:
        """Just these nodes, as a filter takes them."""
        if len(infos) == 1:
            return Nodes(self.table, slice(infos[0].row, infos[0].row + 1))
        return Nodes(self.table, np.array([info.row for info in infos], np.intp))

    def pod(self, uid: str) -> Pod | None:
        return self._pods.by_uid.get(uid)

    def pods(self, selector: Selector, namespace: str | None = None) -> list[Pod]:
        return self._pods.select(PodQuery(selector, None if namespace is None else frozenset([namespace])))

    def pods_of(self, sort: PodQuery | HeldTerm) -> Iterable[Pod]:
        if isinstance(sort, PodQuery):
            return self._pods.select(sort)
        return self._pods.by_term.get(sort, {}).values()

    def count(self, sort: PodQuery | HeldTerm) -> Counts:
        """How many such pods each node of the cluster holds. Do not change the array, or keep it."""
        return self._tallies.get(sort)

    def terms_selecting(self, pod: Pod) -> list[HeldTerm]:
        """The affinity terms of placed pods that select this one, if their `namespaceSelector` does too."""
        return self._pods.terms.matching(pod.labels, pod.namespace) if self._pods.by_term else []

    def nodes_with_affinity_pods(self) -> list[NodeInfo]:
        """The nodes that hold a pod with any pod affinity or anti-affinity term."""
        return self._nodes_holding(self._pods.by_term)

    def nodes_with_required_anti_affinity_pods(self) -> list[NodeInfo]:
        return self._nodes_holding(
            held for held in self._pods.by_term if held.term.pull is Pull.REQUIRED_APART
        )

    def claim_in_use(self, namespace: str, name: str) -> bool:
        return (namespace, name) in self._pods.claims

    def claim_users(self, namespace: str, name: str) -> Iterable[Pod]:
        """The placed pods that mount a claim."""
        return self._pods.claims.get((namespace, name), {}).values()

    def has_pods_below(self, priority: int) -> bool:
        return any(other < priority for other in self._pods.priorities)

    def priorities_below(self, priority: int) -> list[int]:
        """Those of placed pods, lowest first."""
        return sorted(other for other in self._pods.priorities if other < priority)

    def requested_below(self, priority: int, resource: str) -> Ints:
        """How much of each node's resource is held by pods of a lower priority."""
        table = self.table
        if not self.has_pods_below(priority):
            return np.zeros(len(table.infos), np.int64)
        column = self._below(priority, resource)
        column.refresh(table.row_journal, len(table.infos), partial(self._sum_below, priority, resource))
        return column.values

    def copies_of(self, image: str) -> Copies | None:
        """None if no node holds the image. Do not change the arrays, or keep them."""
        return self.table.images.copies(image)

    def touch(self, node_name: str) -> None:
        """Has cached answers for a node worked out again, as if its pods had changed."""
        if info := self.node(node_name):
            self.table.row_journal.note(info.row)

    def recheck(self, node_name: str) -> None:
        """Has the pods that are on their way to a node pass its filters again before they are bound."""
        if info := self.node(node_name):
            info.revision += 1

    def on_sweep(self, forget: Callable[[], None]) -> None:
        """Has a cache emptied twice a minute, so that it keeps nothing of work that has ended."""
        self.table.sweepers.append(forget)

    def sweep(self) -> None:
        for forget in self.table.sweepers:
            forget()

    # Only the cache and transactions call what follows.

    def add_pod(self, pod: Pod) -> None:
        self._pods.add(pod)
        self._charge(pod, 1)

    def remove_pod(self, pod: Pod) -> None:
        self._pods.remove(pod)
        self._charge(pod, -1)

    def replace_pod(self, old: Pod, new: Pod) -> None:
        """Swaps in a version of a pod that takes the same room and matches the same selectors."""
        self._pods.remove(old)
        self._pods.add(new)
        info = self.table.by_name[new.node_name]
        info.pods[new.uid] = new
        if info.row >= 0 and old.annotations != new.annotations:
            self.table.row_journal.note(info.row)

    def set_node(self, node: Node) -> None:
        info = self.table.info(node.name)
        is_new, capacity = info.row < 0, self.table.capacity
        self.table.set_node(info, node)
        if self.table.capacity != capacity:
            self._tallies.clear()
        if is_new:
            self._tally_node(info, 1)

    def remove_node(self, name: str) -> None:
        """Its pods stay known, and count again if the node comes back."""
        info, last = self.table.by_name[name], self.table.infos[-1]
        for moved in {info, last}:
            self._tally_node(moved, -1)
        self.table.remove_node(info)
        if last is not info:
            self._tally_node(last, 1)

    def _start_below(self, priority: int, resource: str) -> Derived[Ints]:
        return Derived(self._sum_below(priority, resource, slice(None)), self.table.row_journal.version)

    def _sum_below(self, priority: int, resource: str, rows: Rows) -> Ints:
        sums = (
            sum(
                pod.held.amounts.get(resource, 0)
                for pod in info.pods.values()
                if pod.spec.priority < priority
            )
            for info in pick(self.table.infos, rows)
        )
        return np.array([min(amount, TOO_MUCH) for amount in sums], np.int64)

    def _charge(self, pod: Pod, sign: int) -> None:
        info = self.table.info(pod.node_name)
        self.table.charge(info, pod, sign)
        if self._tallies.counts and info.row >= 0:
            self._tallies.count(pod, info.row, sign)
        for watcher in self.watchers:
            watcher(pod, sign)

    def _tally_node(self, info: NodeInfo, step: int) -> None:
        if self._tallies.counts:
            for pod in info.pods.values():
                self._tallies.count(pod, info.row, step)

    def _nodes_holding(self, terms: Iterable[HeldTerm]) -> list[NodeInfo]:
        names = {pod.node_name for held in terms for pod in self._pods.by_term[held].values()}
        return [info for name in sorted(names) if (info := self.node(name))]
