"""The effective configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import force_setattr

from phalanx.config.decoding import Ignored, Section
from phalanx.config.extenders import Extender
from phalanx.framework.profile import Profile
from phalanx.model.durations import Duration
from phalanx.model.names import is_namespace_name, is_object_name

DEFAULT_NAME = "phalanx"
MAX_INT32 = 2**31 - 1
_ONLY_JSON = Ignored(str, "Phalanx talks JSON to the API server")
_RETRY_JITTER = 1.2


class LeaderElection(Section, frozen=True):
    """Durations are in seconds."""

    leader_elect: bool = True
    lease_duration: Duration = Duration(15)
    renew_deadline: Duration = Duration(10)
    retry_period: Duration = Duration(2)
    resource_lock: str = "leases"
    resource_name: str = DEFAULT_NAME
    resource_namespace: str = ""
    """Empty leaves the choice to the running process."""

    def __post_init__(self) -> None:
        self._default_if_zero(
            "lease_duration", "renew_deadline", "retry_period", "resource_lock", "resource_name"
        )
        if not self.leader_elect:
            return
        if self.resource_lock != "leases":
            raise ValueError(f"resourceLock must be leases, not {self.resource_lock!r:.80}")
        # The API server would refuse the Lease, and no replica would ever lead.
        if not is_object_name(self.resource_name):
            raise ValueError(f"resourceName {self.resource_name!r:.80} is not a lower-case DNS name")
        if self.resource_namespace and not is_namespace_name(self.resource_namespace):
            raise ValueError(
                f"resourceNamespace {self.resource_namespace!r:.80} is not a lower-case DNS label"
            )
        lease, renew, retry = self.lease_duration, self.renew_deadline, self.retry_period
        if lease <= renew:
            raise ValueError(f"leaseDuration ({lease:g}s) must be longer than renewDeadline ({renew:g}s)")
        if renew <= _RETRY_JITTER * retry:
            raise ValueError(
                f"renewDeadline ({renew:g}s) must be longer than {_RETRY_JITTER} x retryPeriod ({retry:g}s)"
            )


class ClientConnection(Section, frozen=True):
    ignored: ClassVar[Mapping[str, Ignored]] = {"contentType": _ONLY_JSON, "acceptContentTypes": _ONLY_JSON}

    kubeconfig: str = ""
    qps: Annotated[float, Meta(ge=-MAX_INT32, le=MAX_INT32)] = 0.0
    """Zero means no limit on this side."""
    burst: Annotated[int, Meta(ge=0, le=MAX_INT32)] = 100

    def __post_init__(self) -> None:
        self._default_if_zero("burst")
        if self.qps < 0:  # How client-go is told not to limit.
            force_setattr(self, "qps", 0.0)


@dataclass(frozen=True)
class Config:
    profiles: tuple[Profile, ...]
    parallelism: int
    initial_backoff: float
    max_backoff: float
    leader_election: LeaderElection
    client_connection: ClientConnection
    extenders: tuple[Extender, ...]
    """In the order to call them: the ignorable ones come last."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """A line for each field that was accepted but does not mean here what it does to kube-scheduler."""
