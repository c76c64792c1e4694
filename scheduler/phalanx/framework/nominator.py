"""Pending pods that have been promised a node."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.selector_index import discard_nested
from phalanx.cluster.table import count_down
from phalanx.model import Pod, PodSpec, sum_of


class Nominator:
    """Room on a nominated node is kept from pods of the same or lower priority."""

    def __init__(self) -> None:
        self.by_node: dict[str, dict[str, Pod]] = {}
        """The pods as they would be placed, with `node_name` set."""
        self.by_namespace: dict[str, Counter[PodSpec]] = {}
        self.version = 0
        """Grows when a nomination is made or given up, but not when `take` ends one."""
        self._node_of: dict[str, str] = {}
        self.on_release: Callable[[Pod], None] = lambda pod: None
        self.has_right_of_way: Callable[[Pod, Pod], bool] = lambda nominee, pod: False
        """Set by a plugin, to keep a nominee's room from a pod of higher priority too."""
        self.gives_way: Callable[[Pod, Pod], bool] = lambda nominee, pod: False
        """Set by a plugin, to open a nominee's room to a pod that would evict it once it was bound."""

    def keeps_out(self, nominee: Pod, pod: Pod) -> bool:
        """Whether the pod must leave room for the nominee."""
        if nominee.spec.priority >= pod.spec.priority:
            return nominee.uid != pod.uid and not self.gives_way(nominee, pod)
        return self.has_right_of_way(nominee, pod)

    def is_crowded_out(self, node: NodeInfo, pod: Pod) -> bool:
        """Whether the pod would take room on the node from a nominee of no lower priority that gives way."""
        others = (each for each in self.pods_on(node.name) if each.uid != pod.uid)
        promised = sum_of(each.spec.requests.amounts for each in others if each.priority >= pod.priority)
        return any(
            amount + promised[name] > node.free(name)
            for name, amount in pod.spec.requests.amounts.items()
            if name in promised
        )

    def node_of(self, pod: Pod) -> str:
        return self._node_of.get(pod.uid, "")

    def pods_on(self, node_name: str) -> list[Pod]:
        return list(self.by_node.get(node_name, {}).values())

    def add(self, pod: Pod, node_name: str) -> None:
        """Replaces any earlier nomination of the pod; an empty name just ends that."""
        if node_name != self.node_of(pod):
            self.delete(pod)
        if node_name:
            self.take(pod)
            self.version += 1
            self.by_namespace.setdefault(pod.namespace, Counter())[pod.spec] += 1
            self._node_of[pod.uid] = node_name
            self.by_node.setdefault(node_name, {})[pod.uid] = pod.on(node_name)

    def update(self, pod: Pod) -> None:
        """Keeps the nomination, for a newer version of the pod."""
        self.add(pod, self.node_of(pod))

    def delete(self, pod: Pod) -> None:
        if self.take(pod):
            self.version += 1
            self.on_release(pod)

    @contextmanager
    def set_aside(self, pods: Iterable[Pod]) -> Iterator[None]:
        """Within the block these pods have no nominations, so that a trial can seat them anywhere."""
        promised = [(pod, name) for pod in pods if (name := self.take(pod))]
        try:
            yield
        finally:
            for pod, name in promised:
                self.add(pod, name)

    def take(self, pod: Pod) -> str:
        """Ends the nomination of a pod that is being placed, which frees no room. Returns the node."""
        node_name = self._node_of.pop(pod.uid, "")
        if node_name:
            count_down(self.by_namespace[pod.namespace], self.by_node[node_name][pod.uid].spec)
            if not self.by_namespace[pod.namespace]:
                del self.by_namespace[pod.namespace]
            discard_nested(self.by_node, node_name, pod.uid)
        return node_name
