"""Pads pods and nodes to the size of real ones, about 10 KB each, without changing where a pod can run."""

import hashlib
from typing import Any

from benchmarks.objects import with_images
from phalanx.testing.builders import Manifest

_MOMENT = "2026-01-01T00:00:00Z"
_SETTINGS = 30
_NODE_CONDITIONS = {
    "MemoryPressure": "kubelet has sufficient memory available",
    "DiskPressure": "kubelet has no disk pressure",
    "PIDPressure": "kubelet has sufficient PID available",
    "Ready": "kubelet is posting ready status",
}
# Lists that are merged by this field have an entry in managedFields for each item.
_LIST_KEYS = ("mountPath", "name", "type")


def lifelike_pod(pod: Manifest) -> Manifest:
    """Adds what a training job carries: settings, a command, probes, mounts, annotations. In place."""
    metadata, spec = pod["metadata"], pod["spec"]
    run = _digest(metadata["name"])
    metadata["annotations"] = metadata.get("annotations", {}) | {
        "checksum.example/config": run,
        "prometheus.io/port": "9400",
        "prometheus.io/scrape": "true",
        "tracking.example/run": f"https://tracking.example/runs/{run}",
    }
    volumes = [
        {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        {"name": "settings", "configMap": {"name": "training-settings"}},
        {"name": "credentials", "secret": {"secretName": "object-store"}},
    ]
    spec["volumes"] = [*spec.get("volumes", ()), *volumes]
    container = spec["containers"][0]
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 30, "failureThreshold": 10}
    settings = [{"name": f"TRAINER_SETTING_{i:02}", "value": _digest(f"{run}{i}")} for i in range(_SETTINGS)]
    mounts = [{"name": each["name"], "mountPath": f"/mnt/{each['name']}"} for each in volumes]
    container |= {
        "command": ["python", "-m", "trainer"],
        "args": [f"--option-{i}={run[:24]}" for i in range(12)],
        "env": [*container.get("env", ()), *settings],
        "volumeMounts": [*container.get("volumeMounts", ()), *mounts],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return _managed(pod, "kube-controller-manager")


def lifelike_node(node: Manifest, index: int) -> Manifest:
    """Adds what a kubelet and feature discovery report: images, conditions, labels. In place."""
    name = node["metadata"]["name"]
    node["metadata"]["labels"] |= {f"feature.node.kubernetes.io/cpu-cpuid.F{i}": "true" for i in range(20)}
    node["metadata"]["annotations"] = {
        "csi.example/node-id": _digest(name),
        "node.alpha.kubernetes.io/ttl": "0",
    }
    node["status"] |= heartbeat(_MOMENT)["status"] | {
        "addresses": [
            {"type": "InternalIP", "address": f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}"},
            {"type": "Hostname", "address": name},
        ],
        "nodeInfo": {"machineID": _digest(name)[:32], "kubeletVersion": "v1.34.3", "osImage": "Linux"},
    }
    return _managed(with_images(node, index), "kubelet")


def heartbeat(moment: str) -> Manifest:
    """The patch of a node's status that says that nothing has changed."""
    conditions = [
        {
            "type": kind,
            "status": str(kind == "Ready"),
            "message": message,
            "lastHeartbeatTime": moment,
            "lastTransitionTime": _MOMENT,
        }
        for kind, message in _NODE_CONDITIONS.items()
    ]
    return {"status": {"conditions": conditions}}


def _managed(manifest: Manifest, manager: str) -> Manifest:
    """For files. An API server replaces these with its own."""
    owned = {part: manifest[part] for part in ("metadata", "spec", "status") if part in manifest}
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": _MOMENT}
    manifest["metadata"]["managedFields"] = [entry | {"fieldsType": "FieldsV1", "fieldsV1": _fields(owned)}]
    return manifest


def _fields(value: Any) -> Manifest:
    if isinstance(value, dict):
        return {f"f:{name}": _fields(each) for name, each in value.items()}
    return {
        f'k:{{"{key}":"{item[key]}"}}': {".": {}} | _fields(item)
        for item in (value if isinstance(value, list) else ())
        if isinstance(item, dict) and (key := next((key for key in _LIST_KEYS if key in item), None))
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
