"""The real engine on an API server in memory, and on a clock that its owner moves."""

from collections import deque
from collections.abc import Callable, Collection, Coroutine, Sequence
from random import Random
from typing import Any

from phalanx.engine.engine import Engine
from phalanx.framework import Gang, Status
from phalanx.framework.profile import Profile
from phalanx.framework.shared import Shared
from phalanx.model import PODS, AnyKind, Pod, object_key
from phalanx.simulate.api import MemoryApi
from phalanx.simulate.controllers.base import Controller
from phalanx.simulate.jobs import Jobs
from phalanx.simulate.store import POD, pod_address
from phalanx.simulate.stored import Address, Stored, kind_name

# A job that is still waiting after this many quiet turns of the loop waits for something else.
_QUIET_TURNS = 8
_SHORTEST_TICK = 0.001


class MemoryHost:
    """Nothing is placed until `settle` or `pass_time` is called."""

    engine: Engine

    def __init__(
        self, api: MemoryApi, now: float, controllers: Sequence[type[Controller]] = (), seed: int = 0
    ) -> None:
        self.api, self.now, self.random = api, now, Random(seed)
        self.controllers = [controller(api) for controller in controllers]
        self.errors: list[Exception] = []
        self._refusals: dict[str, Status] = {}
        self._jobs = Jobs()
        self._kinds: dict[str, list[AnyKind]] = {}
        self._controlled = {kind for each in self.controllers for kind in each.kinds}
        self._untold: deque[tuple[Callable[[Any, Any], None], Stored | None, Stored | None]] = deque()
        api.watchers.append(self._changed)

    def build_engine(self, profiles: Sequence[Profile], shared: Shared, *backoff: float) -> None:
        """Replaces the scheduler. It sees no object until `start_engine`."""
        self._jobs.cancel()
        self.engine = Engine(profiles, shared, self, *backoff)
        self.snapshot, self.nominator = shared.cache.snapshot, shared.nominator
        self.framework = next(iter(shared.frameworks.values()))
        self._kinds = {}

    def start_engine(self) -> None:
        self.tell_controllers()
        for kind in self.engine.kinds:
            self._kinds.setdefault(kind_name(kind), []).append(kind)
        # Nodes come first, so that pods find their rows.
        for name in sorted(self._kinds, key=POD.__eq__):
            objects = self.api.by_kind[name]
            for kind in self._kinds[name]:
                listed = {object_key(*at[1:]): stored.decoded(kind) for at, stored in objects.items()}
                self.engine.replace(kind, listed)
        self.engine.start()
        self.sync()

    def sync(self) -> None:
        """Lets the scheduler see every change so far, and place nothing."""
        self.tell_controllers()
        engine = self.engine
        while engine.inbox.items:
            engine.step(self.now)
            if self._untold:
                self.tell_controllers()

    def settle(self) -> None:
        """Schedules until nothing more happens at this moment."""
        self._step_while_busy()
        if self._jobs:
            self._jobs.run(self._settle_jobs())

    def pass_time(self, until: float) -> None:
        """Settles at each moment on the way at which the engine has something to do."""
        self.settle()
        while self.now < until:
            self.now = min(max(self.engine.next_due, self.now + _SHORTEST_TICK), until)
            self.settle()

    def refusal_of(self, pod: Pod) -> Status | None:
        """What a pod that waits was last told."""
        return self._refusals.get(pod.uid)

    # The engine's Host.

    def spawn(self, job: Coroutine[Any, Any, None]) -> None:
        self._jobs.spawn(job)

    def wake(self) -> None:
        """`settle` looks for work by itself."""

    def refused(self, pods: Collection[Pod], status: Status, gang: Gang | None) -> None:
        for pod in pods:
            self._refusals[pod.uid] = status
            if (node := self.nominator.node_of(pod)) != pod.nominated_node and self.api.latest(pod):
                self.api.change(pod_address(pod), {"status": {"nominatedNodeName": node or None}})

    def bound(self, pod: Pod, node_name: str, attempts: int, queued_at: float) -> None:
        self._refusals.pop(pod.uid, None)

    def preempted(self, victims: int) -> None:
        """Evictions show in the API."""

    def _step_while_busy(self) -> bool:
        step, now, untold = self.engine.step, self.now, self._untold
        has_worked = False
        while True:
            if untold:
                self.tell_controllers()
            if not step(now):
                return has_worked
            has_worked = True

    async def _settle_jobs(self) -> None:
        quiet = 0
        while self._jobs and quiet < _QUIET_TURNS:
            await self._jobs.turn()
            quiet = 0 if self._step_while_busy() else quiet + 1

    def _changed(self, address: Address, old: Stored | None, new: Stored | None) -> None:
        self._deliver(address, new)
        if self.controllers:
            self._note_for_controllers(address[0], old, new)

    def _deliver(self, address: Address, new: Stored | None) -> None:
        for kind in self._kinds.get(address[0], ()):
            if new is None:
                self.engine.delete(kind, object_key(*address[1:]))
            else:
                self.engine.put(kind, new.decoded(kind))

    def _note_for_controllers(self, kind: str, old: Stored | None, new: Stored | None) -> None:
        if kind == POD:
            before, after = old and old.decoded(PODS), new and new.decoded(PODS)
            if before and after and before.uid != after.uid:
                self._note_for_controllers(kind, old, None)
                old = None
            if (pod := after or before) and (pod.spec.volumes or pod.spec.resource_claims):
                self._untold += [
                    (each.pod_changed, old, new) for each in self.controllers if each.follows(pod)
                ]
        elif kind in self._controlled:
            self._untold += [(each.changed, old, new) for each in self.controllers if kind in each.kinds]

    def tell_controllers(self) -> None:
        while self._untold:
            tell, old, new = self._untold.popleft()
            tell(old and old.manifest, new and new.manifest)
