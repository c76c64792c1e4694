"""A cluster of several kinds of node and thousands of workloads, all drawn at random."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any, NamedTuple

from benchmarks.objects import ZONE_LABEL, ZONES, make_job_pod, node_name
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import node_affinity, node_term, pod_affinity, pod_term, spread, taint
from phalanx.testing.builders import Manifest, make_node, make_pod, make_service

_IMAGES, _IMAGES_A_NODE, _TEAMS = 2000, 30, 40


class Pool(NamedTuple):
    name: str
    cpu: int
    gib: int
    gpus: int = 0
    is_tainted: bool = False


_SMALL, _LARGE = Pool("small", 16, 64), Pool("large", 64, 256)
_MEMORY, _GPU = Pool("memory", 32, 512, is_tainted=True), Pool("gpu", 96, 768, 8, is_tainted=True)
_POOLS = (_SMALL, _SMALL, _SMALL, _LARGE, _LARGE, _MEMORY, _GPU)


@dataclass(frozen=True)
class App:
    """A Deployment with its Service, or a Job."""

    name: str
    pool: Pool
    is_job: bool
    millicores: int
    mib: int
    gpus: int
    fields: dict[str, Any]

    def pod(self, serial: int, **fields: Any) -> Manifest:
        fields |= self.fields | {"cpu": f"{self.millicores}m", "memory": f"{self.mib}Mi", "gpus": self.gpus}
        if self.is_job:
            return make_job_pod(self.name, serial, {"app": self.name}, **fields)
        pod = make_pod(f"{self.name}-{serial}", labels=self._replica_labels, **fields)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name, "uid": self.name}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return pod

    def selecting_objects(self) -> list[Manifest]:
        """What default spreading reads."""
        namespace = self.fields["namespace"]
        replica_set = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": self.name, "namespace": namespace},
            "spec": {"selector": {"matchLabels": self._replica_labels}},
        }
        service = make_service(self.name, {"app": self.name}, namespace=namespace)
        return [] if self.is_job else [replica_set, service]

    @property
    def _replica_labels(self) -> dict[str, str]:
        return {"app": self.name, "pod-template-hash": self.name[::-1]}


class MixedCluster:
    def __init__(self, nodes: int, apps: int) -> None:
        self.dice = Random(0)
        self.size = nodes
        self.apps = {app.name: app for app in map(self._draw_app, range(apps))}
        self._serials = count()

    def objects(self, least_load: float, most_load: float) -> Iterator[Manifest]:
        """Each node runs pods up to a share of its cpu, memory or GPUs that is drawn from this range."""
        yield from map(self.node, range(self.size))
        for app in self.apps.values():
            yield from app.selecting_objects()
        tenants = {pool: [app for app in self.apps.values() if app.pool is pool] for pool in _POOLS}
        for index in range(self.size):
            pool, load, used = _pool_of(index), self.dice.uniform(least_load, most_load), Counter[str]()
            while True:
                app = self.dice.choice(tenants[pool])
                used.update(cpu=app.millicores, memory=app.mib, gpus=app.gpus)
                shares = used["cpu"] / 1000 / pool.cpu, used["memory"] / 1024 / pool.gib, used["gpus"] / 8
                if max(shares) > load:
                    break
                yield self.pod(app, node=node_name(index), phase="Running")

    def pod(self, app: App, **fields: Any) -> Manifest:
        return app.pod(next(self._serials), **fields)

    def node(self, index: int) -> Manifest:
        """The same for the same index. As on real machines, allocatable memory differs a little."""
        pool, dice = _pool_of(index), Random(index)
        taints = [taint("pool", pool.name)] if pool.is_tainted else []
        taints += [taint("spot", effect="PreferNoSchedule")] if dice.random() < 0.1 else []
        node = make_node(
            node_name(index),
            cpu=pool.cpu,
            memory=f"{pool.gib * 2**20 + dice.randrange(4096)}Ki",
            gpus=pool.gpus,
            labels={ZONE_LABEL: ZONES[index % len(ZONES)], "pool": pool.name, "kubernetes.io/os": "linux"},
            taints=taints,
            images=dict(draw_image(dice) for _ in range(_IMAGES_A_NODE)),
        )
        node["metadata"]["uid"] = node_name(index)
        return node

    def _draw_app(self, index: int) -> App:
        dice, name, pool = self.dice, f"app-{index}", _pool_of(index)
        is_job = dice.random() < (0.8 if pool.gpus else 0.3)
        own, affinity = {"app": name}, Manifest()
        tolerations = [taint("pool", pool.name)] if pool.is_tainted else []
        tolerations += [taint(f"team-{dice.randrange(_TEAMS)}")] if dice.random() < 0.2 else []
        selector = {"pool": pool.name} if pool.is_tainted or dice.random() < 0.3 else None
        if dice.random() < 0.2:
            zones = node_term(ZONE_LABEL, "In", *dice.sample(ZONES, 3))
            wish = dice.randint(1, 100), node_term(ZONE_LABEL, "In", dice.choice(ZONES))
            affinity |= node_affinity(zones, preferred=[wish])
        if not is_job and dice.random() < 0.3:
            apart = pod_term(HOSTNAME_LABEL, own)
            affinity |= dice.choice([pod_affinity(apart=[apart]), pod_affinity(preferred=[(-100, apart)])])
        has_own_spread = not is_job and dice.random() < 0.25
        fields = {
            "namespace": f"team-{dice.randrange(_TEAMS)}",
            "image": draw_image(dice)[0],
            "tolerations": tolerations,
            "nodeSelector": selector,
            "affinity": affinity,
            "topologySpreadConstraints": (
                [spread(ZONE_LABEL, own, 2, hard=dice.random() < 0.5)] if has_own_spread else None
            ),
        }
        gpus = dice.choice([1, 1, 2, 4]) if pool.gpus else 0
        return App(
            name, pool, is_job, dice.randrange(100, 6000, 50), dice.randrange(128, 16384), gpus, fields
        )


def draw_image(dice: Random) -> tuple[str, int]:
    """A name and a size. A few are on most nodes, and most are on a few."""
    number = int(_IMAGES ** dice.random())
    return f"registry.example/images/app:build-{number}", 10**8 + number * 10**6


def _pool_of(index: int) -> Pool:
    return _POOLS[index % len(_POOLS)]
