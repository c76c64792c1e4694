"""The units that wait for a change, found by that change."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from phalanx.cluster.changes import Wake
from phalanx.cluster.selector_index import discard_nested
from phalanx.engine.units import Entry, Unit
from phalanx.framework.nominator import Nominator
from phalanx.framework.plugin import Wakes


@dataclass(slots=True, eq=False)
class Bay:
    """The lone pods of one namespace and spec that wait for the same changes, or one other unit."""

    wakes: Wakes
    likeness: Hashable
    entries: list[Entry] = field(default_factory=list)
    """In order of rank."""
    stirred_at: int = 0
    """Those with an earlier ticket were here when room was last freed."""


class Parked:
    def __init__(self, nominator: Nominator) -> None:
        self._nominator = nominator
        self.spots: dict[Unit, tuple[Bay, Entry]] = {}
        self._bays: dict[Wakes, dict[Hashable, Bay]] = {}
        self._naming: dict[Wake, dict[Wakes, None]] = {}
        self.awaited = self._naming.keys()

    def add(self, unit: Unit, wakes: Wakes) -> None:
        if wakes not in self._bays:
            self._bays[wakes] = {}
            for change in wakes:
                self._naming.setdefault(change, {})[wakes] = None
        pod, unit.seniority = unit.leader, unit.seniority or unit.ticket
        is_unique = pod.group or unit.is_gated or unit.victims or self._nominator.node_of(pod)
        likeness = unit if is_unique else (pod.namespace, pod.spec)
        bays, entry = self._bays[wakes], (unit.rank, unit.seniority, unit.ticket, unit)
        bay = bays.get(likeness) or bays.setdefault(likeness, Bay(wakes, likeness))
        insort(bay.entries, entry)
        self.spots[unit] = bay, entry

    def remove(self, unit: Unit) -> None:
        bay, entry = self.spots.pop(unit)
        del bay.entries[bisect_left(bay.entries, entry)]
        if not bay.entries:
            discard_nested(self._bays, bay.wakes, bay.likeness)
            for change in bay.wakes if bay.wakes not in self._bays else ():
                discard_nested(self._naming, change, bay.wakes)

    def helped_by(self, changes: Iterable[Wake]) -> list[Bay]:
        helped = {wakes: None for change in changes for wakes in self._naming.get(change, ())}
        return [bay for wakes in helped for bay in self._bays[wakes].values()]

    def behind(self, unit: Unit) -> Unit | None:
        """The next in its bay that was there when room was last freed."""
        bay, entry = self.spots[unit]
        for index in range(bisect_right(bay.entries, entry), len(bay.entries)):
            _, _, ticket, follower = bay.entries[index]
            if ticket < bay.stirred_at:
                return follower
        return None
