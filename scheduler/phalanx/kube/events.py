"""Writes Events, in the last lane."""

import socket
import time
from functools import partial

from phalanx.framework import ApiError
from phalanx.framework.ports import EventType
from phalanx.kube.client import timestamp
from phalanx.kube.connection import Connection
from phalanx.kube.lanes import Lane, Lanes
from phalanx.kube.paths import path_of
from phalanx.model import AnyKind, Object, Pod, resource_kind

EVENTS = resource_kind("events.k8s.io/v1", "Event", "events", dict)

_MAX_NOTE_BYTES = 1024
_MAX_NAME_STEM = 230
_STALE_AFTER_NS = 3600 * 10**9


class Events:
    def __init__(self, connection: Connection, lanes: Lanes) -> None:
        self._request, self._lanes = connection.request, lanes
        self._host = socket.gethostname()

    def record(
        self,
        kind: AnyKind,
        about: Object,
        type: EventType,
        reason: str,
        note: str,
        action: str = "Scheduling",
    ) -> None:
        """Of several about one object with one reason, only the last that is still waiting is written."""
        # A victim's own scheduler did not evict it.
        source = about.spec.scheduler_name if isinstance(about, Pod) and action != "Preempting" else "phalanx"
        subject = kind, about.namespace, about.name, about.uid
        write = partial(
            self._write, *subject, source[:63].rstrip(".-"), type, reason, note, action, time.time_ns()
        )
        self._lanes.later(Lane.EVENT, (about.uid, reason), write)

    async def _write(
        self,
        kind: AnyKind,
        namespace: str,
        name: str,
        uid: str,
        source: str,
        type: EventType,
        reason: str,
        note: str,
        action: str,
        at_ns: int,
    ) -> None:
        event = {
            "apiVersion": EVENTS.api_version,
            "kind": EVENTS.name,
            "metadata": {"name": f"{name[:_MAX_NAME_STEM].rstrip('.-')}.{at_ns:x}"},
            "eventTime": timestamp(at_ns / 1e9, "microseconds"),
            "reportingController": source,
            "reportingInstance": f"{source}-{self._host}"[:128],
            "regarding": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": type,
            "reason": reason,
            "action": action,
            "note": note.encode()[:_MAX_NOTE_BYTES].decode(errors="ignore"),
        }
        try:
            await self._request("POST", path_of(EVENTS, namespace or "default"), event)
        except ApiError as error:
            # A conflict is our own earlier try, whose reply was lost.
            is_moot = error.status == 409 or "being terminated" in str(error)
            if not is_moot and time.time_ns() - at_ns < _STALE_AFTER_NS:
                raise
