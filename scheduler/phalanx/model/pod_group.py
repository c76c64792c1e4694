"""PodGroups of every dialect, as one type."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import msgspec

from phalanx.model.dialects import Dialect, GroupRef
from phalanx.model.meta import Metadata, Object, Wire
from phalanx.model.quantity import Amounts, ResourceList, parse_amounts

TOPOLOGY_REQUIRED = "phalanx.scheduling/topology-required"
TOPOLOGY_PREFERRED = "phalanx.scheduling/topology-preferred"

_Count = Annotated[int, msgspec.Meta(ge=0)]
# Volcano's controllers repeat `minResources` under a ResourceQuota's names, which no node offers.
_QUOTA_PREFIXES = ("count/", "requests.", "limits.")


class GroupStatus(Wire, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    occupied_by: str = ""
    schedule_start_time: datetime | None = None


_NO_STATUS = GroupStatus()


class PodGroup(Object, frozen=True, kw_only=True):
    ref: GroupRef
    api_version: str
    resource_version: str
    annotations: dict[str, str]
    min_member: int
    min_resources: Amounts
    timeout: float | None
    """How long a start may take; None leaves it to the plugin's setting."""
    indivisible: bool
    """Whether even the members above `min_member` may only be evicted together with the rest."""
    status: GroupStatus
    defect: str = ""
    """Why the spec cannot be honoured, if so. Such a group starts nothing."""
    required_topology: tuple[str, ...] = ()
    """The node labels, as written, that must each have one value on all its members' nodes."""

    @property
    def terms(self) -> "PodGroup":
        """All that its owner has written. Two versions with equal terms differ only in their status."""
        return msgspec.structs.replace(self, status=_NO_STATUS, resource_version="")


class _NativeGang(Wire, frozen=True):
    min_count: _Count = 1


class _NativePolicy(Wire, frozen=True):
    gang: _NativeGang | None = None


class _TopologyKey(Wire, frozen=True):
    key: str = ""


class _NativeConstraints(Wire, frozen=True):
    topology: tuple[_TopologyKey, ...] | None = None


class _Spec(Wire, frozen=True):
    """The dialects use no field name in two senses, so one struct reads them all."""

    min_member: _Count = 1
    min_resources: ResourceList = {}
    schedule_timeout_seconds: _Count = 0
    min_task_member: dict[str, int] = {}
    sub_group_policy: tuple[Any, ...] = ()
    network_topology: dict[str, Any] = {}
    scheduling_policy: _NativePolicy = _NativePolicy()
    scheduling_constraints: _NativeConstraints = _NativeConstraints()
    disruption_mode: str | dict[str, Any] = ""

    def __post_init__(self) -> None:
        hard_rules = {
            "minTaskMember": any(self.min_task_member.values()),
            "subGroupPolicy": self.sub_group_policy,
            "networkTopology": self.network_topology and self.network_topology.get("mode") != "soft",
        }
        for field, is_set in hard_rules.items():
            if is_set:
                raise ValueError(f"{field} is a hard rule that this scheduler does not support")


class _Specified(Wire, frozen=True):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Observed(Wire, frozen=True):
    metadata: Metadata
    status: GroupStatus = GroupStatus()


@dataclass(frozen=True)
class GroupDecoder:
    api_version: str

    def __call__(self, raw: bytes | msgspec.Raw) -> PodGroup:
        observed = msgspec.json.decode(raw, type=_Observed)
        defect = ""
        try:
            spec = msgspec.json.decode(raw, type=_Specified).spec
            min_resources = parse_amounts(
                {
                    name: each
                    for name, each in spec.min_resources.items()
                    if not name.startswith(_QUOTA_PREFIXES)
                }
            )
        except ValueError as error:
            spec, min_resources, defect = _Spec(), {}, str(error)
        metadata, native, mode = observed.metadata, spec.scheduling_policy.gang, spec.disruption_mode
        required = [each.key for each in spec.scheduling_constraints.topology or ()]
        if TOPOLOGY_REQUIRED in metadata.annotations:
            required.append(metadata.annotations[TOPOLOGY_REQUIRED])
        return PodGroup(
            name=metadata.name,
            namespace=metadata.namespace,
            uid=metadata.uid,
            labels=metadata.labels,
            ref=GroupRef(metadata.namespace, metadata.name, Dialect(self.api_version.partition("/")[0])),
            api_version=self.api_version,
            resource_version=metadata.resource_version,
            annotations=metadata.annotations,
            min_member=max(native.min_count if native else spec.min_member, 1),
            min_resources=min_resources,
            timeout=spec.schedule_timeout_seconds or None,
            indivisible="all" in mode if isinstance(mode, dict) else mode.lower() in ("all", "podgroup"),
            status=observed.status,
            defect=defect,
            required_topology=tuple(required),
        )
