"""What 500 quotas cost. The same pods, in the same namespaces, are placed with and without them."""

from benchmarks import workloads
from benchmarks.engine import ENGINE_WORKLOADS
from benchmarks.objects import make_job_pod, node_name
from benchmarks.report import Figures, Row
from benchmarks.rig import Rig, decoded
from benchmarks.workloads import NODES, Workload, scaled
from phalanx.model import GROUP_LABEL
from phalanx.testing.builders import GPU, Manifest, make_namespace, make_quota

_NAME = "phalanx"
_TEAMS = 500


def _quotas(teams: int) -> list[Manifest]:
    """Most workloads begin within these mins and go on to borrow. None reaches a max."""
    least = {"cpu": "10", "memory": "20Gi", GPU: "8"}
    most = {"cpu": "10000", "memory": "100Ti", GPU: "2000"}
    return [make_quota(f"team-{i}", least, most, weight=1 + i % 3) for i in range(teams)]


def _dealt(manifests: list[Manifest], teams: int) -> list[Manifest]:
    """Deals them out to the teams in turn. Pods that refer to each other stay together."""
    jobs: dict[str, int] = {}
    for manifest in manifests:
        metadata = manifest["metadata"]
        labels = metadata.get("labels", {})
        job = labels.get(GROUP_LABEL) or labels.get("app") or metadata["name"]
        if "topologySpreadConstraints" in manifest["spec"]:
            job = labels["job-name"]
        metadata["namespace"] = f"team-{jobs.setdefault(job, len(jobs)) % teams}"
    return manifests


def _placements(scale: float) -> Figures:
    nodes, teams = scaled(NODES, scale), scaled(_TEAMS, scale)
    figures = {}
    for name, (build, pods) in ENGINE_WORKLOADS.items():
        without, with_them = (
            Rig(nodes, quotas).place(_dealt(build(scaled(pods, scale), _NAME), teams))
            for quotas in ([], _quotas(teams))
        )
        figures[f"{name}_pods_per_second"] = scaled(pods, scale) / with_them
        figures[f"{name}_rate_with_over_without"] = without / with_them
    return figures


def _reclaim(scale: float) -> Figures:
    """Borrowers hold every GPU."""
    nodes, teams, size = scaled(NODES, scale), scaled(_TEAMS, scale), scaled(1000, scale)
    figures = {}
    for name, wanted in (
        ("gang_ms", workloads.gpu_gangs(size, size, _NAME, gpus=8)),
        ("one_pod_ms", [make_job_pod("one", 0, gpus=8)]),
    ):
        hogs = [make_job_pod("hog", i, gpus=2, node=node_name(i // 4)) for i in range(4 * nodes)]
        rig = Rig(nodes, [make_quota("default", {GPU: 8 * size}), *_quotas(teams), *_dealt(hogs, teams)])
        figures[name] = 1000 * rig.take(decoded(wanted))
        if rig.client.evictions != 4 * sum(each["kind"] == "Pod" for each in wanted):
            raise RuntimeError(f"{rig.client.evictions} pods were evicted")
    return figures


def _equal_pods_of_teams(count: int, scheduler: str) -> list[Manifest]:
    teams = max(count // 20, 1)
    namespaces = [make_namespace(f"team-{i}") for i in range(teams)]
    return [*namespaces, *_quotas(teams), *_dealt(workloads.equal_pods(count, scheduler), teams)]


QUOTA_WORKLOADS = {"quotas": Workload("equal pods, 20 to a quota", 10_000, _equal_pods_of_teams)}
QUOTA_ROWS = {
    "engine-quotas": Row("the engine with 500 quotas", _placements),
    "engine-reclaim": Row("a gang of 1,000, and one pod, reclaim from 500 quotas", _reclaim),
}
