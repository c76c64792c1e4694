"""The what-if commands on the sizes that have targets."""

import json
import random
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import workloads
from benchmarks.objects import ZONE_LABEL, ZONES, make_cluster_node, make_job_pod, node_name
from benchmarks.report import Figures, Row
from benchmarks.what_if_commands import time_commands
from benchmarks.what_if_runs import ask, expect, timed, write_list
from benchmarks.workloads import NODES, scaled
from phalanx.testing import spread
from phalanx.testing.builders import Manifest, make_pod

_NAME = "phalanx"
_PODS = 50_000
_COPIES_A_NODE = 20
_COPY: dict[str, Any] = {"cpu": f"{32_000 // _COPIES_A_NODE}m", "memory": "1Gi"}
_APP = {"app": "copy"}


def mixed_pods(count: int) -> list[Manifest]:
    """Two fifths replicas, one fifth all different, one fifth in gangs, and a tenth each spread and apart."""
    tenth = count // 10
    return [
        *workloads.different_pods(2 * tenth, _NAME),
        *workloads.gpu_gangs(8, 2 * tenth, _NAME),
        *workloads.spread_pods(tenth, _NAME),
        *workloads.affinity_pods(tenth, _NAME),
        *workloads.equal_pods(count - 6 * tenth, _NAME),
    ]


def scattered_pods(count: int, nodes: int) -> Iterator[Manifest]:
    """Jobs of 25 pods and of many sizes, on random nodes, which they fill by about two fifths."""
    dice = random.Random(0)
    for index in range(count):
        job, node = index // 25, node_name(dice.randrange(nodes))
        cpu, memory = f"{100 + job * 37 % 2400}m", f"{256 + job * 91 % 8000}Mi"
        yield make_job_pod(f"job-{job}", index % 25, cpu=cpu, memory=memory, node=node, phase="Running")


def _write_cluster(path: Path, nodes: int, others: Iterable[Manifest] = ()) -> Path:
    return write_list(path, chain(map(make_cluster_node, range(nodes)), others))


def _what_if(scale: float) -> Figures:
    nodes, pods = scaled(NODES, scale), scaled(_PODS, scale)
    figures = timed("help", "--help")[0]
    with TemporaryDirectory() as folder:
        cluster, template = Path(folder, "cluster.json"), Path(folder, "pod.json")
        template.write_text(json.dumps(make_pod("copy", **_COPY)))

        times, answer = ask(
            "fits_on_10_nodes", "fits", "--from", _write_cluster(cluster, 10), "--pod", template
        )
        expect("nodes", len(answer["nodes"]), 10)
        figures |= times

        times, answer = ask(
            "capacity", "capacity", "--from", _write_cluster(cluster, nodes), "--pod", template
        )
        expect("replicas", answer["replicas"], nodes * _COPIES_A_NODE)
        figures |= times

        pod = make_pod("copy", labels=_APP, **_COPY, topologySpreadConstraints=[spread(ZONE_LABEL, _APP)])
        template.write_text(json.dumps(pod))
        even = _write_cluster(cluster, nodes - nodes % len(ZONES))
        times, answer = ask("capacity_with_a_spread", "capacity", "--from", even, "--pod", template)
        expect("replicas", answer["replicas"], (nodes - nodes % len(ZONES)) * _COPIES_A_NODE)
        figures |= times

        for suffix, part in (("", 1), ("_a_tenth", 10)):
            count = pods // part
            times, answer = ask(
                f"simulate{suffix}", "simulate", "--from", _write_cluster(cluster, nodes, mixed_pods(count))
            )
            expect("placements", len(answer["placements"]), count)
            figures |= times

            some_nodes = scaled(nodes, 1 / part)
            _write_cluster(cluster, some_nodes, scattered_pods(count, some_nodes))
            times, answer = ask(f"compress{suffix}", "compress", "--from", cluster)
            figures |= times | {f"compress{suffix}_{key}": len(answer[key]) for key in ("nodes", "moves")}
    return figures


WHAT_IF_ROWS = {
    "what-if": Row("Whole commands on 5,000 nodes: 100,000 replicas, or 50,000 pods", _what_if),
    "commands": Row(
        "Every command on a lifelike cluster, small (100 nodes) and large (5,000)", time_commands
    ),
}
