"""What a failed call to an extender does to the unit that waits for it."""

from phalanx.engine.host import Host, Inbox
from phalanx.engine.queue import Queue
from phalanx.engine.units import Unit
from phalanx.framework.extender import ExtenderError
from phalanx.framework.shared import Shared
from phalanx.framework.status import Status


class ExtenderCaller:
    def __init__(self, shared: Shared, host: Host, inbox: Inbox, queue: Queue) -> None:
        self._shared, self._host, self._inbox, self._queue = shared, host, inbox, queue

    def _tolerate(self, error: ExtenderError, ignorable: bool) -> None:
        if not ignorable:
            raise error
        self._shared.on_error(error)

    def _fail(self, unit: Unit, error: Exception) -> None:
        self._shared.on_error(error)
        unit.must_back_off, unit.effort = True, 1
        self._host.refused(unit.pods.values(), Status.error(str(error)), unit.gang)
