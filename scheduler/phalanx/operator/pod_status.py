"""Tells a pending pod's owner why it waits: the `PodScheduled` condition, and an Event when that changes."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import msgspec

from phalanx.engine.engine import Engine
from phalanx.framework import ApiError, Code, Status
from phalanx.kube.client import timestamp
from phalanx.kube.connection import STRATEGIC_PATCH, Connection
from phalanx.kube.lanes import Lane, Lanes
from phalanx.kube.paths import path_of
from phalanx.model import PODS, Condition, Pod, Wire

_MAX_MESSAGE = 4096
# In a busy cluster the counts in a message change all the time.
_REWORDED_AT_MOST_EVERY = 2.0
_AFTER_CONFLICT = 0.2


class _Report(NamedTuple):
    pod: Pod
    condition: Condition
    nominated_node: str

    def is_shown_by(self, pod: Pod) -> bool:
        return (self.condition, self.nominated_node) == (pod.condition("PodScheduled"), pod.nominated_node)


class _Generation(Wire, frozen=True):
    generation: int | None = None


class _Versioned(Wire, frozen=True):
    metadata: _Generation


def _generation(pod: Pod) -> int | None:
    return msgspec.json.decode(pod.raw, type=_Versioned).metadata.generation


def settling_time(status: Status, members: int) -> float:
    """While a gang's pods are being created, each arrival would otherwise rewrite all the others."""
    return 0.25 + members / 100 if status.code is Code.BLOCKED else 0.0


class PodStatus:
    def __init__(self, engine: Engine, connection: Connection, lanes: Lanes) -> None:
        self._engine, self._request, self._lanes = engine, connection.request, lanes
        self._shared = engine.shared
        self._loop = asyncio.get_running_loop()
        self._wanted: dict[str, _Report] = {}
        self._being_written: set[str] = set()
        self._outdated: set[str] = set()
        """The pods that have been written to since the watch last showed them."""
        self._shared.cache.pods.on_change(lambda old, new: self._outdated.discard(old.uid) if old else None)

    def refused(self, pods: Collection[Pod], status: Status) -> None:
        condition = Condition("PodScheduled", "False", status.reason, status.message[:_MAX_MESSAGE])
        settling = settling_time(status, len(pods))
        for pod in pods:
            report, earlier = (
                _Report(pod, condition, self._shared.nominator.node_of(pod)),
                self._wanted.get(pod.uid),
            )
            if earlier is None and self._is_shown(report, pod):
                continue
            self._wanted[pod.uid] = report
            if earlier and (earlier.condition.reason, earlier.nominated_node) == (
                status.reason,
                report.nominated_node,
            ):
                continue
            shown = pod.condition("PodScheduled")
            is_rewording = shown and (shown.reason, pod.nominated_node) == (
                status.reason,
                report.nominated_node,
            )
            self._write_after(max(settling, _REWORDED_AT_MOST_EVERY if is_rewording else 0), pod.uid)

    def _is_shown(self, report: _Report, pod: Pod) -> bool:
        return pod.uid not in self._outdated and report.is_shown_by(pod)

    def _write_after(self, seconds: float, uid: str) -> None:
        if seconds:
            self._loop.call_later(seconds, self._write_after, 0, uid)
        else:
            self._lanes.later(Lane.STATUS, uid, partial(self._write, uid))

    async def _write(self, uid: str) -> None:
        # Of two writes at once, the later may arrive first, change nothing, and leave the other to land.
        if uid in self._being_written:
            self._write_after(_AFTER_CONFLICT, uid)
            return
        self._being_written.add(uid)
        try:
            await self._patch(uid)
        finally:
            self._being_written.remove(uid)

    async def _patch(self, uid: str) -> None:
        report = self._wanted.pop(uid, None)
        pod = self._shared.cache.latest(report.pod) if report else None
        if report is None or pod is None or self._is_shown(report, pod):
            return
        if not self._engine.intake.is_waiting(pod) or uid in self._engine.binder.in_flight:
            return
        shown, wanted = pod.condition("PodScheduled"), report.condition
        condition = {
            "type": wanted.type,
            "status": wanted.status,
            "reason": wanted.reason,
            "message": wanted.message,
            "observedGeneration": _generation(pod),
        }
        if shown is None:
            condition["lastTransitionTime"] = timestamp()
        patch = {
            # So that it cannot land on a pod that has been bound meanwhile.
            "metadata": {"resourceVersion": pod.resource_version},
            "status": {"conditions": [condition], "nominatedNodeName": report.nominated_node or None},
        }
        self._outdated.add(uid)
        try:
            await self._request(
                "PATCH", path_of(PODS, pod.namespace, pod.name, "status"), patch, content_type=STRATEGIC_PATCH
            )
        except ApiError as error:
            if error.transient or error.status == 409:
                self._wanted.setdefault(uid, report)
            if error.status != 409:
                raise
            self._write_after(_AFTER_CONFLICT, uid)
        else:
            if shown != wanted:
                self._shared.events.record(PODS, pod, "Warning", "FailedScheduling", wanted.message)
