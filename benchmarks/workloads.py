"""What is scheduled. To add a row to the benchmark, add an entry to WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.objects import ZONE_LABEL, ZONES, make_job_pod
from phalanx.testing.builders import Manifest, make_pod_group

NODES = 5000


@dataclass(frozen=True)
class Workload:
    description: str
    pods: int
    build: Callable[[int, str], list[Manifest]]  # From a pod count and a scheduler's name.
    one_at_a_time: bool = False  # Otherwise the pods are a backlog that waits for the scheduler to start.


def equal_pods(count: int, scheduler: str) -> list[Manifest]:
    return [make_job_pod("equal", i, scheduler=scheduler, cpu="500m", memory="1Gi") for i in range(count)]


def different_pods(count: int, scheduler: str) -> list[Manifest]:
    return [
        make_job_pod(
            "different",
            i,
            scheduler=scheduler,
            cpu=f"{100 + i * 37 % 3900}m",
            memory=f"{128 + i}Mi",
            nodeSelector={ZONE_LABEL: ZONES[i % len(ZONES)]},
        )
        for i in range(count)
    ]


def gpu_gangs(size: int, count: int, scheduler: str) -> list[Manifest]:
    """The last gang is smaller if `size` does not divide `count`."""
    sizes = {f"gang-{first // size:05}": min(size, count - first) for first in range(0, count, size)}
    return [make_pod_group(gang, members) for gang, members in sizes.items()] + [
        make_job_pod(gang, i, scheduler=scheduler, group=gang, gpus=1, cpu="2", memory="8Gi")
        for gang, members in sizes.items()
        for i in range(members)
    ]


WORKLOADS = {
    "equal": Workload("equal pods", 10_000, equal_pods),
    "different": Workload("all different requests, zone selectors", 5000, different_pods),
    "gangs-8": Workload("GPU pods in gangs of 8", 5000, partial(gpu_gangs, 8)),
    "gangs-1000": Workload("GPU pods in gangs of 1,000", 5000, partial(gpu_gangs, 1000)),
    "latency": Workload("one pod at a time", 200, equal_pods, one_at_a_time=True),
}
