from pathlib import Path

import pytest
from gpu_reserve import GpuReserve

from phalanx.config import load_config
from phalanx.testing import Harness, make_node, make_pod

NODE = make_node("gpu", cpu=10, gpus=2)


@pytest.mark.parametrize(("cpu", "gpus", "feasible"), [(6, 0, ["gpu"]), (7, 0, []), (10, 1, ["gpu"])])
def test_only_a_gpu_pod_may_use_the_reserve(cpu, gpus, feasible):
    assert Harness([NODE], [GpuReserve]).feasible(make_pod("p", cpu=cpu, gpus=gpus)) == feasible


def test_a_refused_pod_starts_once_the_gpus_are_busy():
    harness = Harness([NODE, make_pod("etl", cpu=7)], [GpuReserve], defaults=True)
    assert harness.run() == {}
    assert "1 node(s) keep their cpu for idle GPUs" in harness.why("etl").message
    harness.add(make_pod("train", cpu=1, gpus=2))
    assert harness.run() == {"etl": "gpu", "train": "gpu"}


def test_the_configuration_finds_the_installed_plugin_and_sets_its_reserve():
    config = load_config(Path(__file__).with_name("config.yaml"))
    harness = Harness([NODE, make_pod("big", cpu=3), make_pod("small", cpu=2)], profiles=config.profiles)
    assert harness.run() == {"small": "gpu"}
