"""Looks up the plugin names that a configuration mentions."""

from phalanx.config.errors import ConfigError, unknown
from phalanx.config.upstream import ABSENT_PLUGINS, FOREIGN_PLUGINS
from phalanx.framework.plugin import Plugin
from phalanx.framework.points import INTERFACES, Point
from phalanx.framework.registry import Registry


class Catalog:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._loaded: dict[str, type[Plugin]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._registry

    def load(self, name: str, path: str = "") -> type[Plugin]:
        if name not in self._loaded:
            if name not in self:
                self.why_absent(name, path)
                raise ConfigError(path, f"plugin {name} is not part of Phalanx, and no package provides it")
            try:
                self._loaded[name] = self._registry[name]
            except ValueError as error:
                raise ConfigError(path, str(error)) from error
        return self._loaded[name]

    def points_of(self, name: str, path: str = "") -> list[Point]:
        plugin = self.load(name, path)
        return [point for point in Point if issubclass(plugin, INTERFACES[point])]

    def why_absent(self, name: str, path: str) -> str:
        """Explains a plugin that is not installed, and refuses a name that upstream does not know either."""
        if name in ABSENT_PLUGINS:
            return ABSENT_PLUGINS[name]
        if name in FOREIGN_PLUGINS:
            return "Phalanx does not have this plugin"
        raise unknown(path, "plugin", name, self._registry, also_valid=ABSENT_PLUGINS)
