"""Some placements are not bound until those who could evict them have had a turn. That then deletes no pod.

Guaranteed work takes its room ahead of all borrowers, its own namespace's too. But within one namespace,
priority comes before the guarantee. And what a quota borrows may be just what a parked preemptor lacked.
So may the room that a nominee gives up, once a placement on its node has crowded it out.
"""

from collections.abc import Callable
from functools import partial

from phalanx.engine.attempts import Attempt, Clearance, Phase
from phalanx.engine.host import Inbox
from phalanx.engine.queue import Queue
from phalanx.engine.units import Unit
from phalanx.framework.shared import Shared
from phalanx.framework.sharing import BORROWED
from phalanx.framework.timers import Action

# A scheduler that is swamped may never get to a borrower.
_HELD_AT_MOST = 10.0

_Wait = Callable[[Unit, Callable[[], None]], None]


class Precedence:
    def __init__(self, shared: Shared, inbox: Inbox, queue: Queue, clearance: Clearance) -> None:
        self._shared, self._inbox, self._queue, self._clearance = shared, inbox, queue, clearance
        self._held: dict[Attempt, tuple[set[_Wait], Action]] = {}
        """What each still waits for, and what cancels its timer."""

    def begin(self, attempt: Attempt) -> None:
        queue, shared = self._queue, self._shared
        waits: list[_Wait] = [queue.after_higher_priorities] if attempt.unit.may_be_early else []
        share = shared.shares.by_namespace.get(attempt.unit.leader.namespace)
        held = (each.pod.held.amounts for each in attempt.placements)
        if share and BORROWED in queue.awaited and any(map(share.borrows, held)):
            waits.append(queue.after_possible_evictors)
        elif share and any(each.node_name in shared.nominator.by_node for each in attempt.placements):
            waits.append(queue.after_the_stronger)
        if not waits:
            self._clearance.begin(attempt)
            return
        cancel_timer = shared.timers.add(shared.now + _HELD_AT_MOST, partial(self._end, attempt, *waits))
        self._held[attempt] = set(waits), cancel_timer
        for wait in waits:
            wait(attempt.unit, partial(self._inbox.post, self._end, attempt, wait))

    def _end(self, attempt: Attempt, *ended: _Wait) -> None:
        if attempt not in self._held:
            return
        waits, cancel_timer = self._held[attempt]
        waits.difference_update(ended)
        if not waits:
            del self._held[attempt]
            cancel_timer()
            if attempt.phase is Phase.PERMIT:
                self._clearance.begin(attempt)
