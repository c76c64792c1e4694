"""The `extenders` section."""

from collections.abc import Sequence

import msgspec

from phalanx.config.decoding import Section
from phalanx.config.errors import ConfigError, refuse_repeats
from phalanx.model.durations import Duration
from phalanx.model.names import is_extended_resource_name


class TlsConfig(Section, frozen=True):
    """The `*_data` fields hold PEM, and take precedence over the files."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and (self.ca_file or self.ca_data):
            raise ValueError("insecure cannot be combined with caFile or caData")

    def __repr__(self) -> str:
        return "TlsConfig(...)"  # Keeps the key out of logs.


class ManagedResource(Section, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class Extender(Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    weight: int = 0
    bind_verb: str = ""
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls_config: TlsConfig | None = None
    http_timeout: Duration = Duration(5)
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        self._default_if_zero("http_timeout")


def check_extenders(extenders: Sequence[Extender]) -> None:
    binders, managed = [], []
    for i, extender in enumerate(extenders):
        path = f"extenders[{i}]"
        if extender.prioritize_verb and extender.weight <= 0:
            raise ConfigError(f"{path}.weight", "an extender with a prioritizeVerb needs a positive weight")
        if extender.bind_verb:
            binders.append(f"{path}.bindVerb")
        for j, resource in enumerate(extender.managed_resources):
            managed.append((f"{path}.managedResources[{j}].name", resource.name))
    if len(binders) > 1:
        raise ConfigError(binders[1], f"only one extender may bind, and {binders[0]} is set too")
    for path, name in managed:
        if not is_extended_resource_name(name):
            raise ConfigError(path, f"{name!r:.80} is not an extended resource such as example.com/gpu")
    refuse_repeats(managed)


def resources_left_to(extenders: Sequence[Extender]) -> frozenset[str]:
    return frozenset(
        resource.name
        for extender in extenders
        for resource in extender.managed_resources
        if resource.ignored_by_scheduler
    )
