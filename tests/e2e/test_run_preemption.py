import time
from datetime import datetime

from phalanx.testing import make_node, make_pod
from phalanx.testing.sandbox import wait_until
from phalanx.testing.sandbox.kubelet import SLOW_TO_STOP
from tests.e2e.observing import (
    condition,
    metric,
    placements,
    wait_for_events,
    wait_for_node,
    wait_for_refusal,
)


def lingering(pod):
    """Once evicted, it stays until `let_go`."""
    pod["metadata"]["annotations"] = {SLOW_TO_STOP: ""}
    pod["spec"]["terminationGracePeriodSeconds"] = 600
    return pod


def let_go(api, name):
    api.delete("Pod", name, grace_seconds=0)


def nominated(api, name):
    return api.get("Pod", name)["status"].get("nominatedNodeName")


def test_a_victim_is_marked_and_told_and_its_room_is_kept_for_the_preemptor(api, start_phalanx):
    api.create(make_node("node", cpu=4), lingering(make_pod("victim", cpu=3, node="node")))
    (urgent,) = api.create(make_pod("urgent", cpu=4, priority=100))
    phalanx = start_phalanx()
    (event,) = wait_for_events(api, "victim", "Preempted")
    assert event["note"] == f"Preempted by pod {urgent['metadata']['uid']} on node node"
    mark = condition(api, "victim", "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    assert mark["message"] == "phalanx: preempting to accommodate a higher priority pod"
    wait_until(lambda: nominated(api, "urgent") == "node")
    api.create(make_pod("small", cpu=1))
    wait_for_refusal(api, "small", "Insufficient cpu")
    let_go(api, "victim")
    wait_for_node(api, "urgent")
    assert placements(api) == {"urgent": "node"}
    assert metric(phalanx, "scheduler_preemption_attempts_total") == 1
    assert metric(phalanx, "scheduler_preemption_victims_sum") == 1


def test_a_nomination_is_cleared_when_a_higher_priority_takes_the_room_or_the_node_goes(api, start_phalanx):
    api.create(make_node("node", cpu=4), lingering(make_pod("victim", cpu=4, node="node")))
    api.create(make_pod("urgent", cpu=4, priority=100))
    start_phalanx()
    wait_until(lambda: nominated(api, "urgent") == "node")
    api.create(make_pod("more-urgent", cpu=4, priority=200))
    wait_until(lambda: (nominated(api, "urgent"), nominated(api, "more-urgent")) == (None, "node"))
    api.delete("Node", "node")
    wait_until(lambda: nominated(api, "more-urgent") is None)


def test_a_budget_turns_preemption_to_another_node_but_does_not_forbid_it(api, start_phalanx):
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}},
    }
    api.create(make_node("a", cpu=4), make_node("b", cpu=4), budget)
    api.create(make_pod("guarded", cpu=4, node="a", labels={"app": "guarded"}))
    api.create(make_pod("dearer", cpu=4, node="b", priority=50), make_pod("first", cpu=4, priority=100))
    start_phalanx()
    assert wait_for_node(api, "first") == "b"
    api.create(make_pod("second", cpu=4, priority=100))
    assert wait_for_node(api, "second") == "a"


def test_evictions_back_off_when_kube_scheduler_refills_the_room(api, sandbox, own, start_phalanx):
    template = make_pod("", scheduler="default-scheduler", cpu=2, labels={"app": "web"})
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": template["spec"]},
        },
    }
    api.create(make_node("node", cpu=4), deployment)
    own(sandbox.start_controller_manager(["deployment", "replicaset"]))
    own(sandbox.start_kube_scheduler())
    start_phalanx()
    seen = set()

    def next_web_pod():
        def unseen():
            return {name for name in placements(api) if name.startswith("web-")} - seen

        (name,) = wait_until(unseen, "kube-scheduler to bind a new pod")
        seen.add(name)
        return name

    # Left to chance, the preemptor often wins the race. A second victim that lingers makes it lose each time.
    next_web_pod()
    api.create(lingering(make_pod("slow-0", cpu=2, node="node")), make_pod("urgent", cpu=4, priority=100))
    for turn, pause in enumerate([2, 4]):
        replacement = next_web_pod()
        api.create(lingering(make_pod(f"slow-{turn + 1}", cpu=2, node="node")))
        lost_at = time.time()
        let_go(api, f"slow-{turn}")
        (event,) = wait_for_events(api, replacement, "Preempted")
        assert datetime.fromisoformat(event["eventTime"]).timestamp() - lost_at >= pause
