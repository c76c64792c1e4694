"""The volumes that no claim has, and the space in which more can be made."""

from collections import Counter

from phalanx.framework import Handle, Signal, Status
from phalanx.model import Resource, compile_selector, parse_milli
from phalanx.model.storage import (
    CSI_DRIVERS,
    STORAGE_CAPACITIES,
    VOLUMES,
    Claim,
    PersistentVolume,
    StorageCapacity,
    StorageClass,
)
from phalanx_plugins.volumes.mounts import unreadable
from phalanx_plugins.volumes.places import selected_by
from phalanx_plugins.volumes.pool import Offer, Pool

_Capacity = Resource[StorageCapacity]


def more_of(storage_class: str) -> Signal:
    return Signal("StorageAvailable", storage_class)


class Supply:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._volumes, self._capacities = handle.informer(VOLUMES), handle.informer(STORAGE_CAPACITIES)
        self._drivers = handle.informer(CSI_DRIVERS)
        self.free, self.space = Pool(handle.snapshot), Pool(handle.snapshot)
        self._taken: set[str] = set()
        self._spent: Counter[str] = Counter()
        self._earmarked: dict[str, tuple[str, ...]] = {}
        """The volumes that name a claim, by its key."""
        self._volumes.on_change(self._volume_changed)
        self._capacities.on_change(self._capacity_changed)

    def unreadable(self) -> Status | None:
        return unreadable(self._drivers, self._capacities)

    def earmarked_for(self, claim: Claim) -> PersistentVolume | None:
        for volume in map(self._volumes.get, self._earmarked.get(claim.key, ())):
            if volume and volume.claim and volume.claim.means(claim) and volume.could_hold(claim.terms):
                return volume
        return None

    def is_metered(self, storage_class: StorageClass) -> bool:
        """Whether its driver publishes how much space is left."""
        driver = self._drivers.get(storage_class.provisioner)
        return driver is not None and driver.body.spec.storage_capacity

    def take(self, volume_name: str) -> None:
        self._taken.add(volume_name)
        self._offer_volume(volume_name)

    def give_back(self, volume_name: str) -> None:
        self._taken.discard(volume_name)
        self._offer_volume(volume_name)

    def spend(self, capacity_key: str, size: int) -> None:
        """Counts a volume that is still to be made, which the driver's figure leaves out. Negative undoes."""
        self._spent[capacity_key] += size
        if not self._spent[capacity_key]:
            del self._spent[capacity_key]
        self._offer_space(capacity_key)

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old and old.claim:
            others = tuple(name for name in self._earmarked.pop(old.claim.key) if name != old.name)
            if others:
                self._earmarked[old.claim.key] = others
        if new and new.claim:
            self._earmarked[new.claim.key] = (*self._earmarked.get(new.claim.key, ()), new.name)
        if volume := new or old:
            self._offer_volume(volume.name)
            if volume.name in self.free.offers:
                self._handle.announce(more_of(volume.terms.storage_class))

    def _capacity_changed(self, old: _Capacity | None, new: _Capacity | None) -> None:
        if capacity := new or old:
            before = self.space.offers.get(capacity.key)
            self._offer_space(capacity.key)
            after = self.space.offers.get(capacity.key)
            if after and (before is None or after.size > before.size):
                self._handle.announce(more_of(after.storage_class))

    def _offer_volume(self, name: str) -> None:
        volume, offer = self._volumes.get(name), None
        if volume and volume.is_available and not (volume.claim or volume.terminating or name in self._taken):
            offer = Offer(volume.terms.storage_class, volume.terms.size, volume.affinity, volume.suits)
        self.free.put(name, offer)

    def _offer_space(self, key: str) -> None:
        found, offer = self._capacities.get(key), None
        if found and found.body.node_topology and (size := self._largest(key, found.body)) is not None:
            place = selected_by(compile_selector(found.body.node_topology))
            offer = Offer(found.body.storage_class_name, size, place)
        self.space.put(key, offer)

    def _largest(self, key: str, space: StorageCapacity) -> int | None:
        """The size of the largest volume that can still be made."""
        limits = [] if space.maximum_volume_size is None else [parse_milli(space.maximum_volume_size)]
        if space.capacity is not None and (key in self._spent or not limits):
            limits.append(parse_milli(space.capacity) - self._spent[key])
        return min(limits, default=None)
