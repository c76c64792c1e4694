"""Prometheus metrics. No label grows with pods or groups."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from phalanx.engine.engine import Engine
from phalanx.framework import Gang, Stage
from phalanx.kube.informer import Informer
from phalanx.kube.lanes import Lane, Lanes


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**power for power in range(count)]


class Metrics:
    """Those prefixed `scheduler_` have kube-scheduler's names, labels and buckets."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, meaning: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, buckets=buckets, registry=registry)

        self.attempts = Counter(
            "scheduler_schedule_attempts", "Tries at placing a pod.", ["result", "profile"], registry=registry
        )
        self.preemptions = Counter(
            "scheduler_preemption_attempts", "Preemptions carried out.", registry=registry
        )
        self.victims = histogram("scheduler_preemption_victims", "Victims of a preemption.", _doubling(1, 7))
        self.pod_attempts = histogram(
            "scheduler_pod_scheduling_attempts", "Tries that a bind took.", _doubling(1, 5)
        )
        self.pod_wait = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "From queued to bound.",
            _doubling(0.01, 20),
            "attempts",
        )
        self.attempt_duration = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "From leaving the queue to the bind's answer, or to refusal.",
            _doubling(0.001, 15),
            "result",
            "profile",
        )
        self.point_duration = histogram(
            "scheduler_framework_extension_point_duration_seconds",
            "All plugins of one extension point.",
            _doubling(0.0001, 12),
            "extension_point",
            "status",
            "profile",
        )
        self.permit_wait = histogram(
            "scheduler_permit_wait_duration_seconds", "Time held at Permit.", _doubling(0.001, 15), "result"
        )
        self.gang_wait = histogram(
            "phalanx_gang_wait_seconds",
            "From a gang's first waiting member to its start.",
            _doubling(0.125, 22),
        )


class StateCollector(Collector):
    """Reads what is already counted elsewhere, at the time of the scrape."""

    def __init__(self, engine: Engine, lanes: Lanes, informers: Sequence[Informer]) -> None:
        self._engine, self._lanes, self._informers = engine, lanes, informers

    def collect(self) -> Iterator[Metric]:
        engine, lanes = self._engine, self._lanes
        restarts: Tally[str] = Tally()
        for informer in self._informers:
            restarts[informer.kind.plural] += informer.restarts
        yield _gauge(
            "scheduler_pending_pods",
            "Pods that wait, by part of the queue.",
            "queue",
            engine.intake.pending(),
        )
        arrivals = CounterMetricFamily(
            "scheduler_queue_incoming_pods", "Pods queued.", labels=["queue", "event"]
        )
        for (place, event), count in engine.intake.queue.arrivals.items():
            arrivals.add_metric([place.value, event], count)
        yield arrivals
        yield _gauge("phalanx_gangs", "PodGroups with pods for this scheduler.", "state", self._gang_states())
        yield _gauge(
            "phalanx_write_lane_depth", "Writes waiting.", "lane", {lane: lanes.depth(lane) for lane in Lane}
        )
        yield _counter(
            "phalanx_writes_dropped", "Writes given up.", "lane", {lane: lanes.dropped[lane] for lane in Lane}
        )
        yield _counter("phalanx_watch_restarts", "Watches opened again.", "resource", restarts)
        yield GaugeMetricFamily(
            "phalanx_permit_waiting_pods", "Pods held at Permit.", len(engine.shared.waiting_pods)
        )
        yield GaugeMetricFamily(
            "phalanx_leader", "1 while this replica is the one that schedules.", engine.is_started
        )

    def _gang_states(self) -> Tally[str]:
        shared = self._engine.shared
        states = Tally(dict.fromkeys(("waiting", "incomplete", "running", "ended"), 0))
        ours = (
            gang
            for gang in shared.cache.gangs.values()
            if any(gang.schedulers[name] for name in shared.frameworks)
        )
        states.update(map(_state, ours))
        return states


def _state(gang: Gang) -> str:
    if gang.live:
        return "incomplete" if gang.is_incomplete else "running"
    return "waiting" if gang.counts[Stage.UNBOUND] else "ended"


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([str(label)], value)
    return family


def _gauge(name: str, meaning: str, label: str, values: Mapping[Any, int]) -> Metric:
    return _filled(GaugeMetricFamily(name, meaning, labels=[label]), values)


def _counter(name: str, meaning: str, label: str, values: Mapping[Any, int]) -> Metric:
    return _filled(CounterMetricFamily(name, meaning, labels=[label]), values)
