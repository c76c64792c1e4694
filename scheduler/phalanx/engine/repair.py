"""Undoes a gang's start that was interrupted and cannot be completed."""

from phalanx.cluster.gangs import Gang, Stage
from phalanx.engine.controllers import obstacle_to_release
from phalanx.engine.evictions import Evictions
from phalanx.engine.host import Host, Inbox
from phalanx.engine.queue import Queue
from phalanx.engine.units import Unit
from phalanx.framework.ports import ApiError
from phalanx.framework.shared import Shared
from phalanx.model import GROUP_KINDS, PodGroup, StartRecord, start_record


def unfinished_start(gang: Gang) -> StartRecord | None:
    """The record of the gang's start, if it proves that the quorum was never bound.

    Counting bound members proves nothing, since some may have run and gone. But if more of the pods that
    existed at the start are still unbound than it could spare, too few of them can ever have been bound.
    """
    group = gang.group
    if group is None or gang.whole or gang.succeeded or not 0 < gang.live < group.min_member:
        return None
    records = filter(None, (start_record(pod, group.uid) for pod in gang.at(Stage.BOUND, Stage.RUNNING)))
    record = min(records, key=lambda each: each.time, default=None)
    if record is None:
        return None
    completed = group.status.schedule_start_time
    if completed is not None and completed.timestamp() >= int(record.time):
        return None
    never_bound = sum(pod.created <= record.newest for pod in gang.at(Stage.UNBOUND))
    return record if never_bound > record.spare else None


class Repair:
    def __init__(self, shared: Shared, host: Host, inbox: Inbox, queue: Queue, evictions: Evictions) -> None:
        self._shared, self._host, self._inbox, self._queue, self._evictions = (
            shared,
            host,
            inbox,
            queue,
            evictions,
        )

    def review(self, unit: Unit, gang: Gang, timeout: float, why: str) -> float:
        """For a gang that just failed to get its other members bound. Returns when to look again, or 0."""
        record = unfinished_start(gang)
        if record is None or unit.left_incomplete == record.time or unit.victims:
            return 0.0
        left = record.time + timeout - self._shared.now
        if left <= 0:
            self._queue.hold(unit)
            self._host.spawn(self._ask_controllers(unit, gang, record, why))
        return max(left, 0.0)

    async def _ask_controllers(self, unit: Unit, gang: Gang, record: StartRecord, why: str) -> None:
        bound = gang.at(Stage.BOUND, Stage.RUNNING)
        obstacle = None
        try:
            obstacle = await obstacle_to_release(self._shared.client, bound)
        except ApiError as error:
            self._shared.on_error(error)
        finally:
            self._inbox.post(self._decide, unit, gang, record, why, obstacle, {pod.uid for pod in bound})

    def _decide(
        self, unit: Unit, gang: Gang, record: StartRecord, why: str, obstacle: str | None, asked: set[str]
    ) -> None:
        bound, group = gang.at(Stage.BOUND, Stage.RUNNING), gang.group
        is_current = unfinished_start(gang) == record and asked == {pod.uid for pod in bound}
        if obstacle is not None and group is not None and is_current:
            state = f"only {len(bound)} of {group.min_member} members could be bound in time"
            if obstacle:
                unit.left_incomplete = record.time
                self._warn(group, "Incomplete", f"{state}; they keep their room because {obstacle}. {why}")
            else:
                self._warn(
                    group,
                    "Released",
                    f"{state}, so they were deleted for their controller to recreate. {why}",
                )
                message = f"{gang.ref}: {state}"
                for pod in bound:
                    self._evictions.evict(unit, pod, "GangIncomplete", message, ("Released", message))
        unit.must_back_off = True
        self._queue.release(unit, self._shared.now)

    def _warn(self, group: PodGroup, reason: str, note: str) -> None:
        self._shared.events.record(GROUP_KINDS[group.api_version], group, "Warning", reason, note)
