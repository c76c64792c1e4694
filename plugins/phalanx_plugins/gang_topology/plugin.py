"""Reads a PodGroup's topology rules."""

from weakref import WeakKeyDictionary

from phalanx.framework import Gang, Layout, LayoutPlugin, Status
from phalanx.model import GROUP_KINDS, TOPOLOGY_PREFERRED, TOPOLOGY_REQUIRED, PodGroup, is_label_key
from phalanx_plugins.gang_topology.layout import Topology

_MAX_LEVELS = 8


class GangTopology(LayoutPlugin):
    def setup(self) -> None:
        self._warned: WeakKeyDictionary[Gang, tuple[str, list[str]]] = WeakKeyDictionary()

    def layout(self, gang: Gang) -> Layout | Status | None:
        group = gang.group
        if group is None or not (group.required_topology or TOPOLOGY_PREFERRED in group.annotations):
            return None
        required = [label.strip() for label in group.required_topology]
        preferred, flaws = _preferred(group)
        broken = [
            f"{_source(group, label)} must be the name of one node label, not {label!r:.100}"
            for label in group.required_topology
            if not is_label_key(label.strip())
        ]
        self._warn(gang, group, broken + flaws)
        if broken:
            return Status.blocked("InvalidPodGroup", f"{gang.ref} is invalid: {broken[0]}")
        return Topology(self.handle, gang, required, preferred) if required or preferred else None

    def _warn(self, gang: Gang, group: PodGroup, flaws: list[str]) -> None:
        if self._warned.get(gang) != (group.uid, flaws):
            self._warned[gang] = group.uid, flaws
            for flaw in flaws:
                self.handle.events.record(
                    GROUP_KINDS[group.api_version], group, "Warning", "InvalidAnnotation", flaw, "Validating"
                )


def _preferred(group: PodGroup) -> tuple[list[str], list[str]]:
    """The labels, or what is wrong with them."""
    value = group.annotations.get(TOPOLOGY_PREFERRED)
    labels = [] if value is None else [label.strip() for label in value.split(",", _MAX_LEVELS - 1)]
    if all(map(is_label_key, labels)):
        return labels, []
    wanted = f"up to {_MAX_LEVELS} names of node labels with commas between"
    return [], [f"{TOPOLOGY_PREFERRED} is ignored: it must be {wanted}, not {value!r:.100}"]


def _source(group: PodGroup, label: str) -> str:
    is_annotated = group.annotations.get(TOPOLOGY_REQUIRED) == label
    return TOPOLOGY_REQUIRED if is_annotated else "the key of schedulingConstraints.topology"
