"""Nodes and pods as a real cluster has them, since tidier ones would flatter a scheduler that caches."""

import random
import uuid
from typing import Any

from phalanx.testing.builders import Manifest, make_node, make_pod

ZONE_LABEL = "topology.kubernetes.io/zone"
ZONES = ("zone-a", "zone-b", "zone-c", "zone-d", "zone-e")

_INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_NAMESPACE_FILE = {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [_NAMESPACE_FILE]}},
]


def make_cluster_node(index: int) -> Manifest:
    """A node with 32 CPUs, 128 GiB and 8 GPUs. Zones take turns."""
    labels = {
        ZONE_LABEL: ZONES[index % len(ZONES)],
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "gpu-8x",
    }
    return make_node(f"node-{index:05}", gpus=8, labels=labels)


def make_job_pod(job: str, index: int, **pod: Any) -> Manifest:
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
