"""How many pods of some sort each node holds, kept current as pods come and go."""

from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.pod_index import HeldTerm, PodIndex, PodQuery
from phalanx.cluster.selector_index import SelectorIndex
from phalanx.cluster.table import NodeTable
from phalanx.model import Pod

Counts = NDArray[np.int32]

_MAX_BYTES = 128 * 2**20
_MAX_TALLIES = 16384


class Tallies:
    """A tally starts when it is first asked for, and the least recently used are dropped."""

    def __init__(self, table: NodeTable, pods: PodIndex) -> None:
        self._table = table
        self._pods = pods
        self.clear()

    def clear(self) -> None:
        self.counts: OrderedDict[PodQuery | HeldTerm, Counts] = OrderedDict()
        self._queries = SelectorIndex[PodQuery]()

    def get(self, sort: PodQuery | HeldTerm) -> Counts:
        counts = self.counts.get(sort)
        if counts is None:
            counts = self._start(sort)
        else:
            self.counts.move_to_end(sort)
        return counts[: len(self._table.infos)]

    def count(self, pod: Pod, row: int, step: int) -> None:
        for query in self._queries.matching(pod.labels):
            if query.in_scope(pod):
                self.counts[query][row] += step
        for term in pod.spec.affinity_terms:
            counts = self.counts.get(HeldTerm(term, pod.namespace))
            if counts is not None:
                counts[row] += step

    def _start(self, sort: PodQuery | HeldTerm) -> Counts:
        by_name = self._table.by_name
        if isinstance(sort, PodQuery):
            pods = self._pods.select(sort)
            self._queries.add(sort, sort.selector)
        else:
            holders = self._pods.by_term.get(sort, {}).values()
            # A pod that states a term twice is counted twice, as its weight is.
            pods = [pod for pod in holders for _ in range(pod.spec.affinity_terms.count(sort.term))]
        rows = np.array([by_name[pod.node_name].row for pod in pods], np.intp)
        counts = np.bincount(rows[rows >= 0], minlength=self._table.capacity).astype(np.int32)
        self.counts[sort] = counts
        while len(self.counts) > min(_MAX_TALLIES, max(1, _MAX_BYTES // max(1, counts.nbytes))):
            dropped, _ = self.counts.popitem(last=False)
            if isinstance(dropped, PodQuery):
                self._queries.discard(dropped)
        return counts
