"""One large gang with topology rules, in the engine alone: racks of 25 nodes, and 10 racks to a block."""

from collections.abc import Iterator
from random import Random

from benchmarks.objects import make_cluster_node, make_job_pod, node_name
from benchmarks.report import Figures, Row
from benchmarks.rig import Rig, decoded
from benchmarks.workloads import NODES, gpu_gangs, lone_gpu_hogs, scaled
from phalanx.engine.units import Place
from phalanx.model import HOSTNAME_LABEL
from phalanx.model.pod_group import TOPOLOGY_PREFERRED, TOPOLOGY_REQUIRED
from phalanx.testing import spread
from phalanx.testing.builders import Manifest

_RACK, _BLOCK = "example.com/rack", "example.com/block"
_RACKS_A_BLOCK = 10
_TWO_LEVELS = {TOPOLOGY_PREFERRED: f"{_RACK},{_BLOCK}"}
_IN_A_BLOCK = {TOPOLOGY_REQUIRED: _BLOCK, TOPOLOGY_PREFERRED: _RACK}


def _figures(scale: float) -> Figures:
    nodes, size, rack = scaled(NODES, scale), scaled(1000, scale), scaled(25, scale)
    block = rack * _RACKS_A_BLOCK

    def cluster() -> Iterator[Manifest]:
        for index in range(nodes):
            node = make_cluster_node(index)
            node["metadata"]["labels"] |= {_RACK: f"rack-{index // rack}", _BLOCK: f"block-{index // block}"}
            yield node

    def uneven_load() -> Iterator[Manifest]:
        """Each rack is busy to another degree, so that the choice is a real one."""
        dice = Random(0)
        for first in range(0, nodes, rack):
            busy = dice.uniform(0.1, 0.8)
            for index in range(first, min(first + rack, nodes)):
                if dice.random() < busy:
                    yield make_job_pod("load", index, gpus=dice.randint(1, 8), node=node_name(index))

    def gang(rules: dict[str, str], gpus: int, priority: int | None = None) -> list[Manifest]:
        group, *pods = gpu_gangs(size, size, "phalanx", gpus, priority=priority)
        group["metadata"]["annotations"] = dict(rules)
        return [group, *pods]

    figures = {}
    for name, rules, gpus in (
        ("no_rule", {}, 8),
        ("preferred_rack_and_block,_8_GPUs_a_pod", _TWO_LEVELS, 8),
        ("preferred_rack_and_block,_1_GPU_a_pod", _TWO_LEVELS, 1),
        ("required_block_and_preferred_rack", _IN_A_BLOCK, 1),
    ):
        figures[f"{name}_ms"] = 1000 * Rig(0, [*cluster(), *uneven_load()]).place(gang(rules, gpus))

    rig = Rig(0, [*cluster(), *uneven_load()])
    figures["too_large_for_any_block_ms"] = 1000 * rig.take(decoded(gang(_IN_A_BLOCK, 8, priority=100)))
    if rig.binds or rig.client.evictions:
        raise RuntimeError("a gang that fits in no block was given room")

    rig = Rig(0, [*cluster(), *lone_gpu_hogs(nodes)])
    figures["preempt_for_a_block_ms"] = 1000 * rig.take(decoded(gang(_IN_A_BLOCK, 1, priority=100)))
    if len({int(name.rpartition("-")[2]) // block for name in rig.shared.nominator.by_node}) != 1:
        raise RuntimeError("the gang was not given room in one block")
    return figures | _hopeless(nodes)


def _hopeless(nodes: int) -> Figures:
    """Four members that must both share a node and spread. No estimate sees that, so each node is tried."""
    apart = spread(HOSTNAME_LABEL, {"job-name": "gang-00000"})
    group, *pods = gpu_gangs(4, 4, "phalanx", priority=100, topologySpreadConstraints=[apart])
    group["metadata"]["annotations"] = {TOPOLOGY_REQUIRED: HOSTNAME_LABEL}
    rig = Rig(nodes, (make_job_pod("low", index, gpus=1, node=node_name(index)) for index in range(nodes)))
    turns = [rig.take(decoded([group, *pods]))]
    while not rig.engine.intake.pending()[Place.PARKED]:
        rig.now = rig.engine.next_due
        turns.append(rig.take([]))
    return {"hopeless_on_every_node_ms": 1000 * sum(turns), "its_longest_turn_ms": 1000 * max(turns)}


TOPOLOGY_ROWS = {"engine-topology": Row("one gang of 1,000 with a two-level topology", _figures)}
