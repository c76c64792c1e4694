"""Kubernetes objects, trimmed to what scheduling reads."""

from phalanx.model.affinity import AffinityTerm, NodeAffinityRules, Pull, SpreadConstraint
from phalanx.model.dialects import GROUP_LABEL, Dialect, GroupRef
from phalanx.model.durations import Duration
from phalanx.model.kinds import GROUP_KINDS, NODES, POD_GROUPS, PODS, AnyKind, Kind, Resource, resource_kind
from phalanx.model.meta import Object, Owner, Wire, object_key
from phalanx.model.names import is_label_key, is_label_value
from phalanx.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node
from phalanx.model.pod import Condition, Pod
from phalanx.model.pod_group import TOPOLOGY_PREFERRED, TOPOLOGY_REQUIRED, GroupStatus, PodGroup
from phalanx.model.pod_spec import PodSpec
from phalanx.model.pod_volumes import MIGRATED_PROVISIONERS, Disk, Volume
from phalanx.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    POD_SLOTS,
    Amounts,
    Quantity,
    as_quantity,
    is_extended,
    parse_amounts,
    parse_exact,
    parse_milli,
)
from phalanx.model.quota import ELASTIC_QUOTAS, ElasticQuota, QuotasInForce, QuotaTerms
from phalanx.model.requests import Container, HostPort, Requests, largest, sum_of
from phalanx.model.runtime import RUNTIME_ANNOTATION, expected_runtime
from phalanx.model.selectors import (
    EVERYTHING,
    NOTHING,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Selector,
    compile_selector,
)
from phalanx.model.starts import StartRecord, start_record
from phalanx.model.taints import Taint, Toleration, tolerated

__all__ = [
    "CPU",
    "ELASTIC_QUOTAS",
    "EPHEMERAL_STORAGE",
    "EVERYTHING",
    "GROUP_KINDS",
    "GROUP_LABEL",
    "HOSTNAME_LABEL",
    "MEMORY",
    "MIGRATED_PROVISIONERS",
    "NODES",
    "NOTHING",
    "PODS",
    "POD_GROUPS",
    "POD_SLOTS",
    "RUNTIME_ANNOTATION",
    "TOPOLOGY_PREFERRED",
    "TOPOLOGY_REQUIRED",
    "ZONE_LABEL",
    "AffinityTerm",
    "Amounts",
    "AnyKind",
    "Condition",
    "Container",
    "Dialect",
    "Disk",
    "Duration",
    "ElasticQuota",
    "GroupRef",
    "GroupStatus",
    "HostPort",
    "Kind",
    "LabelSelector",
    "Node",
    "NodeAffinityRules",
    "NodeSelector",
    "NodeSelectorTerm",
    "Object",
    "Owner",
    "Pod",
    "PodGroup",
    "PodSpec",
    "Pull",
    "Quantity",
    "QuotaTerms",
    "QuotasInForce",
    "Requests",
    "Requirement",
    "Resource",
    "Selector",
    "SpreadConstraint",
    "StartRecord",
    "Taint",
    "Toleration",
    "Volume",
    "Wire",
    "as_quantity",
    "compile_selector",
    "expected_runtime",
    "is_extended",
    "is_label_key",
    "is_label_value",
    "largest",
    "object_key",
    "parse_amounts",
    "parse_exact",
    "parse_milli",
    "resource_kind",
    "start_record",
    "sum_of",
    "tolerated",
]
