"""Which resources a page shows first."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec.structs import asdict

from phalanx.config import Config, default_config

_PACKING = "AcceleratorPacking"


def is_accelerator(resource: str, config: Config) -> bool:
    """As the first profile that packs has it, or else as the default one does."""
    packing = next((each.plugins[_PACKING] for each in config.profiles if _PACKING in each.plugins), None)
    packing = packing or default_config().profiles[0].plugins[_PACKING]
    return any(fnmatchcase(resource, pattern) for pattern in asdict(packing.args)["resources"])


def accelerators_first(resources: Iterable[str], config: Config) -> list[str]:
    return sorted(resources, key=lambda resource: not is_accelerator(resource, config))
