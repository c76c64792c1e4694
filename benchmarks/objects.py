"""Nodes and pods as a real cluster has them, since tidier ones would flatter a scheduler that caches."""

import random
import uuid
from collections.abc import Mapping
from typing import Any

from phalanx.testing.builders import Manifest, make_node, make_pod

ZONE_LABEL = "topology.kubernetes.io/zone"
ZONES = ("zone-a", "zone-b", "zone-c", "zone-d", "zone-e")

_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_NAMESPACE_FILE = {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
_MOMENT = "2026-01-01T00:00:00Z"
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_DEFAULT_TOLERATIONS = [
    {
        "key": f"node.kubernetes.io/{state}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    for state in ("not-ready", "unreachable")
]
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [_NAMESPACE_FILE]}},
]


def node_name(index: int) -> str:
    return f"node-{index:05}"


def as_stored(manifest: Manifest, serial: int) -> Manifest:
    """Adds a version, and a UID if it has none, as an API server would. In place."""
    manifest["metadata"].setdefault("uid", f"{serial:08x}-0000-4000-8000-{serial:012x}")
    manifest["metadata"]["resourceVersion"] = str(serial)
    return manifest


def make_cluster_node(index: int) -> Manifest:
    """A node with 32 CPUs, 128 GiB and 8 GPUs. Zones take turns."""
    labels = {
        ZONE_LABEL: ZONES[index % len(ZONES)],
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "gpu-8x",
    }
    return make_node(node_name(index), gpus=8, labels=labels)


def with_images(node: Manifest, index: int) -> Manifest:
    """Adds the 50 images that a kubelet reports, each under a tag and a digest, out of 2,000."""
    repository = "registry.example/research/trainer"
    node["status"]["images"] = [
        {"names": [f"{repository}@sha256:{n:064x}", f"{repository}:build-{n}"], "sizeBytes": 10**9 + n}
        for n in random.Random(index).sample(range(2000), 50)
    ]
    return node


def make_job_pod(job: str, index: int, labels: Mapping[str, str] = {}, **pod: Any) -> Manifest:
    """What the Job controller and admission make for one index of an Indexed Job. Takes make_pod's keywords.

    Names sort in index order.
    """
    job_uid = str(uuid.uuid5(uuid.NAMESPACE_OID, job))
    dice = random.Random(f"{job}/{index}")
    name_suffix, volume_suffix = ("".join(dice.choices(_SUFFIX_ALPHABET, k=5)) for _ in range(2))
    volume = f"kube-api-access-{volume_suffix}"
    manifest = make_pod(
        f"{job}-{index:06}-{name_suffix}",
        labels={
            _INDEX_KEY: str(index),
            "batch.kubernetes.io/controller-uid": job_uid,
            "batch.kubernetes.io/job-name": job,
            "controller-uid": job_uid,
            "job-name": job,
            **labels,
        },
        annotations={_INDEX_KEY: str(index)},
        hostname=f"{job}-{index}",
        restartPolicy="Never",
        serviceAccountName="default",
        volumes=[{"name": volume, "projected": {"defaultMode": 0o644, "sources": _TOKEN_SOURCES}}],
        **pod,
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job_uid}
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    index_field = {"fieldRef": {"fieldPath": f"metadata.labels['{_INDEX_KEY}']"}}
    manifest["spec"]["containers"][0] |= {
        "env": [{"name": "JOB_COMPLETION_INDEX", "valueFrom": index_field}],
        "volumeMounts": [
            {"name": volume, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
        ],
    }
    return manifest


def make_running_pod(index: int, node: str, scheduler: str = "default-scheduler", **fields: Any) -> Manifest:
    """A Job's pod as the kubelet reports it. Every ten pods have a template of their own."""
    job = index // 10
    requests = {"cpu": f"{100 + job % 900}m", "memory": f"{128 + job % 2000}Mi"}
    pod = make_job_pod(
        f"training-run-{job}",
        index % 10,
        labels={"app.kubernetes.io/name": f"model-{job % 500}", "team": f"team-{job % 40}"},
        scheduler=scheduler,
        node=node,
        requests=requests,
        limits=requests,
        image=f"registry.example/research/trainer:build-{job}",
        tolerations=_DEFAULT_TOLERATIONS,
        **fields,
    )
    pod["metadata"]["annotations"] |= {
        "cni.example/container-id": f"{index:064x}",
        "cni.example/pod-ip": f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}/32",
    }
    pod["metadata"]["creationTimestamp"] = _MOMENT
    container = {"name": "main", "allocatedResources": requests, "resources": {"requests": requests}}
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": _MOMENT} for kind in _CONDITIONS]
    status = {
        "phase": "Running",
        "startTime": _MOMENT,
        "conditions": conditions,
        "containerStatuses": [container],
    }
    return pod | {"status": status}
