"""A profile's `pluginConfig`."""

from collections.abc import Collection, Mapping, Sequence

from phalanx.config.catalog import Catalog
from phalanx.config.decoding import decode
from phalanx.config.errors import refuse_repeats
from phalanx.config.schema import HEADER, PluginConfig
from phalanx.config.upstream import ABSENT_PLUGINS, IGNORED_ARGS
from phalanx.framework.plugin import Args
from phalanx.framework.registry import args_type


def read_arguments(
    configs: Sequence[PluginConfig], enabled: Collection[str], path: str, catalog: Catalog, notes: list[str]
) -> dict[str, Args]:
    """The arguments of every enabled plugin. Those of the others are only checked."""
    refuse_repeats((f"{path}[{i}].name", config.name) for i, config in enumerate(configs))
    given = {}
    for i, config in enumerate(configs):
        name, where = config.name, f"{path}[{i}]"
        if name in catalog:
            target = args_type(catalog.load(name, f"{where}.name"))
            given[name] = _decode(name, config.args, target, f"{where}.args", notes)
            why = "the profile does not enable this plugin"
        else:
            why = catalog.why_absent(name, f"{where}.name")
            if name in ABSENT_PLUGINS:
                _decode(name, config.args, Args, f"{where}.args", notes=[])
        if name not in enabled:
            notes.append(f"{where} ({name}) is ignored: {why}")
    for name in enabled:
        if name not in given:
            given[name] = _decode(name, {}, args_type(catalog.load(name)), f"{path}[{name}].args", notes)
    return {name: given[name] for name in enabled}


def _decode(name: str, args: Mapping[str, object], target: type[Args], path: str, notes: list[str]) -> Args:
    header = HEADER.keys() - set(target.__struct_encode_fields__)
    fields = {key: value for key, value in args.items() if key not in header}
    return decode(fields, target, path, notes, IGNORED_ARGS.get(name))
