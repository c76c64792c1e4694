"""Every command that reads a cluster, on one that is as large and as mixed as a real one."""

import json
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.objects import node_name
from benchmarks.report import Figures
from benchmarks.what_if_cluster import shared_cluster
from benchmarks.what_if_runs import ask, expect, first_data, write_list
from benchmarks.workloads import NODES, scaled
from phalanx.testing import make_pod
from phalanx.testing.sandbox import Sandbox

# Filling an API server takes far longer than reading it, so the large live cluster is smaller than the file.
_SIZES = {"small": (100, 100), "large": (NODES, 1000)}
_CREATED_AT_ONCE = 2000


def time_commands(scale: float) -> Figures:
    figures: Figures = {}
    for size, (in_files, live) in _SIZES.items():
        with TemporaryDirectory() as folder:
            runs = _Runs(Path(folder))
            runs.from_files(scaled(in_files, scale))
            runs.live(scaled(live, scale))
        figures |= {f"{size}_{name}": value for name, value in runs.figures.items()}
    return figures


class _Runs:
    def __init__(self, folder: Path) -> None:
        self._folder, self._pod = folder, folder / "pod.json"
        self._pod.write_text(json.dumps(make_pod("copy", cpu="1500m", memory="2Gi")))
        self.figures: Figures = {}

    def from_files(self, nodes: int) -> None:
        folder = self._folder
        dump = write_list(folder / "dump.json", shared_cluster(nodes), indent=4)
        source, saved = ("--from", dump), folder / "snapshot.json"
        counts = self._ask("snapshot", "snapshot", saved, *source)["objects"]
        self.figures |= {"nodes": nodes, "pods": counts["Pod"], "file_mib": dump.stat().st_size / 2**20}
        self._ask("fits", "fits", *source, "--pod", self._pod)
        room = self._ask("capacity", "capacity", *source, "--pod", self._pod)["replicas"]
        again = self._ask("capacity_from_the_snapshot", "capacity", "--from", saved, "--pod", self._pod)
        expect("replicas from the snapshot", again["replicas"], room)
        self._ask("compress", "compress", *source)
        self._ask("scale_up", "scale-up", *source, "--like", node_name(0))
        found = self._ask("simulate", "simulate", *source)
        self._ask("replay_with_a_report", "simulate", *source, "--replay", "--report", folder / "report.html")
        self._ask("explain", "explain", max(found["unplaced"] or found["placements"]), *source)
        figures, state = first_data("dashboard", *source)
        expect("nodes on the dashboard", len(state["overview"]["nodes"]), nodes)
        self.figures |= figures
        as_yaml = write_list(folder / "dump.yaml", shared_cluster(nodes))
        again = self._ask("capacity_from_yaml", "capacity", "--from", as_yaml, "--pod", self._pod)
        expect("replicas from YAML", again["replicas"], room)

    def live(self, nodes: int) -> None:
        with Sandbox(kubelet=False) as sandbox:
            # The client makes the priority classes that pods name.
            objects = (each for each in shared_cluster(nodes) if each["kind"] != "PriorityClass")
            while batch := list(islice(objects, _CREATED_AT_ONCE)):
                # A run of one kind is sent concurrently.
                sandbox.client.create(*sorted(batch, key=lambda each: each["kind"] == "Pod"))
            source = "--kubeconfig", sandbox.kubeconfig
            counts = self._ask("live_snapshot", "snapshot", self._folder / "live.json", *source)["objects"]
            expect("live nodes", counts["Node"], nodes)
            self._ask("live_capacity", "capacity", *source, "--pod", self._pod)
        self.figures |= {"live_nodes": nodes}

    def _ask(self, name: str, *arguments: object) -> Any:
        figures, answer = ask(name, *arguments)
        self.figures |= figures
        return answer
