"""The life of a scheduler: it lists the cluster, leads, and finishes its binds when told to stop."""

import asyncio
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import structlog

from phalanx.config import Config
from phalanx.kube.credentials import Credentials
from phalanx.operator.endpoints import serve
from phalanx.operator.memory import freeze_survivors, sweep_caches
from phalanx.operator.parts import Parts
from phalanx.operator.quota_status import QuotaStatusKeeper
from phalanx.operator.spec_watch import SpecWatch
from phalanx.operator.takeover import CatchUp, touch_a_waiting_pod

# Within a pod's default grace period of 30 s.
_FINISH_BINDS_WITHIN = 20.0
_FLUSH_WITHIN = 1.0
_STUCK_AFTER = 180.0

log = structlog.get_logger()


class Scheduler:
    def __init__(self, config: Config, credentials: Credentials, elect: bool) -> None:
        self._config, self._credentials, self._elect = config, credentials, elect
        self._tasks: list[asyncio.Task[None]] = []
        self._is_ready = False

    async def run(self, host: str, port: int) -> None:
        """Returns after SIGTERM or SIGINT. Raises if the Lease is lost or a part fails."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        async with AsyncExitStack() as stack:
            self._parts = parts = Parts(self._config, self._credentials, self._elect, stack)
            port = await stack.enter_async_context(
                serve(host, port, parts.metrics.registry, self._health, self._readiness)
            )
            stack.push_async_callback(self._halt)
            log.info("starting", schedulers=list(parts.engine.shared.frameworks), listen=f"{host}:{port}")
            for informer in parts.informers:
                self._start(informer.run())
            self._start(parts.connection.keep_credentials_fresh())
            self._start(sweep_caches(parts.engine))
            self._start(self._lead())
            await self._unless_failing(stop.wait())
            log.info("stopping")
            await self._unless_failing(self._drain())

    async def _lead(self) -> None:
        parts, engine = self._parts, self._parts.engine
        for informer in parts.informers:
            await informer.synced.wait()
        # A standby is ready too, or a rollout could never replace the leader.
        self._is_ready = True
        if parts.elector is not None:
            await parts.elector.acquire()
            self._start(parts.elector.keep())
            await self._catch_up(parts.elector.handed_over)
        engine.start()
        started, quotas = asyncio.Event(), QuotaStatusKeeper(engine.shared, parts.lanes)
        for action in (parts.reporting.groups.start, quotas.start, freeze_survivors, started.set):
            engine.inbox.post(action)
        await started.wait()
        log.info(
            "scheduling", nodes=len(engine.shared.cache.snapshot.nodes), pods=len(engine.shared.cache.pods)
        )
        await SpecWatch(engine.shared, parts.lanes, self._credentials, parts.reporting.groups).run()

    async def _catch_up(self, handed_over: float) -> None:
        parts = self._parts
        shared = parts.engine.shared
        ours = [{"fieldSelector": f"spec.schedulerName={name}"} for name in shared.frameworks]
        async with asyncio.TaskGroup() as tasks:
            touch = partial(touch_a_waiting_pod, parts.engine)
            tasks.create_task(CatchUp(parts.connection, parts.pods, handed_over).wait(ours, touch))
            for informer in parts.ledgers:
                tasks.create_task(CatchUp(parts.connection, informer).wait())

    @property
    def _is_writing_to_a_ledger(self) -> bool:
        return any(self._parts.client.unanswered[informer.kind] for informer in self._parts.ledgers)

    async def _drain(self) -> None:
        """A gang that has begun to bind is finished, so that stopping never leaves one in part."""
        parts = self._parts
        self._is_ready, parts.engine.takes_work = False, False
        end = time.monotonic() + _FINISH_BINDS_WITHIN
        await _until(lambda: parts.engine.is_settled and not parts.lanes.has_urgent, _FINISH_BINDS_WITHIN)
        await _until(lambda: parts.lanes.is_empty and not parts.engine.binder.in_flight, _FLUSH_WITHIN)
        # A gang may have left Permit or PreBind meanwhile.
        await _until(
            lambda: parts.engine.is_settled and not self._is_writing_to_a_ledger, end - time.monotonic()
        )

    async def _halt(self) -> None:
        parts = self._parts
        # A bind or an allocation that is unanswered may yet land, so the next leader must wait out the Lease.
        is_in_doubt = not parts.engine.binder.is_idle or self._is_writing_to_a_ledger
        if is_in_doubt:
            log.warning("stopping with binds or allocations unanswered")
        await parts.driver.halt()
        parts.lanes.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if parts.elector is not None and not is_in_doubt:
            has_seen_its_binds = parts.engine.is_started and not parts.engine.binder.in_flight
            await parts.elector.release(parts.pods.changed_at if has_seen_its_binds else None)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(self._parts.driver.check)

    async def _unless_failing(self, work: Coroutine[Any, Any, object]) -> None:
        parts = self._parts
        task: asyncio.Future[Any] = asyncio.create_task(work)
        await asyncio.wait([task, parts.driver.failure], return_when=asyncio.FIRST_COMPLETED)
        task.cancel()
        if parts.driver.failure.done():
            parts.driver.failure.result()

    def _health(self) -> str:
        now = time.monotonic()
        stuck = [each.kind.plural for each in self._parts.informers if now > each.heard_at + _STUCK_AFTER]
        return f"nothing heard of {', '.join(stuck)} for {_STUCK_AFTER:.0f}s" if stuck else ""

    def _readiness(self) -> str:
        unlisted = [each.kind.plural for each in self._parts.informers if not each.synced.is_set()]
        return "" if self._is_ready else f"not listed yet: {', '.join(unlisted)}" if unlisted else "stopping"


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not condition():  # noqa: ASYNC110 - only while stopping
                await asyncio.sleep(0.01)
