"""A KubeSchedulerConfiguration as it is written."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from msgspec import Meta, field

from phalanx.config.decoding import Ignored, Section
from phalanx.config.extenders import Extender
from phalanx.config.settings import DEFAULT_NAME, MAX_INT32, ClientConnection, LeaderElection

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
MULTI_POINT = "multiPoint"
ALL = "*"

Percentage = Annotated[int, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=0, le=MAX_INT32)]
_Positive = Annotated[int, Meta(ge=1, le=MAX_INT32)]

_SAMPLING = {"percentageOfNodesToScore": Ignored(Percentage, "Phalanx scores every feasible node")}
_PROFILING = Ignored(bool, "Phalanx serves no Go profiles")


class Entry(Section, frozen=True):
    name: str
    weight: Count = 0
    """Zero counts as one."""


class PluginSet(Section, frozen=True):
    enabled: tuple[Entry, ...] = ()
    disabled: tuple[Entry, ...] = ()

    def enables(self, name: str) -> bool:
        return any(entry.name == name for entry in self.enabled)

    def disables(self, name: str) -> bool:
        return any(entry.name in (name, ALL) for entry in self.disabled)


class PluginConfig(Section, frozen=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)


class ProfileSection(Section, frozen=True):
    ignored: ClassVar[Mapping[str, Ignored]] = _SAMPLING

    scheduler_name: Annotated[str, Meta(min_length=1)] = DEFAULT_NAME
    plugins: dict[str, Any] = field(default_factory=dict)
    """A PluginSet for `multiPoint` and for each extension point."""
    plugin_config: tuple[PluginConfig, ...] = ()


class Document(Section, frozen=True):
    ignored: ClassVar[Mapping[str, Ignored]] = {
        **_SAMPLING,
        "enableProfiling": _PROFILING,
        "enableContentionProfiling": _PROFILING,
        "delayCacheUntilActive": Ignored(bool, "it tunes kube-scheduler's own informers"),
    }

    api_version: str = ""
    kind: str = ""
    parallelism: _Positive = 16
    pod_initial_backoff_seconds: _Positive = 1
    pod_max_backoff_seconds: _Positive = 10
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    profiles: tuple[ProfileSection, ...] = ()
    extenders: tuple[Extender, ...] = ()
