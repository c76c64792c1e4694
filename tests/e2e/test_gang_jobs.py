"""Gangs through the real API server, and Jobs under the real Job controller."""

import json
import time
from pathlib import Path

import pytest
import yaml

from phalanx.testing import make_gang, make_node, make_nodes, make_pod
from phalanx.testing.sandbox import wait_until
from tests.e2e.observing import (
    condition,
    events,
    metric,
    placements,
    wait_for_events,
    wait_for_node,
    wait_for_refusal,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "gang-job.yaml"
START = "phalanx.scheduling/start"
QUICK_RETRIES = {"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}


@pytest.fixture
def job_controller(sandbox, api, own):
    own(sandbox.start_controller_manager(["job"]))
    yield
    # The pods keep a finalizer that only this controller removes.
    api.delete_all("Job")
    wait_until(lambda: api.delete_all("Pod") or not api.list("Pod"), "the Job's pods to go")


@pytest.fixture
def refuse_binds(api):
    """`refuse_binds(pattern)` has admission refuse the pods so named, and returns how to end that."""
    kinds = "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"

    def admits_probe():
        api.create(make_pod("probe", scheduler="nobody"))
        path = api.path("Pod", "default", "probe", "binding") + "?dryRun=All"
        admits = api.accepts("POST", path, {"metadata": {"name": "probe"}, "target": {"name": "any"}})
        api.delete("Pod", "probe")
        return admits

    def lift():
        for kind in kinds:
            api.delete_all(kind)
        wait_until(admits_probe, "the policy to end")

    def refuse(pattern):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
        check = {"expression": f"!request.name.matches('^({pattern}|probe)')", "message": "never this pod"}
        specs = (
            {"policyName": "refuse", "validationActions": ["Deny"]},
            {
                "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/binding"]}]},
                "validations": [check],
            },
        )
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "refuse"}}
        api.create(*(head | {"kind": kind, "spec": spec} for kind, spec in zip(kinds, specs, strict=True)))
        wait_until(lambda: not admits_probe(), "the policy to take effect")
        return lift

    yield refuse
    lift()


def example(timeout=None):
    group, job = yaml.safe_load_all(EXAMPLE.read_text())
    if timeout:
        group["spec"]["scheduleTimeoutSeconds"] = timeout
    return group, job


def status(api, name="train"):
    return api.get("PodGroup", name).get("status", {})


def wait_for_status(api, name="train", **wanted):
    wait_until(lambda: status(api, name).items() >= wanted.items(), f"the status {wanted}")
    return status(api, name)


def names(api):
    return sorted(pod["metadata"]["name"] for pod in api.list("Pod"))


def test_the_example_job_waits_starts_whole_and_finishes(api, start_phalanx, job_controller):
    api.create(make_node("small", cpu=3))
    start_phalanx()
    api.create(*example())
    (refusal, *_) = wait_for_events(api, "train", "Unschedulable")
    assert "needs 4 members placed together" in refusal["note"]
    assert {wait_for_refusal(api, name, "Insufficient cpu")["reason"] for name in names(api)} == {
        "Unschedulable"
    }
    assert "scheduleStartTime" not in wait_for_status(api, phase="Scheduling", occupiedBy="default/train")
    assert placements(api) == {}

    api.create(make_node("late", cpu=1))
    assert wait_for_status(api, phase="Running", running=4, succeeded=0, failed=0)["scheduleStartTime"]
    wait_for_events(api, "train", "Scheduled")
    (record,) = {pod["metadata"]["annotations"][START] for pod in api.list("Pod")}
    group = api.get("PodGroup", "train")["metadata"]
    assert json.loads(record).items() >= {"group": group["uid"], "size": 4, "spare": 0}.items()
    assert not group.keys() & {"finalizers", "annotations"}

    for name in names(api):
        api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, status=True)
    wait_for_status(api, phase="Finished", running=0, succeeded=4)
    wait_until(lambda: api.get("Job", "train")["status"].get("completionTime"), "the Job to complete")
    api.delete_all("Pod")
    api.create(make_pod("next", cpu=3))
    wait_for_node(api, "next")
    wait_for_status(api, phase="Finished", succeeded=4, occupiedBy="default/train")


def test_a_bind_that_is_always_refused_leads_to_one_release_that_the_job_survives(
    api, start_phalanx, job_controller, refuse_binds
):
    # The Job controller waits longer with each pod that it loses, so only one is let through.
    lift = refuse_binds("train-[123]-")
    api.create(make_node("node", cpu=4), *example(timeout=2))
    first = wait_until(lambda: len(found := names(api)) == 4 and found[0], "the Job's pods")
    phalanx = start_phalanx(config=QUICK_RETRIES)
    (released,) = wait_for_events(api, "train", "Released")
    assert "never this pod" in released["note"]
    wait_until(lambda: len(now := names(api)) == 4 and first not in now, "a replacement")

    def errors():
        return metric(phalanx, "scheduler_schedule_attempts_total", result="error", profile="phalanx")

    # Each try fails all four pods, and four tries take longer than the time-out.
    enough = errors() + 4 * 4
    wait_until(lambda: errors() >= enough, "more tries")
    assert placements(api) == {}
    assert [event.get("series") for event in events(api, "train", "Released")] == [None]
    assert "never this pod" in condition(api, names(api)[3])["message"]
    lift()
    wait_for_status(api, phase="Running", running=4)
    assert not api.get("Job", "train")["status"].get("failed")


def test_a_gang_that_cannot_be_released_is_reported_and_completed_after_a_restart(
    api, start_phalanx, job_controller, refuse_binds
):
    lift = refuse_binds("train-3-")
    group, job = example(timeout=1)
    del job["spec"]["podFailurePolicy"]
    api.create(make_node("node", cpu=4), make_pod("older", cpu=1, nodeSelector={"later": "yes"}), group, job)
    phalanx = start_phalanx(config=QUICK_RETRIES)
    (incomplete,) = wait_for_events(api, "train", "Incomplete")
    assert "backoffLimit" in incomplete["note"]
    assert metric(phalanx, "phalanx_gangs", state="incomplete") == 1
    first = placements(api).keys()
    assert len(first) == 3

    phalanx.kill()
    lift()
    api.patch("Node", "node", {"metadata": {"labels": {"later": "yes"}}})
    start_phalanx()
    wait_for_status(api, phase="Running", running=4)
    assert placements(api).keys() > first
    wait_for_refusal(api, "older", "Insufficient cpu")


def test_a_gang_preempts_a_whole_gang_and_then_nothing_more_is_written(api, start_phalanx):
    api.create(*make_nodes(4, gpus=1), *make_gang("low", 3, gpus=1, priority=1))
    start_phalanx()
    wait_for_status(api, "low", phase="Running")
    api.create(*make_gang("huge", 5, gpus=1, priority=100))
    wait_for_refusal(api, "huge-0", "no eviction would let the whole gang start")
    assert len(placements(api)) == 3

    api.create(*make_gang("high", 2, gpus=1, priority=50))
    wait_for_status(api, "high", phase="Running")
    wait_until(lambda: placements(api).keys() == {"high-0", "high-1"}, "the victims to go")
    for index in range(3):
        assert "PodGroup default/high" in wait_for_events(api, f"low-{index}", "Preempted")[0]["note"]

    def versions():
        found = (each for kind in ("Pod", "PodGroup", "v1/Event") for each in api.list(kind))
        return {each["metadata"]["resourceVersion"] for each in found}

    def is_quiet_while_a_node_changes():
        before = versions()
        for value in range(6):
            api.patch("Node", "node-0", {"status": {"allocatable": {"cpu": str(40 + value)}}}, status=True)
            time.sleep(0.5)
        return versions() == before

    wait_until(is_quiet_while_a_node_changes, "writes to end", timeout=40)
