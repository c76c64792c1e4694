"""The gangs whose search is between two turns."""

from collections.abc import Sequence
from operator import attrgetter

from phalanx.cluster.changes import Change, Wake
from phalanx.engine.units import Place, Unit
from phalanx.framework.sharing import BORROWED, Shares

# Other pods have the engine for this long after each turn.
_BETWEEN_TURNS = 0.025


class Paused:
    def __init__(self, shares: Shares) -> None:
        self._shares = shares
        self.units: dict[Unit, None] = {}
        self.next_turn_at = 0.0
        """Of any of them, or several would keep the engine between them."""

    def end_turn(self, unit: Unit, now: float) -> float:
        """Returns when to go on. It sits out a turn for each of the others, lest its rank starve them."""
        self.units[unit] = None
        self.next_turn_at = now + _BETWEEN_TURNS
        return now + _BETWEEN_TURNS * sum(each.progress is not None for each in self.units)

    def tell(self, changes: Sequence[Wake]) -> None:
        for unit in list(self.units):
            if unit.progress and unit.pods:
                unit.progress.missed.update(changes)
                # It is announced only while a parked unit waits for it.
                if Change.POD_PLACED in changes:
                    unit.progress.missed.add(BORROWED)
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
