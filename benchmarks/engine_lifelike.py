"""The engine on inputs that it was not tuned to: many shapes, steady turnover, and nodes that change."""

from collections.abc import Callable

from benchmarks import workloads
from benchmarks.mixed import App, MixedCluster, draw_image
from benchmarks.report import Figures
from benchmarks.rig import Rig, decoded
from benchmarks.workloads import scaled
from phalanx.model import NODES, PODS
from phalanx.testing import taint

_APPS, _ARRIVALS, _BACKLOG = 3000, 3000, 1000
_REPLICAS = 20
_TICK, _TICKS, _PODS_A_TICK = 0.1, 200, 10
# Fewer would leave some pool without a node in some zone.
_FEWEST = 105


def _cluster(scale: float) -> MixedCluster:
    return MixedCluster(max(scaled(workloads.NODES, scale), _FEWEST), max(scaled(_APPS, scale), _FEWEST))


def bursts(scale: float) -> Figures:
    """Pods arrive all at once in a cluster that has room."""
    cluster, count = _cluster(scale), scaled(_ARRIVALS, scale)
    rig, apps = Rig(0, cluster.objects(0, 0.7)), list(cluster.apps.values())
    figures = {"start_up_ms": 1000 * rig.start_up, "running_pods": len(rig.shared.cache.pods)}
    for name, run in (("shuffled", 1), (f"in_runs_of_{_REPLICAS}", _REPLICAS)):
        chosen = cluster.dice.choices(apps, k=-(-count // run))
        pods = [cluster.pod(app) for app in chosen for _ in range(min(run, cluster.size // 20))]
        figures[f"{name}_pods_per_second"] = len(pods) / rig.place(pods)
    return figures


class Turnover:
    """A nearly full cluster in which each pod that ends is replaced, and GPU pods wait in line."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._cluster = cluster = _cluster(scale)
        self._dice = cluster.dice
        self.rig = Rig(0, cluster.objects(0.85, 1))
        self._running = list(self.rig.shared.cache.pods)
        gpu_apps = [app for app in cluster.apps.values() if app.gpus]
        self._arrive(self._dice.choices(gpu_apps, k=scaled(2 * _BACKLOG, scale)))
        self._absent: list[int] = []

    @property
    def waiting(self) -> int:
        return len(self.rig.engine.intake.unit_of)

    def pods_per_second(self, disturb: Callable[[], float] = lambda: 0) -> float:
        """`disturb` is called in each tick, and returns the CPU seconds that it cost the engine."""
        ticks, waiting, seconds = scaled(_TICKS, min(self._scale, 1)), self.waiting, 0.0
        for _ in range(ticks):
            self.rig.now += _TICK
            ended = [self._running.pop(self._dice.randrange(len(self._running))) for _ in range(_PODS_A_TICK)]
            for pod in ended:
                self.rig.engine.delete(PODS, pod.key)
            seconds += disturb() + self._arrive([self._cluster.apps[pod.labels["app"]] for pod in ended])
        placed = ticks * _PODS_A_TICK + waiting - self.waiting
        if placed < 0.8 * ticks * _PODS_A_TICK:
            raise RuntimeError(f"only {placed} of {ticks * _PODS_A_TICK} pods were bound")
        return placed / seconds

    def heartbeats(self) -> float:
        """Each node reports every ten seconds, with nothing new that scheduling reads."""
        count = round(self._cluster.size * _TICK / 10)
        return self.rig.take(decoded(self._cluster.node(self._any_node()) for _ in range(count)))

    def node_changes(self) -> float:
        """One node gets a new image, condition, taint or label, or goes, or comes back."""
        node, dice = self._cluster.node(index := self._any_node()), self._dice
        match dice.choice(["image", "image", "image", "condition", "taint", "label", "presence"]):
            case "image":
                name, size = draw_image(dice)
                node["status"]["images"][-1] = {"names": [name], "sizeBytes": size}
            case "condition":
                node["status"]["conditions"] += [{"type": "DiskPressure", "status": "True"}]
                node["spec"]["taints"] += [taint("node.kubernetes.io/disk-pressure")]
            case "taint":
                node["spec"]["taints"] += [taint("maintenance", str(index), "PreferNoSchedule")]
            case "label":
                node["metadata"]["labels"]["driver"] = str(dice.randrange(5))
            case "presence" if self._absent:
                node = self._cluster.node(self._absent.pop())
            case _:
                self._absent.append(index)
                self.rig.engine.delete(NODES, node["metadata"]["name"])
                return self.rig.take([])
        return self.rig.take(decoded([node]))

    def _any_node(self) -> int:
        return self._dice.randrange(self._cluster.size)

    def _arrive(self, apps: list[App]) -> float:
        """Includes the watch's confirmation of every bind that follows."""
        rig = self.rig
        seconds = rig.take(decoded(map(self._cluster.pod, apps)))
        while bound := [pod.on(node) for pod, node in rig.binds]:
            rig.binds.clear()
            self._running += bound
            seconds += rig.take([(PODS, pod) for pod in bound])
        return seconds


def turnover(scale: float) -> Figures:
    steady = Turnover(scale)
    return {
        "turnover_pods_per_second": steady.pods_per_second(),
        "with_heartbeats": steady.pods_per_second(steady.heartbeats),
        "with_a_node_change_for_ten_pods": steady.pods_per_second(steady.node_changes),
        "waiting_pods": steady.waiting,
    }


def lifelike(scale: float) -> Figures:
    return bursts(scale) | turnover(scale)
