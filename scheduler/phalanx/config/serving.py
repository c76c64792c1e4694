"""Which profiles one process serves, and under what names."""

from collections.abc import Sequence
from dataclasses import replace

from phalanx.config.errors import ConfigError, refuse_repeats, unknown
from phalanx.framework.points import Point
from phalanx.framework.profile import Profile

_OPTION = "--scheduler-name"
_KUBE_SCHEDULER_PROFILE = "default-scheduler"


def served_profiles(
    profiles: Sequence[Profile], names: Sequence[str], notes: list[str]
) -> tuple[Profile, ...]:
    refuse_repeats((f"profiles[{i}].schedulerName", each.scheduler_name) for i, each in enumerate(profiles))
    for i, profile in enumerate(profiles):
        if _sorter(profile) != _sorter(profiles[0]):
            raise ConfigError(
                f"profiles[{i}].plugins.queueSort",
                "profiles share one queue, so this plugin and its arguments must be those of profiles[0]",
            )
    served = tuple(_named(profiles, name) for name in dict.fromkeys(names)) or tuple(profiles)
    if any(profile.scheduler_name == _KUBE_SCHEDULER_PROFILE for profile in served):
        notes.append(
            f"profile {_KUBE_SCHEDULER_PROFILE} takes every pod that names no scheduler: "
            "kube-scheduler must not also run"
        )
    return served


def _sorter(profile: Profile) -> tuple[str, object]:
    (name,) = profile.order[Point.QUEUE_SORT]
    return name, profile.plugins[name].args


def _named(profiles: Sequence[Profile], name: str) -> Profile:
    if not name.strip():
        raise ConfigError(_OPTION, "the name is empty")
    if len(profiles) == 1:
        return replace(profiles[0], scheduler_name=name)
    by_name = {profile.scheduler_name: profile for profile in profiles}
    if name not in by_name:
        raise unknown(_OPTION, "profile", name, by_name)
    return by_name[name]
