"""The kinds that defaults and templates read, and what is known of the others."""

from typing import Any

from phalanx.model import Kind, Resource, resource_kind

Manifest = dict[str, Any]
KindName = tuple[str, str]
"""The apiVersion and the kind."""


def _whole(api_version: str, name: str, plural: str, optional: bool = False) -> Kind[Resource[Manifest]]:
    return resource_kind(api_version, name, plural, Manifest, optional=optional)


LIMIT_RANGES = _whole("v1", "LimitRange", "limitranges")
PRIORITY_CLASSES = _whole("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
RUNTIME_CLASSES = _whole("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
BUDGETS = _whole("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
CLAIM_TEMPLATES = _whole(
    "resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", optional=True
)

POD_TEMPLATES = _whole("v1", "PodTemplate", "podtemplates", optional=True)
REPLICATION_CONTROLLERS = _whole("v1", "ReplicationController", "replicationcontrollers", optional=True)
DEPLOYMENTS = _whole("apps/v1", "Deployment", "deployments", optional=True)
REPLICA_SETS = _whole("apps/v1", "ReplicaSet", "replicasets", optional=True)
STATEFUL_SETS = _whole("apps/v1", "StatefulSet", "statefulsets", optional=True)
DAEMON_SETS = _whole("apps/v1", "DaemonSet", "daemonsets")
JOBS = _whole("batch/v1", "Job", "jobs", optional=True)
CRON_JOBS = _whole("batch/v1", "CronJob", "cronjobs", optional=True)

WORKLOADS = (
    *(DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS),
    *(JOBS, CRON_JOBS, REPLICATION_CONTROLLERS, POD_TEMPLATES),
)
BESIDE_PLUGINS = (LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, DAEMON_SETS, BUDGETS, CLAIM_TEMPLATES)
"""What defaults, scale-up and compress read, whichever plugins are on."""

# A kind in neither set keeps the namespace it was given, or none.
CLUSTER_SCOPED = frozenset(
    {"Node", "Namespace", "PriorityClass", "RuntimeClass"}
    | {"PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment"}
    | {"DeviceClass", "ResourceSlice", "DeviceTaintRule"}
)
NAMESPACED = frozenset(
    {"Pod", "PodGroup", "ElasticQuota", "Service", "LimitRange", "PodDisruptionBudget"}
    | {"PersistentVolumeClaim", "CSIStorageCapacity", "ResourceClaim", "ResourceClaimTemplate"}
    | {kind.name for kind in WORKLOADS}
)
KNOWN = CLUSTER_SCOPED | NAMESPACED
