"""kube-scheduler's rules for combining the default plugins, `multiPoint` and one point's own lists."""

from collections.abc import Sequence

from phalanx.config.schema import Entry, PluginSet


def merge_defaults(defaults: Sequence[Entry], multi_point: PluginSet) -> list[Entry]:
    """A default that is enabled again keeps its place, unless it was also disabled. The rest go last."""
    merged = {entry.name: entry for entry in defaults if not multi_point.disables(entry.name)}
    merged.update((entry.name, entry) for entry in multi_point.enabled)
    return list(merged.values())


def expand(shared: Sequence[Entry], own: PluginSet) -> list[Entry]:
    """The plugins at a point, given those of `multiPoint` that can serve it.

    First come the point's own entries that override a shared one, then the shared, then its other entries.
    """
    inherited = {entry.name: entry for entry in shared if not own.disables(entry.name)}
    return [
        *(entry for entry in own.enabled if entry.name in inherited),
        *(entry for entry in inherited.values() if not own.enables(entry.name)),
        *(entry for entry in own.enabled if entry.name not in inherited),
    ]
