"""Pods and workloads, named as for kubectl."""

from phalanx.manifests.kinds import WORKLOADS
from phalanx.model import PODS, AnyKind

_SHORT_NAMES = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
}


def parse_reference(reference: str, namespace: str) -> tuple[AnyKind, str, str]:
    """From `KIND/NAME`, or a pod's `NAME` or `NAMESPACE/NAME`, to the kind, namespace and name."""
    first, _, name = reference.rpartition("/")
    word = first.lower().partition(".")[0]
    for kind in (PODS, *WORKLOADS):
        if _SHORT_NAMES.get(word, word) in (kind.name.lower(), kind.plural):
            return kind, namespace, name
    return PODS, first or namespace, name
