"""Some volumes cannot be shared: a ReadWriteOncePod claim at all, and a writable disk within a node."""

from functools import cached_property

from phalanx.framework import (
    SKIP,
    Change,
    Code,
    CycleState,
    Depends,
    FilterPlugin,
    Mask,
    NodeColumn,
    NodeInfo,
    Nodes,
    PreFilterPlugin,
    Status,
)
from phalanx.model import Disk, Pod, PodSpec, Volume
from phalanx.model.storage import Claim
from phalanx_plugins.volumes.mounts import Mounts, not_found

_DISK_TAKEN = "node(s) had no available disk"
_CLAIM_TAKEN = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


class VolumeRestrictions(PreFilterPlugin, FilterPlugin):
    """A claim's users are noted at PreFilter, so that evictions on one node change no other's answer."""

    depends_on = Depends.NODE_AND_PODS
    wakes_on = frozenset({Change.POD_REMOVED})

    def setup(self) -> None:
        self._mounts = Mounts.shared_by(self.handle)

    def concerns(self, spec: PodSpec) -> bool:
        return bool(spec.volumes)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if blocked := self._mounts.unreadable():
            return blocked
        for mount in self._mounts.of(pod):
            if mount.claim is None and not mount.is_ephemeral:
                missing = not_found("persistentvolumeclaim", mount.claim_name)
                return Status(Code.UNRESOLVABLE, missing, wakes=frozenset())
        if self._is_behind_a_nominee(pod):
            return Status.unresolvable(_CLAIM_TAKEN)
        used_on = state[self.name] = self._nodes_using_its_claims(pod)
        return None if used_on or _disks(pod) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        disks = _disks(pod)

        def has_a_disk(node: NodeInfo) -> bool:
            mounted = (volume for other in node.pods.values() for volume in other.spec.volumes)
            return any(_clash(theirs, ours) for theirs in mounted for ours in disks)

        disk_taken = nodes.full(False)
        if disks:
            has_any = self._disk_counts.of(nodes) > 0
            disk_taken[has_any] = nodes[has_any].each(has_a_disk)
        claim_taken = nodes.named(self._nodes_using_its_claims(pod))
        for name in state.get(self.name, ()):
            claim_taken |= ~nodes.named([name])
        return {_DISK_TAKEN: disk_taken, _CLAIM_TAKEN: claim_taken & ~disk_taken}

    @cached_property
    def _disk_counts(self) -> NodeColumn:
        def count(node: NodeInfo) -> int:
            return sum(len(_disks(pod)) for pod in node.pods.values() if pod.spec.volumes)

        return NodeColumn(self.handle.snapshot, Depends.NODE_AND_PODS, count)

    def _exclusive_claims(self, pod: Pod) -> list[Claim]:
        claims = (mount.claim for mount in self._mounts.of(pod))
        return [claim for claim in claims if claim and "ReadWriteOncePod" in claim.terms.access_modes]

    def _nodes_using_its_claims(self, pod: Pod) -> set[str]:
        return {
            other.node_name
            for claim in self._exclusive_claims(pod)
            for other in self.handle.snapshot.claim_users(claim.namespace, claim.name)
        }

    def _is_behind_a_nominee(self, pod: Pod) -> bool:
        """Or a victim's replacement would take the claim on another node, and be evicted in its turn."""
        nominator = self.handle.nominator
        return bool(nominator.by_node) and any(
            nominator.node_of(other) and nominator.keeps_out(other, pod)
            for claim in self._exclusive_claims(pod)
            for other in self._mounts.waiting_for(claim.key)
        )


def _disks(pod: Pod) -> list[Volume]:
    return [
        each
        for each in pod.spec.volumes
        if each.aws_elastic_block_store or each.gce_persistent_disk or each.iscsi or each.rbd
    ]


def _clash(one: Volume, other: Volume) -> bool:
    if (a := one.aws_elastic_block_store) and (b := other.aws_elastic_block_store):
        return a.volume_id == b.volume_id
    if (a := one.gce_persistent_disk) and (b := other.gce_persistent_disk):
        return a.pd_name == b.pd_name and _is_written(a, b)
    if (a := one.iscsi) and (b := other.iscsi):
        return a.iqn == b.iqn and _is_written(a, b)
    if (a := one.rbd) and (b := other.rbd):
        is_same = (a.pool, a.image) == (b.pool, b.image) and not set(a.monitors).isdisjoint(b.monitors)
        return is_same and _is_written(a, b)
    return False


def _is_written(a: Disk, b: Disk) -> bool:
    return not (a.read_only and b.read_only)
