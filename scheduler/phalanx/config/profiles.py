"""Builds one profile."""

from dataclasses import replace

import msgspec

from phalanx.config.arguments import read_arguments
from phalanx.config.catalog import Catalog
from phalanx.config.errors import ConfigError
from phalanx.config.merging import expand, merge_defaults
from phalanx.config.plugin_lists import read_plugin_lists
from phalanx.config.schema import MULTI_POINT, ProfileSection
from phalanx.config.upstream import DEFAULT_PLUGINS, RESOURCES_FIT
from phalanx.framework.points import Point
from phalanx.framework.profile import PluginSetup, Profile


def build_profile(section: ProfileSection, path: str, catalog: Catalog, notes: list[str]) -> Profile:
    lists = read_plugin_lists(section.plugins, f"{path}.plugins", catalog, notes)
    shared = merge_defaults(DEFAULT_PLUGINS, lists[MULTI_POINT])
    entries = {
        point: expand([entry for entry in shared if point in catalog.points_of(entry.name)], lists[point])
        for point in Point
    }
    order = {point: tuple(entry.name for entry in entries[point]) for point in Point if entries[point]}
    if len(sorters := order.get(Point.QUEUE_SORT, ())) != 1:
        found = " and ".join(sorters) or "none"
        raise ConfigError(
            f"{path}.plugins.queueSort", f"exactly one plugin must sort the queue; found {found}"
        )
    if Point.BIND not in order:
        raise ConfigError(f"{path}.plugins.bind", "at least one plugin must bind pods; found none")

    enabled = dict.fromkeys(name for names in order.values() for name in names)
    args = read_arguments(section.plugin_config, enabled, f"{path}.pluginConfig", catalog, notes)
    weights = {entry.name: entry.weight for entry in entries[Point.SCORE]}
    plugins = {name: PluginSetup(catalog.load(name), args[name], weights.get(name) or 1) for name in enabled}
    return Profile(section.scheduler_name, plugins, order)


def ignoring_resources(profile: Profile, resources: frozenset[str], path: str, notes: list[str]) -> Profile:
    """What extenders account for replaces NodeResourcesFit's own list, as it does in kube-scheduler."""
    fit = profile.plugins.get(RESOURCES_FIT)
    own = getattr(fit.args, "ignored_resources", None) if fit else None
    if not resources or fit is None or own is None:
        return profile
    if lost := sorted(own - resources):
        notes.append(
            f"{path}.pluginConfig ({RESOURCES_FIT}): ignoredResources loses {', '.join(lost)}, "
            "as the extenders' ignoredByScheduler resources replace it"
        )
    fit = replace(fit, args=msgspec.structs.replace(fit.args, ignored_resources=resources))
    return replace(profile, plugins={**profile.plugins, RESOURCES_FIT: fit})
