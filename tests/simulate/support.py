"""Manifests and configurations that the what-if tests share."""

from phalanx.config import config_from
from phalanx.framework.registry import Registry
from phalanx.testing import make_gang, make_nodes, make_pod, make_pod_group

BIN_PACKING = {
    "profiles": [
        {
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
            ],
            "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
        }
    ]
}


def config_with(*plugins):
    enabled = [{"name": plugin.__name__} for plugin in plugins]
    registry = Registry({plugin.__name__: plugin for plugin in plugins})
    return config_from({"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}, registry=registry)


def owned(pod, kind="ReplicaSet", name="owner"):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    pod["metadata"]["ownerReferences"] = [reference]
    return pod


def running(name, node, **pod):
    return owned(make_pod(name, node=node, phase="Running", **{"scheduler": "default-scheduler"} | pod))


def workload(kind, name, replicas=1, **pod):
    template = make_pod(name, **{"labels": {"app": name}} | pod)
    labels = template["metadata"]["labels"]
    spec = {"template": {"metadata": {"labels": labels}, "spec": template["spec"]}}
    spec |= (
        {"parallelism": replicas}
        if kind == "Job"
        else {"replicas": replicas, "selector": {"matchLabels": labels}}
    )
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def annotated(manifest, annotations):
    manifest["metadata"]["annotations"] = annotations
    return manifest


def with_a_hold(**runtime):
    """Gang g has long waited for both nodes, and a pod has half of node-0."""
    gang = make_gang("g", 2, cpu=8)
    for each in gang:
        each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    return [*make_nodes(2, cpu=8), running("in-the-way", "node-0", cpu=4, **runtime), *gang]


def starting_gang(cpu):
    """A driver that can start on node-0, and then holds so much cpu in all for its executors."""
    driver = make_pod("driver", cpu=1, group="spark", nodeSelector={"kubernetes.io/hostname": "node-0"})
    return [make_pod_group("spark", 1, min_resources={"cpu": cpu}), driver]
