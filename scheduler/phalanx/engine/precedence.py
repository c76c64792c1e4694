"""Within one namespace, priority comes before the guarantee.

Guaranteed work takes its room ahead of all borrowers, its own namespace's too. But it is not bound until
the higher priorities of that namespace have had their turns. One that preempts it then evicts nothing.
"""

from functools import partial

from phalanx.engine.attempts import Attempt, Clearance, Phase
from phalanx.engine.host import Inbox
from phalanx.engine.queue import Queue
from phalanx.framework.shared import Shared
from phalanx.framework.timers import Action

# A scheduler that is swamped may never get to a borrower.
_HELD_AT_MOST = 10.0


class Precedence:
    def __init__(self, shared: Shared, inbox: Inbox, queue: Queue, clearance: Clearance) -> None:
        self._shared, self._inbox, self._queue, self._clearance = shared, inbox, queue, clearance
        self._cancel_timer: dict[Attempt, Action] = {}

    def hold(self, attempt: Attempt) -> None:
        release = partial(self._release, attempt)
        self._cancel_timer[attempt] = self._shared.timers.add(self._shared.now + _HELD_AT_MOST, release)
        self._queue.after_higher_priorities(attempt.unit, partial(self._inbox.post, release))

    def _release(self, attempt: Attempt) -> None:
        if cancel_timer := self._cancel_timer.pop(attempt, None):
            cancel_timer()
            if attempt.phase is Phase.PERMIT:
                self._clearance.begin(attempt)
