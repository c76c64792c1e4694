"""What users are told."""

from datetime import UTC, datetime

from phalanx.framework import EventType, Handle
from phalanx.model import GROUP_KINDS, PODS, RUNTIME_ANNOTATION, Pod, PodGroup, expected_runtime
from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.bounds import SOME_DAY
from phalanx_plugins.reservation.drain import Drain

# An estimate is repeated only if it has moved by a minute, and by this share of the time that was left.
_NOTABLE_SHARE = 0.1
_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def is_estimate(start: float) -> bool:
    return start < _LAST_DATE


def outlook(start: float) -> str:
    if not is_estimate(start):
        return "room is held for it; no start can be estimated, as running pods declare no run time"
    return f"room is held for it; estimated start {_written(start)}"


def tell_of_hold(holder: Applicant, drain: Drain) -> bool:
    """Returns whether there was anything new to tell."""
    now = holder.handle.now
    start = min(max(drain.delay.end, now), SOME_DAY)
    if holder.told is not None:
        before = max(holder.told, now)
        if abs(start - before) < max(60.0, _NOTABLE_SHARE * (min(start, before) - now)):
            return False
    holder.told = start
    note = f"{holder.gang.ref} is next in line: {outlook(start)} ({len(drain.plan.amounts)} node(s))"
    _record(holder.handle, holder.group, "Normal", "Reserved", note)
    return True


def tell_of_lapse(holder: Applicant) -> None:
    note = (
        f"the room held for {holder.gang.ref} did not bring its start nearer, so it is released; "
        f"the gang may hold room again from {_written(holder.ready_at)}"
    )
    _record(holder.handle, holder.group, "Warning", "ReservationLapsed", note)


def warn_of_bad_runtime(handle: Handle, old: Pod | PodGroup | None, new: Pod | PodGroup) -> None:
    if old is None or old.annotations.get(RUNTIME_ANNOTATION) != new.annotations.get(RUNTIME_ANNOTATION):
        try:
            expected_runtime(new.annotations)
        except ValueError as error:
            _record(handle, new, "Warning", "InvalidAnnotation", f"{error}; it is ignored")


def _record(handle: Handle, about: Pod | PodGroup, type: EventType, reason: str, note: str) -> None:
    kind = PODS if isinstance(about, Pod) else GROUP_KINDS[about.api_version]
    handle.events.record(kind, about, type, reason, note)


def _written(time: float) -> str:
    return f"{datetime.fromtimestamp(min(time, _LAST_DATE), UTC):%Y-%m-%dT%H:%M:%SZ}"
