"""A profile in one call, for tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from phalanx.config.catalog import Catalog
from phalanx.config.loading import config_from
from phalanx.config.schema import ALL, MULTI_POINT
from phalanx.config.settings import DEFAULT_NAME
from phalanx.config.upstream import DEFAULT_BINDER, DEFAULT_PLUGINS, PRIORITY_SORT
from phalanx.framework.plugin import Plugin
from phalanx.framework.points import Point
from phalanx.framework.profile import Profile
from phalanx.framework.registry import Registry

_STAND_INS = {Point.QUEUE_SORT: PRIORITY_SORT, Point.BIND: DEFAULT_BINDER}


def profile_of(
    plugins: Sequence[str | type[Plugin]],
    *,
    scheduler_name: str = DEFAULT_NAME,
    args: Mapping[str, Mapping[str, Any]] = {},
    weights: Mapping[str, int] = {},
    defaults: bool = False,
) -> Profile:
    """Enables these plugins at all their points, alone or after the defaults. A class goes by its name.

    PrioritySort and DefaultBinder serve only if none of `plugins` does their job.
    `args` are spelt as in a file. A plugin that `weights` leaves out has its default weight.
    """
    registry = Registry({plugin.__name__: plugin for plugin in plugins if not isinstance(plugin, str)})
    catalog = Catalog(registry)
    names = [plugin if isinstance(plugin, str) else plugin.__name__ for plugin in plugins]
    served = {point for name in names for point in catalog.points_of(name)}
    if defaults:
        displaced = {name for point, name in _STAND_INS.items() if point in served} - set(names)
        names[:0] = (entry.name for entry in DEFAULT_PLUGINS if entry.name not in displaced)
    names += (name for point, name in _STAND_INS.items() if point not in served)
    weights = {entry.name: entry.weight for entry in DEFAULT_PLUGINS} | dict(weights)
    enabled = [{"name": name, "weight": weights.get(name)} for name in dict.fromkeys(names)]
    profile = {
        "schedulerName": scheduler_name,
        "plugins": {MULTI_POINT: {"enabled": enabled, "disabled": [{"name": ALL}]}},
        "pluginConfig": [{"name": name, "args": given} for name, given in args.items()],
    }
    return config_from({"profiles": [profile]}, registry=registry).profiles[0]
