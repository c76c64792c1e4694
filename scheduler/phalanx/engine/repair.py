"""Records a gang's start, and undoes one that was interrupted and cannot be completed."""

from phalanx.cluster.gangs import Gang, Stage
from phalanx.engine.controllers import obstacle_to_release
from phalanx.engine.evictions import Evictions
from phalanx.engine.host import Host, Inbox
from phalanx.engine.queue import Queue
from phalanx.engine.units import Unit
from phalanx.framework.ports import ApiError
from phalanx.framework.shared import Shared
from phalanx.model import GROUP_KINDS, PodGroup, StartRecord, start_record


def start_annotations(gang: Gang, size: int, needed: int, now: float) -> dict[str, str]:
    """For the Bindings of `size` members. Those that continue a start repeat its record."""
    if gang.group is None or gang.started:
        record = unfinished_start(gang)
    else:
        unbound = gang.at(Stage.UNBOUND)
        newest = max(pod.created for pod in unbound)
        record = StartRecord(gang.group.uid, round(now, 3), size, len(unbound) - needed, newest)
    return record.annotations() if record else {}


def unfinished_start(gang: Gang) -> StartRecord | None:
    """The record of the gang's start, if it proves that the quorum was never bound.

    Counting bound members proves nothing, since some may have run and gone. But if more of the pods that
    existed at the start are still unbound than it could spare, too few of them can ever have been bound.
    """
    group = gang.group
    if group is None or gang.whole or gang.succeeded or not gang.is_incomplete:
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
        self._shared, self._host, self._inbox = shared, host, inbox
        self._queue, self._evictions = queue, evictions

    def review(self, unit: Unit, gang: Gang, timeout: float, why: str) -> float:
        """For a gang that just failed to get its other members bound. Returns when to look again, or 0."""
        group = gang.group
        if group is None or not gang.is_incomplete:
            return 0.0
        record = unfinished_start(gang)
        since = record.time if record else unit.queued_at
        # Room that is being made for it brings it back here, whether the victims go or not.
        if unit.left_incomplete == since or any(map(self._shared.nominator.node_of, unit.pods.values())):
            return 0.0
        if (left := since + timeout - self._shared.now) > 0:
            return left
        if record is None:
            self._leave(unit, gang, group, since, "the gang may have run", why)
        else:
            self._queue.hold(unit)
            self._host.spawn(self._ask_controllers(unit, gang, record, why))
        return 0.0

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
            if obstacle:
                self._leave(unit, gang, group, record.time, obstacle, why)
            else:
                state = _state(gang, group)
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

    def _leave(self, unit: Unit, gang: Gang, group: PodGroup, since: float, obstacle: str, why: str) -> None:
        unit.left_incomplete = since
        note = f"{_state(gang, group)}; they keep their room because {obstacle}. {why}"
        self._warn(group, "Incomplete", note)

    def _warn(self, group: PodGroup, reason: str, note: str) -> None:
        self._shared.events.record(GROUP_KINDS[group.api_version], group, "Warning", reason, note)


def _state(gang: Gang, group: PodGroup) -> str:
    return f"only {gang.started} of {group.min_member} members could be bound in time"
