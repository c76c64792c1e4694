"""Starts the pods of a PodGroup together or not at all."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, json

from phalanx.framework import (
    ApiError,
    Args,
    Change,
    Code,
    CycleState,
    Gang,
    GangPlugin,
    Ints,
    PreBindPlugin,
    PreFilterPlugin,
    Stage,
    Status,
)
from phalanx.model import GROUP_KINDS, PODS, Amounts, Pod, PodGroup, start_record
from phalanx_plugins.coscheduling.holds import Held, Hold, Holds
from phalanx_plugins.preemption.ability import can_preempt

_IS_CORDONED = attrgetter("unschedulable")
_LOWEST_PRIORITY = -(2**31)


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=1)] = 60
    """For groups that set no `scheduleTimeoutSeconds`."""


class Coscheduling(GangPlugin, PreFilterPlugin, PreBindPlugin):
    args: CoschedulingArgs
    # For `minResources`. A gang is tried again anyway when its members or its group change.
    wakes_on = frozenset(
        {
            Change.NODE_ADDED,
            Change.NODE_ALLOCATABLE,
            Change.NODE_TAINTS,
            Change.POD_REMOVED,
            Change.POD_RESIZED,
            Change.GROUP_RESOURCES,
        }
    )

    def setup(self) -> None:
        self._holds = Holds(self.handle.snapshot, self.timeout)

    def start(self) -> None:
        """Rebuilds the holds of gangs that an earlier process started."""
        for pod in self.handle.informer(PODS):
            gang = self.handle.gang_of(pod) if pod.node_name else None
            if gang and gang.group and (record := start_record(pod, gang.group.uid)):
                self._hold(gang, gang.group, pod, record.time)

    def quorum(self, gang: Gang, queued: int) -> int | Status:
        group = gang.group
        if group is None:
            return Status.blocked("PodGroupNotFound", f"{gang.ref} does not exist{self._why_unlisted(gang)}")
        if group.defect:
            return Status.blocked("InvalidPodGroup", f"{gang.ref} is invalid: {group.defect}")
        started = gang.started
        needed = max(group.min_member - started, 0)
        if queued >= needed:
            return needed
        existing = started + gang.counts[Stage.UNBOUND]
        message = f"{gang.ref} is waiting for members: {existing} of {group.min_member} members exist"
        if held := gang.counts[Stage.UNBOUND] - queued:
            message += f", but {held} cannot be queued (gated, or for another scheduler)"
        return Status.blocked("PodGroupIncomplete", message)

    def admit(self, gang: Gang, placed: Sequence[Pod]) -> Status | None:
        if gang.started or not (gang.group and gang.group.min_resources):
            return None
        holds = self._holds_against(placed[0])
        lacking = self._lacking(placed[0], self._holds.unclaimed(gang), holds)
        if not lacking:
            return None
        message = f"{gang.ref} waits for its minResources: the cluster lacks {', '.join(lacking)}"
        return Status(Code.UNRESOLVABLE, message, timeout=self._until_one_lapses(holds))

    def held(self) -> Amounts:
        return self._holds.against(None, _LOWEST_PRIORITY, self.handle.now).amounts

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not self._holds.by_group:
            return None
        holds = self._holds_against(pod)
        wanted = {name: amount for name, amount in pod.spec.requests.amounts.items() if name in holds.amounts}
        lacking = self._lacking(pod, wanted, holds) if wanted else []
        if not lacking:
            return None
        message = f"the free {', '.join(lacking)} is held for the minResources of a PodGroup that is starting"
        return Status(Code.UNRESOLVABLE, message, timeout=self._until_one_lapses(holds))

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        gang = self.handle.gang_of(pod)
        if gang is None or gang.group is None:
            return None
        earlier = self.handle.waiting_pods.in_group(gang.ref)
        started = gang.started
        missing = gang.group.min_member - started - len(earlier) - 1
        if missing > 0:
            return Status.wait(self.timeout(gang.group))
        if missing == 0:
            for member in earlier:
                member.allow(self.name)
            if not started:
                self._hold(gang, gang.group, pod, self.handle.now)
            if gang.reused:
                state[self.name] = gang.group
        return None

    def needs_pre_bind(self, state: CycleState, pod: Pod) -> bool:
        return self.name in state

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Watches are independent: these may be the pods of a new group whose events are still on the way."""
        planned_for: PodGroup = state[self.name]
        kind = GROUP_KINDS[planned_for.api_version]
        try:
            current = kind.decode(
                json.encode(await self.handle.client.get(kind, planned_for.name, pod.namespace))
            )
        except ApiError as error:
            return Status.error(f"{planned_for.ref} could not be read: {error}")
        if (current.uid, current.min_member) == (planned_for.uid, planned_for.min_member):
            return None
        return Status.blocked("PodGroupChanged", f"{planned_for.ref} changed while its members were placed")

    def _why_unlisted(self, gang: Gang) -> str:
        kinds = (kind for version, kind in GROUP_KINDS.items() if version.startswith(gang.ref.dialect.value))
        absences = [self.handle.informer(kind).absence for kind in kinds]
        return f": {absences[0]}" if all(absences) else ""

    def _hold(self, gang: Gang, group: PodGroup, pod: Pod, since: float) -> None:
        if group.min_resources:
            self._holds.add(Hold(gang, group.uid, pod.priority, can_preempt(self.handle, pod), since))

    def _holds_against(self, pod: Pod) -> Held:
        return self._holds.against(pod.group, pod.priority, self.handle.now)

    def _until_one_lapses(self, holds: Held) -> float:
        return holds.expiry - self.handle.now if holds.expiry < math.inf else 0.0

    def _lacking(self, pod: Pod, wanted: Amounts, holds: Held) -> list[str]:
        snapshot = self.handle.snapshot
        nodes = snapshot.nodes.without(snapshot.nodes.where(_IS_CORDONED, bool))
        # What lower priorities use counts as room, provided that whoever comes last can take it.
        takes_lower = can_preempt(self.handle, pod) and holds.can_preempt
        promised = self._promised(pod, holds)
        lent = self.handle.shares.reclaimable(pod.namespace, wanted) if can_preempt(self.handle, pod) else {}
        lacking = []
        for resource, amount in wanted.items():
            free = snapshot.nodes.free(resource)
            if takes_lower:
                free = free + snapshot.requested_below(pod.priority, resource)
            for row, nominee in promised:
                free[row] = max(free.item(row) - nominee.held.amounts.get(resource, 0), 0)
            room = _total(free[nodes.rows].clip(0)) + lent.get(resource, 0)
            if room - holds.amounts.get(resource, 0) < amount:
                lacking.append(resource)
        return sorted(lacking)

    def _promised(self, pod: Pod, holds: Held) -> list[tuple[int, Pod]]:
        """The nominated pods that this one must leave room for and no hold covers, with their nodes' rows."""
        return [
            (node.row, nominee)
            for name, nominees in self.handle.nominator.by_node.items()
            if (node := self.handle.snapshot.node(name))
            for nominee in nominees.values()
            if self.handle.nominator.keeps_out(nominee, pod)
            and not (nominee.group and (nominee.group == pod.group or nominee.group in holds.groups))
        ]

    def timeout(self, group: PodGroup) -> float:
        return group.timeout or self.args.permit_waiting_time_seconds


def _total(amounts: Ints) -> int:
    """Adds the two halves of each number apart, since the sum may not fit in 64 bits."""
    return (int((amounts >> 32).sum()) << 32) + int((amounts & 0xFFFFFFFF).sum())
