"""Resource amounts as one int64 array a resource."""

from collections.abc import Callable, Mapping

import numpy as np

from phalanx.cluster.arrays import Ints
from phalanx.cluster.node_info import NodeInfo
from phalanx.model import Amounts, Pod
from phalanx.model.quantity import TOO_MUCH


class Columns(dict[str, Ints]):
    """Reading gives a read-only array, so that no plugin can corrupt it; zeros for an unknown resource."""

    def __init__(self) -> None:
        self._writable: dict[str, Ints] = {}
        self.grow(0)

    def __missing__(self, resource: str) -> Ints:
        return self._zeros

    def grow(self, capacity: int) -> None:
        self._zeros = _read_only(np.zeros(capacity, np.int64))
        for resource, column in self._writable.items():
            self._install(resource, np.pad(column, (0, capacity - len(column))))

    def write(self, row: int, amounts: Amounts) -> None:
        for resource, amount in amounts.items():
            column = self._writable.get(resource)
            if column is None:
                column = self._install(resource, self._zeros.copy())
            column[row] = amount if amount < TOO_MUCH else TOO_MUCH

    def erase(self, row: int) -> None:
        for column in self._writable.values():
            column[row] = 0

    def _install(self, resource: str, column: Ints) -> Ints:
        self._writable[resource] = column
        self[resource] = _read_only(column)
        return column


class Overlay(dict[str, Ints]):
    """A private copy of the requested amounts, made a column at a time."""

    def __init__(self, base: Columns, nodes: Mapping[str, NodeInfo]) -> None:
        self._base = base
        self._nodes = nodes

    def __missing__(self, resource: str) -> Ints:
        column = self[resource] = self._base[resource].copy()
        return column

    def charge(self, pod: Pod, sign: int) -> None:
        row = self._nodes[pod.node_name].row
        for resource, amount in pod.held.amounts.items():
            self[resource][row] += sign * amount


class LazyColumns(dict[str, Ints]):
    """Works out a resource's column when it is first read."""

    def __init__(self, compute: Callable[[str], Ints]) -> None:
        self._compute = compute

    def __missing__(self, resource: str) -> Ints:
        column = self[resource] = self._compute(resource)
        return column


def _read_only(column: Ints) -> Ints:
    view = column.view()
    view.flags.writeable = False
    return view
