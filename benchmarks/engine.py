"""The rows that need no API server. Each runs in a process of its own."""

import gc
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from benchmarks import workloads
from benchmarks.engine_lifelike import lifelike
from benchmarks.objects import make_job_pod, make_running_pod, node_name
from benchmarks.observer import peak_memory_mib
from benchmarks.report import Figures, Row
from benchmarks.rig import Rig, decoded
from benchmarks.workloads import NODES, scaled
from phalanx.model import PODS
from phalanx.testing.builders import Manifest

_NAME = "phalanx"
_ROUNDS = 20

Build = Callable[[int, str], list[Manifest]]
ENGINE_WORKLOADS: dict[str, tuple[Build, int]] = {
    "equal": (workloads.equal_pods, 20_000),
    "different": (workloads.different_pods, 5000),
    "spread": (workloads.spread_pods, 5000),
    "affinity": (workloads.affinity_pods, 5000),
    "gangs_of_8": (partial(workloads.gpu_gangs, 8), 5000),
}
"""Each with its number of pods."""


def _rate(nodes: int, build: Build, count: int) -> float:
    return count / Rig(nodes).place(build(count, _NAME))


def _placements(scale: float) -> Figures:
    figures = {
        f"{name}_pods_per_second": _rate(scaled(NODES, scale), build, scaled(pods, scale))
        for name, (build, pods) in ENGINE_WORKLOADS.items()
    }
    # Like nodes share their answers, so this is the other extreme.
    nodes, count = scaled(NODES, scale), scaled(20_000, scale)
    uneven = Rig(
        nodes, (make_job_pod("load", i, memory=f"{i + 1}Mi", node=node_name(i)) for i in range(nodes))
    )
    figures["equal_pods_per_second,_no_two_nodes_alike"] = count / uneven.place(
        workloads.equal_pods(count, _NAME)
    )
    return figures


def _sizes(scale: float) -> Figures:
    figures = {}
    for size, pods in ((100, 500), (NODES, 5000), (50_000, 5000)):
        nodes = scaled(size, scale)
        figures[f"{size:,}_nodes:_start_up_ms"] = 1000 * Rig(nodes).start_up
        for name, (build, _) in ENGINE_WORKLOADS.items():
            figures[f"{size:,}_nodes:_{name}_pods_per_second"] = _rate(nodes, build, scaled(pods, scale))
    return figures


def _gang(scale: float) -> Figures:
    nodes, size = scaled(NODES, scale), scaled(1000, scale)
    placing = Rig(nodes).place(workloads.gpu_gangs(size, size, _NAME))
    figures = {"place_ms": 1000 * placing}
    for victims, build in (("pods", workloads.lone_gpu_hogs), ("gangs", workloads.ganged_gpu_hogs)):
        full = Rig(nodes, build(nodes))
        urgent = workloads.gpu_gangs(size, size, _NAME, gpus=8, priority=100)
        figures[f"preempt_{victims}_ms"] = 1000 * full.take(decoded(urgent))
        figures[f"preempt_{victims}_victims"] = full.client.evictions
        if len(full.shared.nominator.by_node) != size:
            raise RuntimeError("the gang was not given room")
    return figures


def _growth(scale: float) -> Figures:
    def microseconds(running: int, apps: int) -> float:
        nodes, count, apps = scaled(NODES, scale), scaled(5000, scale), scaled(apps, scale)
        placed = (
            workloads.app_pod("old", i, apps, _NAME, node=node_name((i % apps * 7919 + i // apps) % nodes))
            for i in range(scaled(running, scale))
        )
        return 1e6 * Rig(nodes, placed).place(workloads.affinity_pods(count, _NAME, apps)) / count

    base, more_pods, more_apps = (
        microseconds(15_000, 50),
        microseconds(150_000, 50),
        microseconds(15_000, 5000),
    )
    return {
        "us_a_pod_15,000_running_50_selectors": base,
        "growth_to_150,000_running": more_pods / base,
        "growth_to_5,000_selectors": more_apps / base,
    }


def _blocked(scale: float) -> Figures:
    """Every GPU is taken and gangs wait for some, while CPU pods come and go at 1,000 a second."""

    def seconds(gangs: int) -> float:
        nodes, batch = scaled(NODES, scale), scaled(1000, scale)
        rig = Rig(nodes, workloads.lone_gpu_hogs(nodes))
        rig.take(decoded(workloads.gpu_gangs(8, 8 * gangs, _NAME)))
        # By then the first of them holds room.
        rig.now += 60
        rig.settle()
        total = 0.0
        for second in range(_ROUNDS):
            rig.now += 1
            for pod, _ in rig.binds:
                rig.engine.delete(PODS, pod.key)
            rig.binds.clear()
            total += rig.place(make_job_pod(f"wave-{second}", i, cpu="500m") for i in range(batch))
        return total

    return {"engine_time_with_them_over_without": seconds(scaled(1000, scale)) / seconds(0)}


def _memory(scale: float) -> Figures:
    import phalanx.operator.controller
    import phalanx.operator.scheduler  # noqa: F401

    pauses = [0.0]

    def time_pause(phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            pauses.append(time.process_time())
        else:
            pauses[-1] = time.process_time() - pauses[-1]

    nodes, count = scaled(NODES, scale), scaled(150_000, scale)

    def running(generation: int) -> Iterator[Manifest]:
        return (make_running_pod(generation * count + i, node_name(i % nodes)) for i in range(count))

    gc.callbacks.append(time_pause)
    rig = Rig(nodes, running(0))
    # Every pod is replaced, so that none of them is among what was frozen at the start.
    old, new = iter(dict.fromkeys(pod.key for pod in rig.shared.cache.pods)), running(1)
    while batch := decoded(islice(new, 1000)):
        for key in islice(old, len(batch)):
            rig.engine.delete(PODS, key)
        rig.take(batch)
    gc.collect()
    return {"peak_memory_mib": peak_memory_mib(os.getpid()), "longest_collector_pause_ms": 1000 * max(pauses)}


ENGINE_ROWS = {
    "engine": Row("the engine alone", _placements),
    "engine-sizes": Row("the engine alone on 100, 5,000 and 50,000 nodes", _sizes),
    "engine-lifelike": Row("a mixed cluster with 3,000 workloads, turnover and node churn", lifelike),
    "engine-gang": Row("one gang of 1,000, on an empty and on a full cluster", _gang),
    "engine-growth": Row("anti-affinity pods as the cluster grows", _growth),
    "engine-blocked": Row("steady churn beside 1,000 blocked gangs", _blocked),
    "memory": Row("the cache with 150,000 running pods", _memory),
}
