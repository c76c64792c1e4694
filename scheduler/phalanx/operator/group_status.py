"""Keeps the status and Events of the PodGroups whose pods name this scheduler."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import msgspec
import structlog

from phalanx.framework import ApiError, Gang, Status
from phalanx.framework.ports import EventType
from phalanx.framework.shared import Shared
from phalanx.kube.lanes import Lane, Lanes
from phalanx.model import GROUP_KINDS, Dialect, GroupRef, GroupStatus, PodGroup
from phalanx.operator.group_phase import status_of
from phalanx.operator.pod_status import settling_time

_COALESCE = 0.1
_REWORDED_AT_MOST_EVERY = 10.0
# Once may be a person. More often, and another controller is keeping this status.
_OVERWRITES_TOLERATED = 1
_VOLCANO_SCHEDULER = "volcano"

log = structlog.get_logger()


@dataclass
class _Kept:
    """What is remembered of one group, for as long as it has this UID."""

    uid: str
    is_whole: bool
    seen: GroupStatus
    written: set[GroupStatus] = field(default_factory=set)
    """What has been sent since the watch last showed a write of ours, and that write."""
    overwrites: int = 0
    is_due: bool = False
    refusal: Status | None = None
    announced: Status | None = None


class GroupStatusKeeper:
    def __init__(self, shared: Shared, lanes: Lanes) -> None:
        self._shared, self._lanes = shared, lanes
        self._loop = asyncio.get_running_loop()
        self._kept: dict[GroupRef, _Kept] = {}
        # Noted on a standby too, for groups whose pods go while nobody leads.
        self._had_our_pods: WeakKeyDictionary[Gang, str] = WeakKeyDictionary()
        shared.cache.on_gang_change.append(self._note_members)

    def start(self) -> None:
        self._shared.cache.on_gang_change.append(self._changed)
        for gang in self._shared.cache.gangs.values():
            self._changed(gang)

    def refused(self, gang: Gang, status: Status) -> None:
        kept = self._kept.get(gang.ref)
        if kept is None:
            return
        earlier, kept.refusal = kept.refusal or kept.announced, status
        is_rewording = earlier is not None and earlier.reason == status.reason
        if not is_rewording or earlier is kept.announced:
            wait = _REWORDED_AT_MOST_EVERY if is_rewording else settling_time(status, len(gang.members))
            self._loop.call_later(wait, self._announce, gang, kept)

    def give_first_status(self, ref: GroupRef) -> None:
        """For a new group that no pod has joined, and that nobody else has given a phase."""

        async def write() -> None:
            gang = self._shared.cache.gangs.get(ref)
            if gang and gang.group and not gang.members and not gang.group.status.phase:
                await self._patch(gang.group, GroupStatus("Pending"))

        self._lanes.later(Lane.STATUS, (ref, "first"), write)

    def _note_members(self, gang: Gang) -> None:
        if gang.members and gang.group is not None:
            self._had_our_pods[gang] = gang.group.uid if self._is_ours(gang, gang.group) else ""

    def _changed(self, gang: Gang) -> None:
        group, kept = gang.group, self._kept.get(gang.ref)
        if group is None:
            self._kept.pop(gang.ref, None)
            return
        if kept is None:
            if not self._is_ours(gang, group):
                return
            kept = self._kept[gang.ref] = _Kept(group.uid, gang.whole, group.status)
        if group.status != kept.seen:
            kept.seen = group.status
            self._note_writer(group, kept)
        if gang.whole and not kept.is_whole:
            kept.refusal = kept.announced = None
            self._record(group, "Normal", "Scheduled", f"the quorum of {group.min_member} members is bound")
        kept.is_whole = gang.whole
        self._write_soon(gang, kept)

    def _is_ours(self, gang: Gang, group: PodGroup) -> bool:
        names = self._shared.frameworks
        if gang.members:
            return any(gang.schedulers[name] for name in names)
        if self._had_our_pods.get(gang) == group.uid:
            return True
        # Kubeflow's training-operator creates no pods until the group has left Pending.
        return (
            group.ref.dialect is Dialect.VOLCANO
            and _VOLCANO_SCHEDULER in names
            and group.status.phase in ("", "Pending")
        )

    def _note_writer(self, group: PodGroup, kept: _Kept) -> None:
        if group.status in kept.written:
            # Each write names the version that it replaces, so no other that was sent can land now.
            kept.written = {group.status}
        elif kept.written:
            kept.overwrites += 1
            if kept.overwrites == _OVERWRITES_TOLERATED + 1:
                log.warning("another controller keeps this status; leaving it to that", group=str(group.ref))

    def _write_soon(self, gang: Gang, kept: _Kept) -> None:
        # The native kind's status has no phase or counts.
        if not kept.is_due and gang.ref.dialect is not Dialect.NATIVE:
            kept.is_due = True
            self._loop.call_later(
                _COALESCE, self._lanes.later, Lane.STATUS, gang.ref, partial(self._write, gang, kept)
            )

    async def _write(self, gang: Gang, kept: _Kept) -> None:
        kept.is_due = False
        group = gang.group
        if group is None or group.uid != kept.uid or kept.overwrites > _OVERWRITES_TOLERATED:
            return
        if gang.members and not self._is_ours(gang, group):
            del self._kept[gang.ref]
            return
        wanted = status_of(gang, group, self._shared.now)
        if wanted != group.status:
            kept.written.add(wanted)
            await self._patch(group, wanted)

    async def _patch(self, group: PodGroup, status: GroupStatus) -> None:
        fields = {
            name: value for name, value in msgspec.to_builtins(status).items() if value not in ("", None)
        }
        if group.status.occupied_by and not status.occupied_by:
            fields["occupiedBy"] = None
        patch = {"metadata": {"resourceVersion": group.resource_version}, "status": fields}
        send = partial(
            self._shared.client.patch, GROUP_KINDS[group.api_version], group.name, group.namespace, patch
        )
        try:
            try:
                await send("status")
            except ApiError as error:
                # Volcano's CRD has a status subresource only in its later releases.
                if error.status != 404 or group.ref.dialect is not Dialect.VOLCANO:
                    raise
                await send()
        except ApiError as error:
            # The change that we missed is on its way, and will bring us back here.
            if error.status != 409:
                raise

    def _announce(self, gang: Gang, kept: _Kept) -> None:
        status, kept.refusal = kept.refusal, None
        if status is not None and gang.group is not None and status != kept.announced:
            kept.announced = status
            self._record(gang.group, "Warning", status.reason, status.message)

    def _record(self, group: PodGroup, type: EventType, reason: str, note: str) -> None:
        self._shared.events.record(GROUP_KINDS[group.api_version], group, type, reason, note)
