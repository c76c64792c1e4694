"""What is scheduled. To add a row to the benchmark, add an entry to WORKLOADS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from random import Random
from typing import Any

from benchmarks.devices import pods_with_device_claims
from benchmarks.lifelike import lifelike_node, lifelike_pod
from benchmarks.objects import ZONE_LABEL, ZONES, make_cluster_node, make_job_pod, node_name
from benchmarks.volumes import pods_with_bound_volumes
from phalanx.testing.builders import Manifest, make_pod_group

NODES = 5000


class Arrival(Enum):
    BACKLOG = "all wait for the scheduler to start"
    ONE_AT_A_TIME = "each after the one before is bound"
    STREAM = "at a fixed rate, while older ones are deleted and nodes report their status"


@dataclass(frozen=True)
class Workload:
    description: str
    pods: int
    build: Callable[[int, str], list[Manifest]]  # From a pod count and a scheduler's name.
    arrival: Arrival = Arrival.BACKLOG
    nodes: int = NODES
    background: Callable[[int, str], list[Manifest]] = lambda count, scheduler: []
    """Made before the pods, from the same arguments, and not waited for."""
    make_node: Callable[[int], Manifest] = make_cluster_node
    most_a_node: int = 50
    """How many of its pods a small cluster is given for each node."""

    def sized(self, scale: float, nodes: int | None) -> "Workload":
        nodes = scaled(nodes or self.nodes, scale)
        return replace(self, nodes=nodes, pods=min(scaled(self.pods, scale), nodes * self.most_a_node))


def scaled(count: int, scale: float) -> int:
    """At least 5, so that every zone has a node."""
    return max(5, round(count * scale))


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


def lifelike_pods(count: int, scheduler: str) -> list[Manifest]:
    """Jobs of two pods, with requests, an image and rules drawn at random."""
    pods = []
    for index in range(count):
        dice = Random(job := f"job-{index // 2:05}")
        shape: dict[str, Any] = {
            "cpu": f"{dice.randrange(100, 3000, 10)}m",
            "memory": f"{dice.randrange(128, 8192, 64)}Mi",
            "gpus": dice.choice([0, 0, 0, 0, 1, 2]),
            "image": f"registry.example/research/trainer:build-{dice.randrange(2000)}",
            "nodeSelector": dice.choice([None, {ZONE_LABEL: dice.choice(ZONES)}]),
            "tolerations": [{"key": f"team-{dice.randrange(40)}", "operator": "Exists"}],
        }
        pods.append(lifelike_pod(make_job_pod(job, index % 2, scheduler=scheduler, **shape)))
    return pods


def make_lifelike_node(index: int) -> Manifest:
    return lifelike_node(make_cluster_node(index), index)


def gpu_gangs(size: int, count: int, scheduler: str, gpus: int = 1, **pod: Any) -> list[Manifest]:
    """The last gang is smaller if `size` does not divide `count`."""
    sizes = {f"gang-{first // size:05}": min(size, count - first) for first in range(0, count, size)}
    return [make_pod_group(gang, members) for gang, members in sizes.items()] + [
        make_job_pod(gang, i, scheduler=scheduler, group=gang, gpus=gpus, cpu="2", memory="8Gi", **pod)
        for gang, members in sizes.items()
        for i in range(members)
    ]


def spread_pods(count: int, scheduler: str) -> list[Manifest]:
    selector = {"matchLabels": {"job-name": "spread"}}
    rule = {
        "maxSkew": 1,
        "topologyKey": ZONE_LABEL,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    return [
        make_job_pod(
            "spread", i, scheduler=scheduler, cpu="500m", memory="1Gi", topologySpreadConstraints=[rule]
        )
        for i in range(count)
    ]


def app_pod(job: str, index: int, apps: int, scheduler: str, **pod: Any) -> Manifest:
    """One of an app whose pods must not share a host, and would like to share a zone. Apps take turns."""
    labels = {"app": f"app-{index % apps}"}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    near = {"weight": 50, "podAffinityTerm": apart | {"topologyKey": ZONE_LABEL}}
    affinity = {
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
        "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]},
    }
    return make_job_pod(
        job, index, labels, scheduler=scheduler, cpu="500m", memory="1Gi", affinity=affinity, **pod
    )


def affinity_pods(count: int, scheduler: str, apps: int = 50) -> list[Manifest]:
    return [app_pod("apps", i, apps, scheduler) for i in range(count)]


def preemptors(count: int, scheduler: str) -> list[Manifest]:
    return [make_job_pod("urgent", i, scheduler=scheduler, cpu="24", priority=100) for i in range(count)]


def cpu_hogs(nodes: int, scheduler: str) -> list[Manifest]:
    """Four fill a node. With no grace period they go without a kubelet, which would compete for the cores."""
    return [
        make_job_pod(
            "hog", i, scheduler=scheduler, cpu="8", node=node_name(i // 4), terminationGracePeriodSeconds=0
        )
        for i in range(4 * nodes)
    ]


def lone_gpu_hogs(nodes: int) -> list[Manifest]:
    return [make_job_pod("hog", i, gpus=2, node=node_name(i // 4), phase="Running") for i in range(4 * nodes)]


def ganged_gpu_hogs(nodes: int) -> list[Manifest]:
    """Gangs of 8, each on two nodes."""
    return [make_pod_group(f"hog-{i}", 8) for i in range((nodes + 1) // 2)] + [
        make_job_pod(
            f"hog-{i // 8}", i, group=f"hog-{i // 8}", gpus=2, node=node_name(i // 4), phase="Running"
        )
        for i in range(4 * nodes)
    ]


def impossible_pods(count: int, scheduler: str) -> list[Manifest]:
    return [make_job_pod("big", i, scheduler=scheduler, cpu="64") for i in range(count)]


def blocked_gangs(count: int, scheduler: str) -> list[Manifest]:
    """One gang of 2 for every ten pods."""
    return gpu_gangs(2, count // 5, scheduler, gpus=16)


WORKLOADS = {
    "equal": Workload("equal pods", 10_000, equal_pods),
    "different": Workload("all different requests, zone selectors", 5000, different_pods, most_a_node=10),
    "gangs-8": Workload("GPU pods in gangs of 8", 5000, partial(gpu_gangs, 8), most_a_node=8),
    "gangs-1000": Workload("GPU pods in gangs of 1,000", 5000, partial(gpu_gangs, 1000), most_a_node=8),
    "spread": Workload("a hard zone spread", 5000, spread_pods),
    "affinity": Workload("50 apps with host anti-affinity and preferred zone affinity", 5000, affinity_pods),
    "volumes": Workload(
        "a bound zonal CSI volume each, under attach limits", 5000, pods_with_bound_volumes, most_a_node=20
    ),
    "devices": Workload(
        "a claim for one of 8 GPUs a node each", 2500, pods_with_device_claims, nodes=500, most_a_node=5
    ),
    "preemption": Workload(
        "preemptors with 3 victims each", 1000, preemptors, nodes=1000, background=cpu_hogs, most_a_node=1
    ),
    "behind": Workload(
        "equal pods behind as many that can never fit", 10_000, equal_pods, background=impossible_pods
    ),
    "blocked": Workload(
        "equal pods behind 1,000 blocked gangs", 10_000, equal_pods, background=blocked_gangs
    ),
    "latency": Workload("one pod at a time", 200, equal_pods, Arrival.ONE_AT_A_TIME),
    "lifelike": Workload(
        "10 KB pods of 2,500 shapes", 5000, lifelike_pods, make_node=make_lifelike_node, most_a_node=10
    ),
    "stream": Workload(
        "lifelike pods coming and going, and node status churn",
        2000,
        lifelike_pods,
        Arrival.STREAM,
        make_node=make_lifelike_node,
    ),
}
