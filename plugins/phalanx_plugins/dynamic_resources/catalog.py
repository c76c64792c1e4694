"""The devices that drivers have published, by pool and by the nodes that can reach them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from phalanx.framework import Handle, NodeInfo
from phalanx.model import Resource
from phalanx.model.devices import RESOURCE_SLICES, DeviceId, ResourceSlice, SliceSpec
from phalanx_plugins.dynamic_resources.shelf import Shelf
from phalanx_plugins.node_terms import well_formed

_PoolId = tuple[str, str]


@dataclass
class _Pool:
    slices: dict[str, SliceSpec] = field(default_factory=dict)
    shelves: list[Shelf] = field(default_factory=list)
    homes: dict[str, str] = field(default_factory=dict)
    """The node of each device, or nothing for one that is reached over the network."""


class Catalog:
    def __init__(self, handle: Handle) -> None:
        self._snapshot = handle.snapshot
        self._pools: dict[_PoolId, _Pool] = {}
        self._stale: dict[_PoolId, None] = {}
        self._by_node: dict[str, list[Shelf]] = {}
        """Under the empty name are the shelves that belong to no one node."""
        self._reach = np.zeros((0, 0), np.bool_)
        self._reach_version = -1
        self.layout = 0
        """Grows when any shelf comes or goes."""
        self.remote_layout = self.remote_use = 0
        """These grow when the devices that belong to no one node change, and when they change hands."""
        handle.informer(RESOURCE_SLICES).on_change(self._slice_changed)

    def shelves(self, node: NodeInfo) -> list[Shelf]:
        """The node's own first."""
        local, remote = self._by_node.get(node.name, []), self._by_node.get("")
        if not remote:
            return local
        if self._reach_version != self._snapshot.nodes_version:
            nodes, self._reach_version = self._snapshot.nodes, self._snapshot.nodes_version
            selectors = (shelf.spec.node_selector for shelf in remote)
            masks = [nodes.matching(well_formed(each)) if each else nodes.full(True) for each in selectors]
            self._reach = np.column_stack(masks)
        return local + [remote[index] for index in np.flatnonzero(self._reach[node.row]).tolist()]

    def all_shelves(self) -> list[Shelf]:
        return [shelf for shelves in self._by_node.values() for shelf in shelves]

    def home(self, device: DeviceId) -> str | None:
        """Its node's name; empty if it belongs to no one node, and None if it is not published."""
        self.refresh()
        pool = self._pools.get(device[:2])
        return pool.homes.get(device[2]) if pool else None

    def touch(self, devices: Iterable[DeviceId]) -> None:
        """Has the nodes that can reach these devices judged again."""
        self._touch({home for home in map(self.home, devices) if home is not None})

    def refresh(self) -> None:
        """Call it before `shelves`. Putting it off spares a pool of many slices a rebuild for each."""
        while self._stale:
            self._restock(self._stale.popitem()[0])

    def _slice_changed(
        self, old: Resource[ResourceSlice] | None, new: Resource[ResourceSlice] | None
    ) -> None:
        for each in filter(None, (old, new)):
            spec = each.body.spec
            pool_id = spec.driver, spec.pool.name
            slices = self._pools.setdefault(pool_id, _Pool()).slices
            if each is new:
                slices[each.name] = spec
            else:
                del slices[each.name]
            self._stale[pool_id] = None
            if not slices and new is None:
                self.refresh()

    def _restock(self, pool_id: _PoolId) -> None:
        self.layout += 1
        pool = self._pools[pool_id]
        old, pool.shelves = set(pool.shelves), _shelves([spec for _, spec in sorted(pool.slices.items())])
        pool.homes = {each.name: _home(shelf) for shelf in pool.shelves for each in shelf.devices}
        homes = {_home(shelf): list[Shelf]() for shelf in (*old, *pool.shelves)}
        for shelf in pool.shelves:
            homes[_home(shelf)].append(shelf)
        for home, shelves in homes.items():
            shelves += (shelf for shelf in self._by_node.pop(home, ()) if shelf not in old)
            if shelves:
                self._by_node[home] = sorted(
                    shelves, key=lambda each: (each.spec.driver, each.spec.pool.name)
                )
        if "" in homes:
            self._reach_version = -1
            self.remote_layout += 1
        self._touch(homes)
        if not pool.slices:
            del self._pools[pool_id]

    def _touch(self, homes: Iterable[str]) -> None:
        for home in homes:
            if home:
                self._snapshot.touch(home)
            else:
                self.remote_use += 1


def _home(shelf: Shelf) -> str:
    return shelf.spec.node_name or ""


def _shelves(slices: list[SliceSpec]) -> list[Shelf]:
    """Only a pool's newest generation counts. A slice that names nodes device by device is left out."""
    newest = max((spec.pool.generation for spec in slices), default=0)
    slices = [spec for spec in slices if spec.pool.generation == newest]
    names = Counter(device.name for spec in slices for device in spec.devices or ())
    twin = next((name for name, count in names.items() if count > 1), "")
    return [
        Shelf(
            spec,
            len(slices) == spec.pool.resource_slice_count,
            twin and f"pool {spec.pool.name} is invalid: duplicate device name {twin}",
        )
        for spec in slices
        if spec.node_name or spec.node_selector or spec.all_nodes
    ]
