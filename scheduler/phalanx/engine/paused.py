"""The gangs whose search is between two turns."""

from collections.abc import Sequence
from operator import attrgetter

from phalanx.cluster.changes import Wake
from phalanx.engine.units import Place, Unit
from phalanx.framework.sharing import Shares


class Paused:
    def __init__(self, shares: Shares) -> None:
        self._shares = shares
        self.units: dict[Unit, None] = {}

    def tell(self, changes: Sequence[Wake]) -> None:
        for unit in list(self.units):
            if unit.progress and unit.pods:
                unit.progress.missed.update(changes)
            else:
                del self.units[unit]

    def hurry_past(self, later: Unit) -> Unit | None:
        """One that must search on first: `later` might take its room, only to be evicted for it."""
        for unit in sorted(self.units, key=attrgetter("rank")):
            if unit.progress and unit.place is Place.BACKOFF and self._could_evict(unit, later):
                unit.progress.is_urgent = True
                return unit
        return None

    def _could_evict(self, unit: Unit, later: Unit) -> bool:
        pod, other, shares = unit.leader, later.leader, self._shares
        if pod.spec.preemption_policy == "Never":
            return False
        if other.namespace == pod.namespace or other.namespace not in shares.by_namespace:
            return other.priority < pod.priority
        is_stronger = other.priority < pod.priority or shares.covers(unit.pods.values())
        return is_stronger and not shares.covers(later.asking)
