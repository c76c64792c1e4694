"""A made-up shared cluster: five kinds of node, and teams' services, jobs and gangs, of which some wait."""

import time
import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from benchmarks.lifelike import lifelike_node, lifelike_pod
from benchmarks.objects import ZONE_LABEL, ZONES, make_job_pod, node_name
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import (
    GPU,
    make_disruption_budget,
    make_namespace,
    make_node,
    make_pod_group,
    make_priority_class,
    make_quota,
    pod_affinity,
    pod_term,
    spread,
    taint,
)
from phalanx.testing.builders import Manifest

_POOL_LABEL = "node.kubernetes.io/instance-type"
_RUNNING_A_NODE = 5
_WAITING_A_NODE = 0.4
_PRIORITIES = (0, 100, 1000)
_LOOKS_FOR_ROOM = 30
_DAY = 24 * 3600


class _Size(NamedTuple):
    millicores: int
    mebibytes: int
    gpus: int = 0


_POOLS = {
    "small": _Size(8_000, 32 * 1024),
    "standard": _Size(32_000, 128 * 1024),
    "memory": _Size(64_000, 512 * 1024),
    "gpu-4x": _Size(48_000, 192 * 1024, 4),
    "gpu-8x": _Size(96_000, 1024 * 1024, 8),
}
_TURNS = ("gpu-8x", "standard", "small", "gpu-4x", "memory", "gpu-8x", "standard", "small")
_AGENT = _Size(100, 200)


def shared_cluster(nodes: int) -> Iterator[Manifest]:
    """Each node has an agent and about five more pods. Two pods wait for every five nodes."""
    return _Cluster(nodes).objects()


class _Cluster:
    def __init__(self, nodes: int) -> None:
        self._dice, self._now = Random(nodes), time.time()
        self._pool_of = {node_name(index): _TURNS[index % len(_TURNS)] for index in range(nodes)}
        self._free = {name: list(_POOLS[pool]) for name, pool in self._pool_of.items()}
        self._by_gpus = {
            has_gpus: [name for name, free in self._free.items() if bool(free[2]) == has_gpus]
            for has_gpus in (False, True)
        }
        self._teams = [f"team-{index}" for index in range(max(nodes // 100, 4))]
        self._pods = Counter[bool]()
        """By whether they wait."""

    def objects(self) -> Iterator[Manifest]:
        nodes, gpus = len(self._free), sum(free[2] for free in self._free.values())
        yield from map(make_priority_class, _PRIORITIES)
        yield from map(make_namespace, self._teams)
        yield from (make_quota(team, gpus // len(self._teams), gpus // 2) for team in self._teams)
        yield from map(self._node, range(nodes))
        yield from self._agents()
        serials = count()
        for waits, pods_a_node in ((False, _RUNNING_A_NODE), (True, _WAITING_A_NODE)):
            kinds, weights = (self._service, self._job, self._gang), (1, 3, 4) if waits else (5, 3, 2)
            while self._pods[waits] < nodes * pods_a_node:
                (make,) = self._dice.choices(kinds, weights)
                yield from make(f"work-{next(serials)}", self._dice.choice(self._teams), waits)

    def _node(self, index: int) -> Manifest:
        name = node_name(index)
        size = _POOLS[pool := self._pool_of[name]]
        labels = {ZONE_LABEL: ZONES[index % len(ZONES)], _POOL_LABEL: pool, "rack": f"rack-{index // 40}"}
        node = make_node(
            name,
            cpu=f"{size.millicores}m",
            memory=f"{size.mebibytes}Mi",
            gpus=size.gpus,
            labels=labels,
            taints=[taint(GPU)] if size.gpus else None,
            unschedulable=index % 97 == 50,
        )
        return lifelike_node(node, index)

    def _agents(self) -> Iterator[Manifest]:
        for index, (name, free) in enumerate(self._free.items()):
            _take(free, _AGENT)
            yield self._pod("agent", index, "DaemonSet", _AGENT, name, tolerations=[{"operator": "Exists"}])

    def _service(self, name: str, team: str, waits: bool) -> Iterator[Manifest]:
        dice, app = self._dice, {"app": name}
        rules: list[dict[str, Any]] = [
            {},
            {"topologySpreadConstraints": [spread(ZONE_LABEL, app, 3, hard=dice.random() < 0.5)]},
            {"affinity": pod_affinity(apart=[pod_term(HOSTNAME_LABEL, app)])},
            {"affinity": pod_affinity(preferred=[(-50, pod_term(HOSTNAME_LABEL, app))])},
        ]
        size = _Size(dice.randrange(100, 4000, 50), dice.randrange(128, 12_000, 64))
        if dice.random() < 0.3:
            yield make_disruption_budget(name, app, allowed=1, namespace=team)
        pod = {"namespace": team, "labels": app, "priority": _PRIORITIES[-1], **dice.choice(rules)}
        yield from self._replicas(name, "ReplicaSet", size, self._some(60), waits, **pod)

    def _job(self, name: str, team: str, waits: bool) -> Iterator[Manifest]:
        dice = self._dice
        gpus = dice.choice((0, 0, 0, 1, 2))
        largest = 60_000 if waits else 8000
        size = _Size(dice.randrange(500, largest, 100), dice.randrange(512, 40_000, 256), gpus)
        pod = {"namespace": team, "priority": dice.choice(_PRIORITIES[:2])}
        yield from self._replicas(name, "Job", size, self._some(100), waits, **pod)

    def _gang(self, name: str, team: str, waits: bool) -> Iterator[Manifest]:
        dice = self._dice
        gpus = dice.choice((1, 2, 4, 8, 8))
        size = _Size(gpus * dice.randrange(4000, 11_000, 500), gpus * dice.randrange(16, 48) * 1024, gpus)
        pod = {"namespace": team, "priority": dice.choice(_PRIORITIES[:2]), "group": name}
        if members := list(self._replicas(name, "Job", size, 2 * self._some(32), waits, **pod)):
            yield make_pod_group(name, len(members), namespace=team)
            yield from members

    def _some(self, most: int) -> int:
        """Mostly few, and now and then many."""
        return min(int(2 * self._dice.paretovariate(1.1)), most, max(len(self._free) // 10, 2))

    def _replicas(
        self, name: str, owner: str, size: _Size, replicas: int, waits: bool, **pod: Any
    ) -> Iterator[Manifest]:
        """Running ones go to different nodes that have room, while those can be found."""
        candidates = self._by_gpus[bool(size.gpus)]
        drawn = self._dice.sample(candidates, min(replicas + _LOOKS_FOR_ROOM, len(candidates)))
        roomy = (node for node in drawn if _take(self._free[node], size))
        pod["tolerations"] = [taint(GPU)] if size.gpus else None
        made = self._now - self._dice.randrange(60, 3600 if waits else 7 * _DAY)
        for index in range(replicas):
            node = None if waits else next(roomy, None)
            if waits or node:
                self._pods[waits] += 1
                yield self._pod(name, index, owner, size, node, made, **pod)

    def _pod(
        self, name: str, index: int, owner: str, size: _Size, node: str | None, made: float = 0, **pod: Any
    ) -> Manifest:
        cpu, memory = f"{size.millicores}m", f"{size.mebibytes}Mi"
        image = f"registry.example/research/trainer:build-{uuid.uuid5(uuid.NAMESPACE_OID, name).int % 2000}"
        manifest = make_job_pod(
            name, index, cpu=cpu, memory=memory, gpus=size.gpus, node=node, image=image, **pod
        )
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(made or self._now - 30 * _DAY))
        manifest["metadata"]["creationTimestamp"] = moment
        if owner != "Job":
            manifest["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "kind": owner}
        if node:
            conditions = [
                {"type": kind, "status": "True", "lastTransitionTime": moment}
                for kind in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
            ]
            manifest["status"] = {"phase": "Running", "startTime": moment, "conditions": conditions}
        return lifelike_pod(manifest)


def _take(free: list[int], size: _Size) -> bool:
    if has_room := all(map(int.__ge__, free, size)):
        free[:] = map(int.__sub__, free, size)
    return has_room
