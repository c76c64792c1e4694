"""How many pods of some sort each node holds, kept current as pods come and go."""

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.pod_index import HeldTerm, PodIndex, PodQuery
from phalanx.cluster.recent import Recent
from phalanx.cluster.selector_index import SelectorIndex
from phalanx.cluster.table import NodeTable
from phalanx.model import Pod

Counts = NDArray[np.int32]

_MAX_BYTES = 128 * 2**20
_MAX_TALLIES = 16384


class Tallies:
    """A tally starts when it is first asked for, and ends when it has not been for a while."""

    def __init__(self, table: NodeTable, pods: PodIndex) -> None:
        self._table = table
        self._pods = pods
        self.clear()
        table.sweepers.append(lambda: self.counts.sweep())

    def clear(self) -> None:
        self.counts = Recent[PodQuery | HeldTerm, Counts](self._end)
        self._queries = SelectorIndex[PodQuery]()

    def get(self, sort: PodQuery | HeldTerm) -> Counts:
        counts = self.counts.use(sort)
        if counts is None:
            counts = self._start(sort)
        return counts[: len(self._table.infos)]

    def count(self, pod: Pod, row: int, step: int) -> None:
        for query in self._queries.matching(pod.labels, pod.namespace):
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
            self._queries.add(sort, sort.selector, sort.namespaces)
        else:
            holders = self._pods.by_term.get(sort, {}).values()
            # A pod that states a term twice is counted twice, as its weight is.
            pods = [pod for pod in holders for _ in range(pod.spec.affinity_terms.count(sort.term))]
        rows = np.array([by_name[pod.node_name].row for pod in pods], np.intp)
        counts = np.bincount(rows[rows >= 0], minlength=self._table.capacity).astype(np.int32)
        self.counts.add(sort, counts, min(_MAX_TALLIES, max(1, _MAX_BYTES // max(1, counts.nbytes))))
        return counts

    def _end(self, sort: PodQuery | HeldTerm) -> None:
        if isinstance(sort, PodQuery):
            self._queries.discard(sort)
