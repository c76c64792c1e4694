"""What the gang tests share. A slot is one GPU."""

from phalanx.framework import ApiError
from phalanx.testing import make_node, make_pod, make_pod_group

KINDS = {
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "MPIJob": "kubeflow.org/v2beta1",
}


def slots(*gpus):
    """Nodes `n0`, `n1`... with that many GPUs each."""
    return [make_node(f"n{index}", gpus=count) for index, count in enumerate(gpus)]


def owned(pod, kind="ReplicaSet", name="owner", uid=None, api_version=None):
    owner = {"apiVersion": api_version or KINDS[kind], "kind": kind, "name": name, "uid": uid or name}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner | {"controller": True}]}}


def member(name, owner="ReplicaSet", **pod):
    """A pod of the group that its name begins with: `g-0` joins `g`."""
    group = name.partition("-")[0]
    manifest = make_pod(name, **{"group": group, "gpus": 1} | pod)
    return owned(manifest, owner, group) if owner else manifest


def gang(name, size, min_member=None, timeout=None, min_resources=None, **pod):
    group = make_pod_group(name, min_member or size, timeout=timeout, min_resources=min_resources)
    return [group, *(member(f"{name}-{index}", **pod) for index in range(size))]


def running_gang(name, nodes, min_member=None, **pod):
    members = (member(f"{name}-{i}", node=node, phase="Running", **pod) for i, node in enumerate(nodes))
    return [make_pod_group(name, min_member or len(nodes)), *members]


def running(name, node, **pod):
    return make_pod(name, **{"gpus": 1, "node": node, "phase": "Running"} | pod)


def budget(labels, allowed=0):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def set_phase(harness, phase, *names):
    for name in names:
        harness.patch("Pod", name, {"status": {"phase": phase}})


def delete_pods(harness, *names):
    for name in names:
        harness.delete("Pod", name)


def refuse_binds(harness, *names, node=None):
    """Admission refuses these pods, on one node or on all. Returns the refused writes as they happen."""
    refused = []

    def refuse(write):
        if write.verb == "bind" and write.name in names and node in (None, write.body):
            refused.append(write)
            return ApiError(403, "admission says no")
        return None

    harness.client.refuse = refuse
    return refused


def written(harness, verb):
    return [write.name for write in harness.client.writes if write.verb == verb]


def evicted(harness):
    return set(written(harness, "evict"))


def group_events(harness):
    return [event.reason for event in harness.events if event.kind == "PodGroup"]


def holding_room(harness):
    """The pods that the scheduler charges to a node, or keeps room for."""
    placed = {pod.name for node in harness.snapshot.nodes for pod in node.pods.values()}
    return placed | {pod.name for pods in harness.nominator.by_node.values() for pod in pods.values()}
