"""What the engine does at a plugin's request. A change to the queue waits until the cycle is over."""

from collections.abc import Coroutine, Sequence
from typing import Any

from phalanx.cluster.changes import Wake
from phalanx.cluster.gangs import Gang
from phalanx.engine.gang_search import rehearse
from phalanx.engine.host import Host, Inbox
from phalanx.engine.intake import Intake
from phalanx.engine.units import Place
from phalanx.framework.plugin import Steps
from phalanx.framework.shared import Shared
from phalanx.framework.sweep import Sweep
from phalanx.framework.timers import Action
from phalanx.model import Pod


class EngineServices:
    def __init__(self, shared: Shared, host: Host, inbox: Inbox, intake: Intake) -> None:
        self._shared, self._host, self._inbox = shared, host, inbox
        self._queue, self._unit_of = intake.queue, intake.unit_of

    def spawn(self, job: Coroutine[Any, Any, object]) -> None:
        self._host.spawn(self._contain(job))

    def call_at(self, time: float, action: Action) -> Action:
        self._host.wake()
        return self._shared.timers.add(time, action)

    def announce(self, changes: Sequence[Wake]) -> None:
        self._inbox.post(self._announce, changes)

    def wake(self, pod: Pod, event: str) -> None:
        self._inbox.post(self._wake, pod, event)

    def retry(self, pod: Pod) -> None:
        self._inbox.post(self._retry, pod)

    def search_gang(
        self, gang: Gang, pods: Sequence[Pod], needed: int, sweep: Sweep
    ) -> Steps[dict[str, str]]:
        return rehearse(self._shared, gang, pods, needed, sweep)

    async def _contain(self, job: Coroutine[Any, Any, object]) -> None:
        try:
            await job
        except Exception as error:
            self._shared.on_error(error)

    def _announce(self, changes: Sequence[Wake]) -> None:
        self._queue.wake(changes, self._shared.now)

    def _wake(self, pod: Pod, event: str) -> None:
        unit = self._unit_of.get(pod.uid)
        if unit is not None and unit.place is Place.PARKED:
            self._queue.wake_unit(unit, self._shared.now, event)
        elif unit is not None:
            # What a paused search has ruled out may be open now.
            unit.progress = None

    def _retry(self, pod: Pod) -> None:
        if unit := self._unit_of.get(pod.uid):
            self._queue.activate(unit)
