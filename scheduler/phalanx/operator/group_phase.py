"""What a PodGroup's status should say."""

from datetime import UTC, datetime

from phalanx.framework import Gang, Stage
from phalanx.model import Dialect, GroupStatus, PodGroup, start_record

_MAX_OWNERS_NAMED = 8
_VOLCANO_PHASES = {
    "Pending": "Inqueue",
    "Scheduling": "Inqueue",
    "Finished": "Completed",
    "Failed": "Unknown",
}


def phase_of(gang: Gang, group: PodGroup) -> str:
    counts, minimum, started = gang.counts, group.min_member, gang.started
    unbound, failed = counts[Stage.UNBOUND], counts[Stage.FAILED]
    if not gang.live and not unbound and gang.succeeded >= minimum:
        return "Finished"
    if gang.live and started - counts[Stage.BOUND] >= minimum:
        return "Running"
    if started + unbound >= minimum:
        return "Scheduling"
    if failed and not unbound and started + failed >= minimum:
        return "Failed"
    # Cleaning up the pods of a job that failed does not undo the failure.
    return "Failed" if group.status.phase == "Failed" and not unbound and not gang.live else "Pending"


def status_of(gang: Gang, group: PodGroup, now: float) -> GroupStatus:
    phase, counts, shown = phase_of(gang, group), gang.counts, group.status
    failed = max(counts[Stage.FAILED], shown.failed if phase == shown.phase == "Failed" else 0)
    if group.ref.dialect is Dialect.VOLCANO:
        return GroupStatus(_VOLCANO_PHASES.get(phase, phase), counts[Stage.RUNNING], gang.succeeded, failed)
    owners = {f"{pod.namespace}/{pod.controller.name}" for pod in gang.members.values() if pod.controller}
    occupied_by = ",".join(sorted(owners)[:_MAX_OWNERS_NAMED]) if gang.members else shown.occupied_by
    return GroupStatus(
        phase, counts[Stage.RUNNING], gang.succeeded, failed, occupied_by, _start_time(gang, group, now)
    )


def _start_time(gang: Gang, group: PodGroup, now: float) -> datetime | None:
    """When the latest start had its quorum bound."""
    shown = group.status.schedule_start_time
    if gang.started < group.min_member:
        return shown
    records = (start_record(pod, group.uid) for pod in gang.at(Stage.BOUND, Stage.RUNNING))
    planned = next((int(record.time) for record in records if record), 0)
    if shown is not None and shown.timestamp() >= planned:
        return shown
    return datetime.fromtimestamp(max(int(now), planned), UTC)
