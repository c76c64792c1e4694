"""A copy of a cluster, with the real scheduler running on it."""

import asyncio
import time
from collections.abc import Callable, Iterable

from phalanx.config import Config, default_config
from phalanx.engine.units import Place
from phalanx.framework import Point, Status
from phalanx.framework.ports import Manifest
from phalanx.framework.rationing import Holding, RationingPlugin
from phalanx.framework.runtime import Framework
from phalanx.framework.shared import Shared
from phalanx.manifests import Objects
from phalanx.model import Pod
from phalanx.simulate.api import MemoryApi
from phalanx.simulate.cluster_copy import ClusterCopy
from phalanx.simulate.controllers import STAND_INS
from phalanx.simulate.options import Options, simulated_profiles

Cluster = Objects | Iterable[Manifest]
Progress = Callable[[int], object]

# Real seconds that a plugin's own I/O is waited for, after which only the virtual clock can end its wait.
_PATIENCE = 1.0
_PAUSE_OF_A_PREEMPTOR = 10.0


def as_objects(cluster: Cluster) -> Objects:
    """A copy, since reading templates adds to it."""
    return cluster.copy() if isinstance(cluster, Objects) else Objects.of(cluster)


def no_progress(done: int) -> None:
    pass


class _EveryName(dict[str, Framework]):
    """The first profile also stands in for the schedulers that the configuration does not name."""

    def __missing__(self, name: str) -> Framework:
        return next(iter(self.values()))

    def __contains__(self, name: object) -> bool:
        return True


class _Api(MemoryApi):
    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__(now)
        self.victims: list[Pod] = []

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        self.victims.append(pod)


class _NoEvents:
    def record(self, *_: object, **__: object) -> None:
        pass


class Simulator(ClusterCopy):
    """Nothing is placed until `run` is called. Extenders are never called."""

    api: _Api

    def __init__(
        self, cluster: Cluster, config: Config | None = None, options: Options | None = None
    ) -> None:
        self.config, self.options = config, options = config or default_config(), options or Options()
        # Objects tell their times in whole seconds, and a fraction must not tip a comparison with one.
        now = float(int(time.time())) if options.now is None else options.now
        super().__init__(_Api(lambda: self.now), now, STAND_INS, options.seed)
        self.evicted: list[Pod] = []
        self.binds = 0
        self.on_bind: list[Callable[[Pod, str], object]] = list(filter(None, [options.post_bind_hook]))
        self._waited_for: set[asyncio.Task[None]] = set()

        shared = Shared(
            self.api, _NoEvents(), self.random, self.errors.append, now=now, frameworks=_EveryName()
        )
        shared.is_what_if = True
        for handler in options.event_handlers:
            handler(shared.cache.store)
        profiles = simulated_profiles(config, options)
        self.build_engine(profiles, shared, config.initial_backoff, config.max_backoff)
        self.left_out = self.load(as_objects(cluster), options)
        """The waiting pods that take no part."""
        self.start_engine()
        for pod in self.left_out:
            if self.snapshot.node(pod.nominated_node):
                self.nominator.add(pod, pod.nominated_node)

    def framework_of(self, pod: Pod) -> Framework:
        return self.engine.shared.frameworks[pod.spec.scheduler_name]

    def holdings(self) -> dict[str, Holding]:
        """The room that is kept for a waiting gang, by the plugin that keeps it."""
        filters = (each for one in self.engine.shared.frameworks.values() for each in one.at[Point.FILTER])
        found = ((each.name, each.holding()) for each in filters if isinstance(each, RationingPlugin))
        return {name: holding for name, holding in found if holding}

    def run(self) -> None:
        """Places what can be placed. The clock moves only to let back-offs, time-outs and pauses pass."""
        evictions = len(self.evicted)
        self.run_now()
        while (until := self._end_of_waits(has_evicted=len(self.evicted) > evictions)) > self.now:
            binds, evictions = self.binds, len(self.evicted)
            self.pass_time(until)
            self.run_now()
            if self.binds == binds:
                break
        if self.options.save_to:
            self.save(self.options.save_to)

    def node_of(self, pod: Pod) -> str:
        latest = self.api.latest(pod)
        return latest.node_name if latest else ""

    def why(self, pod: Pod) -> Status:
        """Why a pod that has had its turn is not bound."""
        if not (latest := self.api.latest(pod)):
            return Status.unschedulable("it was placed, and then evicted")
        if refusal := self.refusal_of(pod):
            return refusal
        if gate := self.framework_of(pod).pre_enqueue(latest):
            reason = "SchedulingGated" if pod.spec.scheduling_gates else "NotQueued"
            return Status.blocked(reason, gate.message).by(gate.plugin)
        return Status.unschedulable("a Permit or PreBind plugin holds it, or a member of its gang")

    def bound(self, pod: Pod, node_name: str, attempts: int, queued_at: float) -> None:
        super().bound(pod, node_name, attempts, queued_at)
        self.binds += 1
        if (self.options.bind.enabled or self.options.plugins) and not self.node_of(pod):
            self.api.assign(pod, node_name, {})
        for hook in self.on_bind:
            try:
                hook(pod, node_name)
            except Exception as error:
                self.errors.append(error)

    def run_now(self) -> None:
        """Places what can be placed without moving the clock."""
        while True:
            self.settle()
            victims, self.api.victims = self.api.victims, []
            self.evicted += victims
            if victims and self.options.preemption == "on":
                for pod in victims:
                    self.remove_pod(pod)
            elif not self._wait_for_plugins():
                return

    def _wait_for_plugins(self) -> bool:
        self._waited_for &= self._jobs.tasks
        if fresh := self._jobs.tasks - self._waited_for:
            self._waited_for |= fresh
            self._jobs.run(asyncio.wait(fresh, timeout=_PATIENCE))
        return bool(fresh)

    def _end_of_waits(self, has_evicted: bool) -> float:
        engine = self.engine
        ends = [unit.backoff_ends for unit in engine.intake.unit_of.values() if unit.place is Place.BACKOFF]
        if has_evicted and self.options.preemption == "on":
            # A preemptor whose room went to another pod pauses before it evicts again.
            ends.append(self.now + _PAUSE_OF_A_PREEMPTOR)
        return max([self.now, *ends, *engine.binder.clearance.deadlines.values()])
