"""Small gangs that come and go steadily, in the engine alone. No two ask for the same."""

from collections import deque
from collections.abc import Iterator, Mapping
from random import Random

from benchmarks.objects import make_cluster_node, make_job_pod, node_name
from benchmarks.report import Figures, Row
from benchmarks.rig import Decoded, Rig, decoded
from benchmarks.workloads import NODES, gpu_gangs, scaled
from phalanx.framework import RationingPlugin
from phalanx.model import PODS, TOPOLOGY_REQUIRED
from phalanx.testing.builders import Manifest, make_pod_group

_RACK, _NODES_A_RACK = "example.com/rack", 25
_SECONDS, _LIFE = 30, 10


def _node(index: int, second: int = 0) -> Manifest:
    node = make_cluster_node(index)
    node["metadata"]["labels"][_RACK] = f"rack-{index // _NODES_A_RACK}"
    node["metadata"] |= {"uid": node_name(index), "annotations": {"example.com/seen": str(second)}}
    return node


def _gang(name: str, dice: Random, has_head: bool, rules: Mapping[str, str]) -> Iterator[Manifest]:
    size = dice.choice((2, 2, 4, 4, 8))
    group = make_pod_group(name, size)
    group["metadata"]["annotations"] = dict(rules)
    yield group
    cpu, memory, gpus = (
        f"{dice.randrange(500, 4000)}m",
        f"{dice.randrange(1000, 9000)}Mi",
        2 ** dice.randrange(3),
    )
    for index in range(size):
        own = 0 if has_head and not index else gpus
        yield make_job_pod(
            name, index, group=name, cpu=cpu, memory=memory, gpus=own, activeDeadlineSeconds=60
        )


def _microseconds_a_pod(
    nodes: int, *, has_head: bool = False, rules: Mapping[str, str] = {}, is_held: bool = False
) -> float:
    """Half the nodes are busy for a day. With `is_held`, a gang waits for more than the other half."""
    busy = (
        make_job_pod("old", i, gpus=8, node=node_name(i), activeDeadlineSeconds=86400)
        for i in range(0, nodes, 2)
    )
    rig, dice = Rig(0, [*map(_node, range(nodes)), *busy]), Random(0)
    if is_held:
        rig.take(decoded(gpu_gangs(nodes // 2 + 2, nodes // 2 + 2, "phalanx", gpus=8)))
        rig.now += 60
        rig.settle()
    alive: deque[Decoded] = deque()
    seconds, pods, gangs_a_second = 0.0, 0, min(max(nodes // 50, 1), 40)
    for second in range(1, _SECONDS + 1):
        rig.now += 1
        confirmed: Decoded = [(PODS, pod.on(node)) for pod, node in rig.binds]
        pods += len(rig.binds)
        rig.binds.clear()
        for kind, each in alive.popleft() if len(alive) == _LIFE else ():
            rig.engine.delete(kind, each.key)
        names = (f"job-{second}-{index}" for index in range(gangs_a_second))
        alive.append(decoded(each for name in names for each in _gang(name, dice, has_head, rules)))
        churn = decoded(_node(index, second) for index in dice.sample(range(nodes), min(nodes // 100, 50)))
        seconds += rig.take([*confirmed, *churn, *alive[-1]])
    plugins = rig.shared.frameworks["phalanx"].plugins.values()
    if is_held and not any(each.holding() for each in plugins if isinstance(each, RationingPlugin)):
        raise RuntimeError("no room was held")
    return 1e6 * seconds / (pods + len(rig.binds))


def _figures(scale: float) -> Figures:
    nodes, in_a_rack = scaled(NODES, scale), {TOPOLOGY_REQUIRED: _RACK}
    figures = {
        f"us_a_pod_on_{size:,}_nodes": _microseconds_a_pod(scaled(size, scale))
        for size in (100, NODES, 50_000)
    }
    return figures | {
        "us_a_pod_with_a_head_in_each_gang": _microseconds_a_pod(nodes, has_head=True),
        "us_a_pod_with_a_required_rack": _microseconds_a_pod(nodes, rules=in_a_rack),
        "us_a_pod_as_backfill_in_held_room": _microseconds_a_pod(nodes, is_held=True),
    }


GANG_STREAM_ROWS = {"engine-gang-stream": Row("small gangs coming and going, while nodes change", _figures)}
