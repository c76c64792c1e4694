"""A gang's waiting members, in the order in which they are placed."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from phalanx.framework.shapes import Shape, shapes_of
from phalanx.framework.shared import Shared
from phalanx.model import CPU, MEMORY, Pod, is_extended


class Members:
    """Like pods together: tied ones first, then the largest. If some may be left out, rare roles lead."""

    def __init__(
        self, shared: Shared, pods: Collection[Pod], needed: int, avoid: Mapping[str, frozenset[str]] = {}
    ) -> None:
        self.needed = needed
        self.avoid = avoid
        """By UID, the nodes that a member takes only if no other will do."""
        handle = shared.frameworks[next(iter(pods)).spec.scheduler_name].handle
        self.shape_of = shapes_of(handle, list(pods))
        self._has_spare = len(pods) > needed
        by_shape: defaultdict[Shape, list[Pod]] = defaultdict(list)
        for pod in pods:
            by_shape[self.shape_of[pod.uid]].append(pod)
        self.shapes = list(by_shape.values())
        if len(self.shapes) > 1:
            self.shapes.sort(key=self._precedence)
        self.pods = [pod for shape in self.shapes for pod in shape]
        self.has_leaders = any(shape.leads for shape in by_shape)
        if avoid and self._has_spare:
            # A member whose bind was refused must not take the room of one that could make up the quorum.
            for members in (self.pods, *self.shapes):
                members.sort(key=lambda pod: pod.uid in avoid)

    def _precedence(self, alike: list[Pod]) -> tuple[int, ...]:
        first = alike[0]
        amounts = first.spec.requests.amounts
        devices = sum(amount for resource, amount in amounts.items() if is_extended(resource))
        size = -devices, -amounts.get(CPU, 0), -amounts.get(MEMORY, 0)
        rarity = len(alike) if self._has_spare else 0
        return -first.priority, not self.shape_of[first.uid].is_tied, rarity, *size
