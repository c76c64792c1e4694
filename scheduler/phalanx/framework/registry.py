"""Finds plugins by name."""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import get_type_hints

from phalanx.framework.plugin import Args, Plugin

ENTRY_POINT_GROUP = "phalanx.plugins"


class Registry(Mapping[str, type[Plugin]]):
    """The installed plugins, and any given directly. An installed one is imported when first used."""

    def __init__(self, extra: Mapping[str, type[Plugin]] | None = None) -> None:
        self._installed = entry_points(group=ENTRY_POINT_GROUP)
        self._extra = dict(extra or {})

    def __getitem__(self, name: str) -> type[Plugin]:
        if name in self._extra:
            return self._extra[name]
        targets = {point.value: point for point in self._installed.select(name=name)}
        if len(targets) > 1:
            raise ValueError(f"several installed packages define plugin {name}: {', '.join(sorted(targets))}")
        point = self._installed[name]
        try:
            loaded = point.load()
        except Exception as error:
            raise ValueError(f"plugin {name} could not be loaded from {point.value}: {error}") from error
        if not (isinstance(loaded, type) and issubclass(loaded, Plugin)):
            raise ValueError(f"plugin {name} ({point.value}) is not a subclass of phalanx.framework.Plugin")
        return loaded

    def __contains__(self, name: object) -> bool:
        return name in self._extra or name in self._installed.names

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._installed.names | self._extra.keys()))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def args_type(plugin: type[Plugin]) -> type[Args]:
    declared = get_type_hints(plugin)["args"]
    return declared if isinstance(declared, type) and issubclass(declared, Args) else Args
