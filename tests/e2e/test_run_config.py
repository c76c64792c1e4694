import os
from pathlib import Path

import pytest

from phalanx.testing import make_node, make_nodes, make_pod
from phalanx.testing.sandbox import wait_until
from tests.e2e.observing import log_lines, wait_for_node, wait_for_refusal


def test_each_profile_places_its_own_pods_by_its_own_rules(api, start_phalanx):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    profiles = [
        {"schedulerName": "spread"},
        {"schedulerName": "pack", "pluginConfig": [packing]},
        {"schedulerName": "no-gangs", "plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}},
    ]
    api.create(make_node("empty"), make_node("used"), make_pod("running", cpu=16, memory="64Gi", node="used"))
    api.create(*(make_pod(name, scheduler=name, cpu=1, memory="4Gi") for name in ("spread", "pack")))
    api.create(make_pod("grouped", scheduler="no-gangs", group="gang"))
    phalanx = start_phalanx(config={"profiles": profiles, "percentageOfNodesToScore": 50})

    assert (wait_for_node(api, "spread"), wait_for_node(api, "pack")) == ("empty", "used")
    wait_for_refusal(api, "grouped", "profile no-gangs has Coscheduling turned off")
    assert sum("percentageOfNodesToScore" in line.get("note", "") for line in log_lines(phalanx)) == 1


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    (package := tmp_path / "guest_list-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: guest-list\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[phalanx.plugins]\nGuestList = outside_plugin:GuestList\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{Path(__file__).parent}")


def test_an_outside_plugin_gets_its_arguments_an_informer_and_the_client(
    api, sandbox, start_phalanx, installed_plugin
):
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": "GuestList"}]}},
        "pluginConfig": [{"name": "GuestList", "args": {"configMap": "guests"}}],
    }
    api.create(*make_nodes(3), make_pod("gatecrasher"), make_pod("guest"))
    phalanx = start_phalanx("--kubeconfig", str(sandbox.kubeconfig), config={"profiles": [profile]})

    failure = wait_for_refusal(api, "gatecrasher", 'running Filter plugin "GuestList": no such guest')
    assert failure["reason"] == "SchedulerError"
    assert any("LookupError" in line.get("exception", "") for line in log_lines(phalanx))
    wait_for_refusal(api, "guest", "3 node(s) had not invited the pod")
    guests = {"metadata": {"name": "guests"}, "data": {"guest": "node-1"}}
    api.create({"apiVersion": "v1", "kind": "ConfigMap", **guests})
    assert wait_for_node(api, "guest") == "node-1"
    wait_until(lambda: api.get("ConfigMap", "guests")["data"].get("arrived") == "guest")
