"""Which plugins serve a scheduler name."""

from collections.abc import Mapping
from dataclasses import dataclass

from phalanx.framework.plugin import Args, Plugin
from phalanx.framework.points import Point


@dataclass(frozen=True)
class PluginSetup:
    plugin: type[Plugin]
    args: Args
    weight: int = 1


@dataclass(frozen=True)
class Profile:
    """A profile of the configuration, with the defaults merged in and every name looked up."""

    scheduler_name: str
    plugins: Mapping[str, PluginSetup]
    order: Mapping[Point, tuple[str, ...]]
    """The plugins at each extension point; a point that is left out has none."""
