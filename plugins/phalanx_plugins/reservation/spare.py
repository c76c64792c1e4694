"""What others may take of the held nodes without putting off the holder's start."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from phalanx.framework import Ints, NodeInfo
from phalanx.model import Amounts, Pod
from phalanx_plugins.reservation.bounds import NEVER, Forecast

_PLENTY = np.iinfo(np.int64).max


class Spare:
    """Follows the snapshot, trials included, for as long as `note` is among its watchers."""

    def __init__(self, held: Mapping[str, Amounts], until: float, forecast: Forecast) -> None:
        self._held, self._until, self._forecast = held, until, forecast
        self._snapshot = forecast.handle.snapshot
        self._resources = {resource for amounts in held.values() for resource in amounts}
        self._by_node: dict[str, dict[str, int]] = {}
        self._changed = set(held)
        self._columns: dict[str, Ints] = {}
        self._least = dict.fromkeys(self._resources, 0)
        """No held node has less to spare."""
        self._nodes_version = -1
        self._places: object = None
        self._rows = np.empty(0, np.intp)

    def note(self, pod: Pod, sign: int) -> None:
        if pod.node_name not in self._held:
            return
        self._changed.add(pod.node_name)
        if sign > 0 and (spare := self._by_node.get(pod.node_name)):
            # A pod that comes takes no more than it requests, and one that goes takes nothing.
            for resource in spare.keys() & pod.held.amounts:
                spare[resource] -= pod.held.amounts[resource]
                self._least[resource] = min(self._least[resource], spare[resource])

    def columns(self) -> Mapping[str, Ints]:
        """For each resource that is held, an array over all nodes."""
        if self._changed or self._nodes_version != self._snapshot.nodes_version:
            self._refresh()
        return self._columns

    def surely_covers(self, amounts: Amounts) -> bool:
        """Whether every held node is known to spare this much. Most pods need no more than this."""
        least = self._least
        for resource, amount in amounts.items():  # noqa: SIM110 - a generator would cost twice as much
            if amount > least.get(resource, amount):
                return False
        return True

    def on(self, node: NodeInfo, is_sure_to_go: Callable[[Pod, float], bool]) -> dict[str, int]:
        """What will be left beside the holder's members, whichever of the other pods end first."""
        left = {resource: node.free(resource) - amount for resource, amount in self._held[node.name].items()}
        uncertain = []
        for pod in node.pods.values():
            end = self._forecast.end_of(pod)
            if is_sure_to_go(pod, end):
                _give_back(left, pod.held.amounts)
            elif end != NEVER:
                uncertain.append(pod.held.amounts)
        if min(left.values()) >= 0:
            return left
        at_best = dict(left)
        for amounts in uncertain:
            _give_back(at_best, amounts)
        may_stay = []
        for amounts in uncertain:
            if any(amounts.get(resource, 0) > max(most, 0) for resource, most in at_best.items()):
                _give_back(left, amounts)
            else:
                may_stay.append(amounts)
        short = {resource: -amount for resource, amount in left.items() if amount < 0}
        for resource in left if short else ():
            freed = max(_freed_along(may_stay, other, lack, resource) for other, lack in short.items())
            left[resource] = max(left[resource] + freed, 0)
        return left

    def _refresh(self) -> None:
        snapshot = self._snapshot
        if self._nodes_version != snapshot.nodes_version:
            self._nodes_version = snapshot.nodes_version
            self._follow_rows()
        for node in filter(None, map(snapshot.node, self._changed)):
            self._by_node[node.name] = self.on(node, lambda pod, end: end <= self._until)
            self._write(node)
        self._changed.clear()
        self._least = {
            name: int(column[self._rows].min(initial=_PLENTY)) for name, column in self._columns.items()
        }

    def _follow_rows(self) -> None:
        """Most changes to nodes, such as to their status, move no row."""
        snapshot = self._snapshot
        nodes = list(filter(None, map(snapshot.node, self._held)))
        places = len(snapshot.nodes), [(node.name, node.row) for node in nodes]
        if places == self._places:
            return
        self._places, self._rows = places, np.array([node.row for node in nodes], np.intp)
        self._columns = {resource: np.full(len(snapshot.nodes), _PLENTY) for resource in self._resources}
        for node in nodes:
            if node.name in self._by_node:
                self._write(node)
            else:
                self._changed.add(node.name)

    def _write(self, node: NodeInfo) -> None:
        for resource, amount in self._by_node[node.name].items():
            self._columns[resource][node.row] = min(amount, _PLENTY)


def _give_back(left: dict[str, int], amounts: Amounts) -> None:
    for resource in left:
        left[resource] += amounts.get(resource, 0)


def _freed_along(pods: Iterable[Amounts], short: str, lack: int, resource: str) -> int:
    """The least of `resource` that any of these pods free in making up for a `lack` of `short`."""
    freed = 0
    users = [(amounts.get(resource, 0), amounts[short]) for amounts in pods if short in amounts]
    for along, amount in sorted(users, key=lambda user: user[0] / user[1]):
        freed += along * min(amount, lack) // amount
        lack -= amount
        if lack <= 0:
            break
    return freed
