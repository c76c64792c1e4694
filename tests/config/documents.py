"""Configurations for the tests, in flow-style YAML."""

import pytest
import yaml

from phalanx.config import config_from
from phalanx.framework import Args, BindPlugin, FilterPlugin, QueueSortPlugin, ScorePlugin
from phalanx.framework.registry import Registry

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


class Rack(FilterPlugin, ScorePlugin):
    """Never built, so it needs no methods."""


class OldestArgs(Args, frozen=True):
    kind: str = "created"


class Oldest(QueueSortPlugin):
    args: OldestArgs


class Courier(BindPlugin):
    pass


REGISTRY = Registry({"Rack": Rack, "Oldest": Oldest, "Courier": Courier})


def load(text, names=()):
    return config_from(yaml.safe_load(text), names, REGISTRY)


def with_plugins(text):
    return f"profiles: [{{plugins: {{{text}}}}}]"


def with_args(plugin, text):
    return f"profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{text}}}}}]}}]"


def table(cases):
    """Parameters for pytest, from rows by the sentence that names them."""
    return [
        pytest.param(*(row if isinstance(row, tuple) else (row,)), id=name) for name, row in cases.items()
    ]


def weights(profile):
    return [(name, profile.plugins[name].weight) for name in profile.order.get("score", ())]
