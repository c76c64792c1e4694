"""Turns what the engine decides into status, Events, metrics and log lines."""

from collections.abc import Collection
from functools import cache

import structlog

from phalanx.engine.engine import Engine
from phalanx.framework import ApiError, Code, Gang, Status
from phalanx.framework.extender import ExtenderError
from phalanx.kube.connection import Connection
from phalanx.kube.lanes import Lanes
from phalanx.model import PODS, Pod
from phalanx.operator.driver import Driver
from phalanx.operator.group_status import GroupStatusKeeper
from phalanx.operator.metrics import Metrics
from phalanx.operator.pod_status import PodStatus

_MOST_ATTEMPTS_LABELLED = 15

log = structlog.get_logger()


def log_error(error: Exception) -> None:
    """A traceback helps with a plugin's fault, and not with another service's refusal."""
    if isinstance(error.__cause__ or error, ApiError | ExtenderError):
        log.warning("a request failed", error=str(error))
    else:
        log.error("an error was contained", error=str(error), exc_info=error)


class Reporting:
    """The engine's Host."""

    def __init__(self, driver: Driver, metrics: Metrics) -> None:
        self.spawn, self.wake, self._now = driver.spawn, driver.wake, driver.now
        self._metrics = metrics
        self._attempts, self._pod_wait = cache(metrics.attempts.labels), cache(metrics.pod_wait.labels)

    def attach(self, engine: Engine, connection: Connection, lanes: Lanes) -> None:
        self._events = engine.shared.events
        self._pods = PodStatus(engine, connection, lanes)
        self.groups = GroupStatusKeeper(engine.shared, lanes)
        for profile in engine.shared.frameworks:
            for result in ("scheduled", "unschedulable", "error"):
                self._attempts(result, profile)

    def refused(self, pods: Collection[Pod], status: Status, gang: Gang | None) -> None:
        first = next(iter(pods), None)
        if first is None:
            return
        result = "error" if status.code is Code.ERROR else "unschedulable"
        self._attempts(result, first.spec.scheduler_name).inc(len(pods))
        self._pods.refused(pods, status)
        if gang is not None:
            self.groups.refused(gang, status)
        log.debug("not placed", pod=first.key, pods=len(pods), reason=status.reason, why=status.message)

    def bound(self, pod: Pod, node_name: str, attempts: int, queued_at: float) -> None:
        self._events.record(
            PODS, pod, "Normal", "Scheduled", f"Successfully assigned {pod.key} to {node_name}", "Binding"
        )
        self._attempts("scheduled", pod.spec.scheduler_name).inc()
        self._metrics.pod_attempts.observe(attempts)
        label = str(attempts) if attempts < _MOST_ATTEMPTS_LABELLED else f"{_MOST_ATTEMPTS_LABELLED}+"
        self._pod_wait(label).observe(self._now() - queued_at)
        log.debug("bound", pod=pod.key, node=node_name)

    def preempted(self, victims: int) -> None:
        self._metrics.preemptions.inc()
        self._metrics.victims.observe(victims)
