"""How many more volumes each CSI driver can attach to each node."""

from collections import Counter
from collections.abc import Iterable

from phalanx.framework import (
    Depends,
    Handle,
    Ints,
    NodeColumn,
    NodeInfo,
    Nodes,
    Signal,
    Snapshot,
    Status,
    discard_nested,
)
from phalanx.model import MIGRATED_PROVISIONERS, NODES, Node, Pod, Resource
from phalanx.model.storage import (
    CSI_NODES,
    VOLUME_ATTACHMENTS,
    Claim,
    CsiNode,
    PersistentVolume,
    VolumeAttachment,
)
from phalanx_plugins.volumes.mounts import Mount, Mounts, unreadable

DETACHED = Signal("VolumeAttachmentDelete")
_UNLIMITED = 2**31

_Attachment = Resource[VolumeAttachment]


class DriverUse:
    """One driver's disks, on the nodes where it has a limit. Only a node that is touched is counted again."""

    def __init__(self, attachments: "Attachments", snapshot: Snapshot, driver: str) -> None:
        self._attachments, self._driver = attachments, driver
        self._mounted: dict[str, tuple[str, ...]] = {}
        self._nodes_by_disk: dict[str, dict[str, None]] = {}
        self.column = NodeColumn(snapshot, Depends.NODE, self._count_room)

    def room(self, nodes: Nodes) -> Ints:
        return self.column.of(nodes)

    def nodes_mounting(self, disk: str) -> Iterable[str]:
        """As of the last call of `room`."""
        return self._nodes_by_disk.get(disk, ())

    def forget(self, node_name: str) -> None:
        for disk in self._mounted.pop(node_name, ()):
            discard_nested(self._nodes_by_disk, disk, node_name)

    def _count_room(self, node: NodeInfo) -> int:
        attachments, driver = self._attachments, self._driver
        self.forget(node.name)
        limit = attachments.limit(node.name, driver)
        if limit is None:
            return _UNLIMITED
        mounted: set[str] = set()
        for pod in node.pods.values():
            if pod.spec.volumes:
                mounted.update(attachments.disks(pod, attachments.mounts.look_up(pod)).get(driver, ()))
        if mounted:
            self._mounted[node.name] = tuple(mounted)
        for disk in mounted:
            self._nodes_by_disk.setdefault(disk, {})[node.name] = None
        return limit - len(mounted.union(attachments.attached(node.name, driver)))


class Attachments:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._snapshot = handle, handle.snapshot
        self.mounts = mounts = Mounts.shared_by(handle)
        self.limited: Counter[str] = Counter()
        """On how many nodes each driver has a limit."""
        self._csi_nodes, self._attachments = handle.informer(CSI_NODES), handle.informer(VOLUME_ATTACHMENTS)
        self._use: dict[str, DriverUse] = {}
        self._by_node: dict[str, dict[str, VolumeAttachment]] = {}
        self._nodes_by_volume: dict[str, dict[str, str]] = {}
        self._csi_nodes.on_change(self._limits_changed)
        mounts.claims.on_change(self._claim_changed)
        mounts.volumes.on_change(self._volume_changed)
        mounts.classes.on_change(lambda old, new: self._use.clear())
        self._attachments.on_change(self._attachment_changed)
        handle.informer(NODES).on_change(self._node_changed)
        self._snapshot.on_sweep(self._catch_up)

    def unreadable(self) -> Status | None:
        return self.mounts.unreadable() or unreadable(self._csi_nodes, self._attachments)

    def use(self, driver: str) -> DriverUse:
        if driver not in self._use:
            if self._pod_moved not in self._snapshot.watchers:
                self._snapshot.watchers.append(self._pod_moved)
            self._use[driver] = DriverUse(self, self._snapshot, driver)
        return self._use[driver]

    def limit(self, node_name: str, driver: str) -> int | None:
        csi_node = self._csi_nodes.get(node_name)
        return csi_node.body.limits().get(driver) if csi_node else None

    def disks(self, pod: Pod, mounts: Iterable[Mount]) -> dict[str, set[str]]:
        """What the pod needs attached, by each driver that has a limit somewhere."""
        disks = [source.migrated() for source in pod.spec.volumes if not source.persistent_volume_claim]
        for _, _, claim, volume in mounts:
            if volume:
                disks.append(volume.disk)
            elif claim and (storage_class := self.mounts.class_of(claim)):
                provisioner = storage_class.provisioner
                disks.append((MIGRATED_PROVISIONERS.get(provisioner, provisioner), f"for claim {claim.key}"))
        by_driver: dict[str, set[str]] = {}
        for driver, name in filter(None, disks):
            if driver in self.limited:
                by_driver.setdefault(driver, set()).add(name)
        return by_driver

    def attached(self, node_name: str, driver: str) -> list[str]:
        """The disks that have a VolumeAttachment, which can outlast their pods."""
        specs = (each.spec for each in self._by_node.get(node_name, {}).values())
        names = (spec.source.persistent_volume_name for spec in specs if spec.attacher == driver)
        return [volume.disk[1] for volume in map(self.mounts.volumes.get, names) if volume and volume.disk]

    def _pod_moved(self, pod: Pod, sign: int) -> None:
        if pod.spec.volumes:
            self._touch((pod.node_name,))

    def _catch_up(self) -> None:
        """Lets go of the disks of pods that have left since a pod last asked."""
        for use in self._use.values():
            use.room(self._snapshot.nodes)

    def _touch(self, node_names: Iterable[str]) -> None:
        for name in node_names:
            for use in self._use.values():
                use.column.touch(name)

    def _touch_users(self, namespace: str, claim_name: str) -> None:
        self._touch(pod.node_name for pod in self._snapshot.claim_users(namespace, claim_name))

    def _limits_changed(self, old: Resource[CsiNode] | None, new: Resource[CsiNode] | None) -> None:
        self.limited.update(new.body.limits().keys() if new else ())
        self.limited -= Counter(old.body.limits().keys() if old else ())
        self._use = {driver: use for driver, use in self._use.items() if driver in self.limited}
        self._touch(each.name for each in (old, new) if each)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if claim := new or old:
            self._touch_users(claim.namespace, claim.name)

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        for volume in filter(None, (old, new)):
            self._touch(self._nodes_by_volume.get(volume.name, {}).values())
            if volume.claim:
                self._touch_users(volume.claim.namespace, volume.claim.name)

    def _attachment_changed(self, old: _Attachment | None, new: _Attachment | None) -> None:
        if old is not None:
            spec = old.body.spec
            discard_nested(self._by_node, spec.node_name, old.name)
            discard_nested(self._nodes_by_volume, spec.source.persistent_volume_name, old.name)
        if new is None:
            self._handle.announce(DETACHED)
        else:
            spec = new.body.spec
            self._by_node.setdefault(spec.node_name, {})[new.name] = new.body
            self._nodes_by_volume.setdefault(spec.source.persistent_volume_name, {})[new.name] = (
                spec.node_name
            )
        self._touch(each.body.spec.node_name for each in (old, new) if each)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is None:
            for use in self._use.values():
                use.forget(old.name)
