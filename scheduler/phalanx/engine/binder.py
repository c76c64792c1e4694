"""Sees placed pods through to their nodes, or back into the queue."""

import asyncio
import math
from collections import deque
from collections.abc import Callable

from phalanx.cluster.transaction import Transaction
from phalanx.engine.attempts import Attempt, Clearance, Phase
from phalanx.engine.host import Host, Inbox
from phalanx.engine.intake import Intake
from phalanx.engine.precedence import Precedence
from phalanx.engine.trial import Placement
from phalanx.framework.shared import Shared
from phalanx.framework.status import PluginError, Status
from phalanx.model import Pod

# The engine is far faster than the API server. Planning only this far ahead of the binds keeps plans fresh,
# and lets an urgent pod overtake a backlog.
WINDOW = 128
# A bind that hangs stops counting against the window after this long.
_PATIENCE = 1.0


class Binder:
    def __init__(self, shared: Shared, host: Host, inbox: Inbox, intake: Intake) -> None:
        self._shared, self._host, self._inbox, self._intake = shared, host, inbox, intake
        self._cache, self._queue = shared.cache, intake.queue
        self._cleared: deque[Attempt] = deque()
        self.clearance = Clearance(shared, host, inbox, self._cleared.append, self._abort)
        self._precedence = Precedence(shared, inbox, intake.queue, self.clearance)
        self.in_flight: dict[str, tuple[Attempt, Placement]] = {}
        """By UID: from the end of the trial until the watch shows the pod bound, or it is sent back."""
        self._unsent: deque[tuple[Attempt, Placement]] = deque()
        self._sent: set[Placement] = set()
        self._unanswered = 0
        self.is_congested: Callable[[], bool] = lambda: False
        """Whether binds in general are held up, rather than a few of them. More would only go stale."""
        self._window: dict[Placement, float] = {}

    def begin(self, attempt: Attempt) -> None:
        """Takes over the placements of a committed trial."""
        for placement in attempt.placements:
            self.in_flight[placement.pod.uid] = attempt, placement
            del attempt.unit.pods[placement.pod.uid]
            self._queue.hold(attempt.unit)
            self._cache.assume(placement.pod)
        if attempt.unit.may_be_early or (self._queue.awaited and self._shared.shares.by_namespace):
            self._precedence.begin(attempt)
        else:
            self.clearance.begin(attempt)

    def has_room(self, now: float) -> bool:
        window = self._window
        while len(window) >= WINDOW and window[oldest := next(iter(window))] <= now:
            if self.is_congested():
                window[oldest] = now + _PATIENCE
            else:
                del window[oldest]
        return len(window) < WINDOW

    @property
    def is_idle(self) -> bool:
        return not (self._cleared or self._unsent or self._unanswered)

    @property
    def next_due(self) -> float:
        lapse = next(iter(self._window.values())) if len(self._window) >= WINDOW else math.inf
        return min(lapse, min(self.clearance.deadlines.values(), default=math.inf))

    def step(self) -> bool:
        """Sends one bind, if any is due. Call it only while there is room."""
        if not self._unsent:
            if not self._cleared:
                return False
            self._line_up(self._cleared.popleft())
            if not self._unsent:
                return True
        attempt, placement = entry = self._unsent.popleft()
        if self.in_flight.get(placement.pod.uid) == entry:
            if stale := self._recheck(placement):
                self._fail(attempt, placement, stale, back_off=False)
            else:
                self._sent.add(placement)
                self._unanswered += 1
                # The window paces the API server. A slow extender must not use it up.
                if placement.framework.binding_extender(placement.pod) is None:
                    self._window[placement] = self._shared.now + _PATIENCE
                self._host.spawn(self._bind(attempt, placement))
        return True

    async def recheck(self, pod: Pod) -> Status | None:
        """For a bind that had to wait after it was handed over. It is answered between cycles."""
        _, placement = self.in_flight.get(pod.uid, (None, None))
        node = self._cache.snapshot.node(placement.node_name) if placement else None
        if placement is None or (node and node.revision == placement.revision):
            return None
        answer: asyncio.Future[Status | None] = asyncio.get_running_loop().create_future()

        def ask() -> None:
            if not answer.done():
                answer.set_result(self._recheck(placement) if placement in self._sent else None)

        self._inbox.post(ask)
        return await answer

    def withdraw(self, pod: Pod, status: Status) -> bool:
        """Gives up a placement unless its bind has been sent, and says whether it did."""
        attempt, placement = self.in_flight.get(pod.uid, (None, None))
        if attempt is None or placement is None or placement in self._sent:
            return False
        if attempt.phase is Phase.BINDING:
            self._fail(attempt, placement, status, back_off=False)
        else:
            self.clearance.refuse(attempt, placement.pod, status)
        return True

    def pod_left(self, pod: Pod) -> None:
        """The watch shows a pod that is in flight as bound, or as deleted."""
        if not self.withdraw(pod, Status.error("the pod was deleted, or bound by another scheduler")):
            attempt, placement = self.in_flight.pop(pod.uid)
            self._sent.discard(placement)
            self._intake.drop(pod)
            self._queue.release(attempt.unit, self._shared.now)

    def _line_up(self, attempt: Attempt) -> None:
        if attempt.phase is not Phase.CLEARED:
            return
        placements = attempt.placements
        if len(placements) > 1:
            for placement in placements:
                if stale := self._recheck(placement):
                    attempt.phase = Phase.ABORTED
                    self._abort(attempt, placement.pod, stale, back_off=False)
                    return
            # If a member is refused again, nothing else has been bound that would have to be released.
            refused = attempt.unit.refused_nodes
            others = [each for each in placements if each.pod.uid not in refused]
            if len(others) < attempt.needed:
                placements = [each for each in placements if each.pod.uid in refused]
                attempt.probes, attempt.behind = len(placements), others
        attempt.phase = Phase.BINDING
        self._unsent += [(attempt, placement) for placement in placements]

    def _recheck(self, placement: Placement) -> Status | None:
        """Whether the node has gone, changed or been taken by another scheduler since the plan."""
        snapshot = self._cache.snapshot
        node = snapshot.node(placement.node_name)
        if node is None:
            return Status.error(f"node {placement.node_name} was deleted before the bind")
        if node.revision == placement.revision:
            return None
        placement.revision = node.revision
        with Transaction(snapshot) as trial:
            trial.remove(node.pods[placement.pod.uid])
            try:
                refusal = placement.framework.filtering.check(
                    placement.state, placement.pod, node, local_only=True
                )
            except PluginError as error:
                self._shared.on_error(error)
                refusal = error.status
        return refusal and Status.error(f"node {node.name} changed before the bind: {refusal.message}")

    async def _bind(self, attempt: Attempt, placement: Placement) -> None:
        framework, state, pod, node_name = (
            placement.framework,
            placement.state,
            placement.pod,
            placement.node_name,
        )
        try:
            refusal = await framework.bind(state, pod, node_name, attempt.annotations)
        except PluginError as error:
            self._shared.on_error(error)
            refusal = error.status
        self._inbox.post(self._answered, attempt, placement, refusal)
        if refusal is None:
            self._host.bound(pod, node_name, attempt.unit.failures + 1, attempt.unit.queued_at)
            await framework.post_bind(state, pod, node_name)

    def _answered(self, attempt: Attempt, placement: Placement, refusal: Status | None) -> None:
        self._unanswered -= 1
        self._window.pop(placement, None)
        if refusal is not None:
            unit, uid = attempt.unit, placement.pod.uid
            tried = unit.refused_nodes.get(uid, frozenset())
            unit.refused_nodes = unit.refused_nodes | {uid: tried | {placement.node_name}}
            self._fail(attempt, placement, refusal)
        elif attempt.probes:
            attempt.probes -= 1
            if not attempt.probes:
                self._unsent += [(attempt, each) for each in attempt.behind]
                attempt.behind = []

    def _fail(self, attempt: Attempt, placement: Placement, status: Status, back_off: bool = True) -> None:
        behind = [each for each in attempt.behind if each is not placement]
        attempt.behind, attempt.probes = [], 0
        self._send_back(attempt, [placement, *behind], placement.pod, status, back_off)

    def _abort(self, attempt: Attempt, pod: Pod, status: Status, back_off: bool = True) -> None:
        self._send_back(attempt, attempt.placements, pod, status, back_off)

    def _send_back(
        self, attempt: Attempt, placements: list[Placement], culprit: Pod, status: Status, back_off: bool
    ) -> None:
        unit, intake = attempt.unit, self._intake
        unit.must_back_off |= back_off
        # Only a failure to complete a start can lead to a release: the first failure earns another try.
        unit.last_refusal = status if back_off and attempt.is_sequel else None
        waiting = []
        for placement in reversed(placements):
            pod = placement.pod
            self._sent.discard(placement)
            placement.unreserve()
            self._cache.forget(pod)
            if self.in_flight.pop(pod.uid, None):
                latest = self._cache.latest(pod)
                if latest is not None and intake.is_waiting(latest):
                    waiting.append(latest)
                    intake.admit(latest)
                else:
                    intake.drop(pod)
                self._queue.release(unit, self._shared.now)
        if waiting and back_off:
            if unit.gang is not None:
                status = status.saying(f"member {culprit.name} of {unit.gang.ref}: {status.message}")
            self._host.refused(waiting, status, unit.gang)
