from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from phalanx.manifests import InputError
from phalanx.simulate import explain, simulator
from phalanx.testing import (
    make_disruption_budget,
    make_gang,
    make_node,
    make_nodes,
    make_pod,
    make_pod_group,
    make_pods,
    make_quota,
    taint,
)
from tests.simulate.support import annotated, running, with_a_hold


def changes(found):
    return [(each.action, each.node, each.values) for each in found.smallest_change]


def test_it_counts_the_nodes_left_and_ranks_the_misses():
    cluster = [
        make_node("cordoned", unschedulable=True),
        make_node("tiny", cpu=2),
        *make_nodes(2, cpu=8),
        running("a", "node-0", cpu=7),
        running("b", "node-1", cpu="4500m"),
    ]
    found = explain([*cluster, make_pod("p", cpu=4, preemptionPolicy="Never")], "p")
    assert (found.state, found.reason) == ("waits", "Unschedulable")
    assert found.message.startswith(
        "0/4 nodes are available: 1 node(s) were unschedulable, 3 Insufficient cpu."
    )
    assert [(each.plugin, each.nodes_left) for each in found.filters] == [
        ("NodeUnschedulable", 3),
        ("TaintToleration", 3),
        ("NodeResourcesFit", 0),
    ]
    assert [(each.node, each.shortfall) for each in found.nearest_misses] == [
        ("node-1", {"cpu": "500m"}),
        ("node-0", {"cpu": "3"}),
        ("cordoned", {}),
        ("tiny", {"cpu": "2"}),
    ]
    assert changes(found) == [("free", "node-1", {"cpu": "500m"})]


@pytest.mark.parametrize(
    ("node", "pod", "expected"),
    [
        (
            {"unschedulable": True, "taints": [taint("node.kubernetes.io/unschedulable")]},
            {},
            [("uncordon", "n", {})],
        ),
        (
            {"taints": [taint("k", "v")]},
            {},
            [("tolerate", "n", {"key": "k", "value": "v", "effect": "NoSchedule"})],
        ),
        ({"gpus": 4}, {"gpus": 6}, [("grow", "n", {"nvidia.com/gpu": "2"})]),
        (
            {"unschedulable": True},
            {"nodeSelector": {"a": "b"}},
            [("uncordon", "n", {}), ("label", "n", {"a": "b"})],
        ),
        ({}, {"schedulingGates": [{"name": "quota"}]}, [("resolve", "", {})]),
        ({}, {"group": "missing"}, [("create", "", {})]),
    ],
)
def test_the_smallest_change_answers_every_filter_that_refuses_the_nearest_node(node, pod, expected):
    assert changes(explain([make_node("n", **node), make_pod("p", **pod)], "p")) == expected


def test_a_gang_is_told_what_its_last_members_lack():
    cluster = [*make_nodes(3, gpus=8), running("a", "node-1", gpus=3), running("b", "node-2", gpus=8)]
    found = explain([*cluster, *make_gang("g", 5, gpus=4)], "pg/g")
    assert "needs 5 members placed together" in found.message
    assert (found.group.min_member, found.group.started, found.group.waiting) == (5, 0, 5)
    assert changes(found) == [
        ("free", "node-1", {"nvidia.com/gpu": "3"}),
        ("free", "node-2", {"nvidia.com/gpu": "4"}),
    ]
    assert found.alternative.values == {"minMember": "3"}


@pytest.mark.parametrize(("members", "text"), [(0, "create 3 members"), (2, "create 1 more member")])
def test_a_gang_that_lacks_members_is_told_how_many(members, text):
    found = explain([make_node("n"), make_pod_group("g", 3), *make_pods(members, group="g")], "pg/g")
    assert (found.reason, found.smallest_change[0].text) == ("PodGroupIncomplete", text)


def test_a_cluster_without_nodes_is_told_to_add_one():
    found = explain([make_pod("p")], "p")
    assert (found.message, changes(found)) == ("no nodes available to schedule pods", [("grow", "", {})])


def test_a_preemptor_is_shown_its_victims():
    cluster = [make_node("n", cpu=4), running("low", "n", cpu=3), make_pod("p", cpu=2, priority=9)]
    found = explain(cluster, "p")
    assert (found.state, found.placements, found.victims) == ("preempts", {"default/p": "n"}, ["default/low"])


def test_pods_ahead_in_the_queue_take_their_room_first():
    cluster = [make_node("n", cpu=4), make_pod("late", cpu=3), make_pod("urgent", cpu=3, priority=9)]
    assert [explain(cluster, name).state for name in ("late", "urgent")] == ["waits", "fits"]


@pytest.mark.parametrize(
    ("subject", "state"),
    [("team/p", "bound"), ("pod/team/p", "bound"), ("pods/done", "ended"), ("done", "ended")],
)
def test_a_pod_that_does_not_wait_is_said_not_to(subject, state):
    cluster = [make_node("n"), running("p", "n", namespace="team"), make_pod("done", phase="Succeeded")]
    assert explain(cluster, subject).state == state


@pytest.mark.parametrize("subject", ["p", "pg/g", "", "a/b/c/d"])
def test_an_unknown_subject_is_an_error(subject):
    with pytest.raises(InputError, match="there is no Pod"):
        explain([make_node("n")], subject)


def racks(*free_gpus):
    """Two nodes a rack."""
    nodes = [make_node(f"n{i}", gpus=8, labels={"rack": f"r{i // 2}"}) for i in range(len(free_gpus))]
    return [*nodes, *(running(f"p{i}", f"n{i}", gpus=8 - free) for i, free in enumerate(free_gpus))]


def in_one_rack(size):
    group, *members = make_gang("g", size, gpus=4)
    return [annotated(group, {"phalanx.scheduling/topology-required": "rack"}), *members]


def test_a_gang_that_requires_one_rack_is_given_the_rack_that_comes_nearest():
    found = explain([*racks(4, 4, 8, 6, 4, 0), *in_one_rack(4)], "pg/g")
    assert changes(found) == [("free", "n3", {"nvidia.com/gpu": "2"})]
    assert explain([*racks(4, 4, 8, 8, 4, 0), *in_one_rack(4)], "pg/g").state == "fits"


def test_a_gang_too_large_for_any_rack_is_not_told_to_free_anything():
    assert changes(explain([*racks(4, 4, 8, 6), *in_one_rack(5)], "pg/g")) == [("resolve", "", {})]


def test_a_gang_too_large_for_the_cluster_is_told_how_many_nodes_to_add():
    cluster = [make_node("cpu"), make_node("gpu", gpus=8), running("p", "gpu", gpus=2)]
    assert changes(explain([*cluster, *make_gang("g", 5, gpus=4)], "pg/g")) == [
        ("free", "gpu", {"nvidia.com/gpu": "2"}),
        ("add", "gpu", {"nodes": "2"}),
    ]


def test_members_that_do_not_exist_yet_need_room_too():
    cluster = [make_node("n", cpu=8), running("p", "n", cpu=3), make_pod_group("g", 2)]
    found = explain([*cluster, make_pod("g-0", cpu=4, group="g")], "pg/g")
    assert changes(found) == [("create", "", {}), ("free", "n", {"cpu": "3"})]


@pytest.mark.parametrize(
    ("waiting", "subject", "expected"),
    [
        ([make_pod("p", cpu=3)], "p", [("raise", "", {"cpu": "7"})]),
        (make_gang("g", 3, min_member=2, cpu=2), "pg/g", [("raise", "", {"cpu": "8"})]),
        (make_gang("g", 2, cpu=8), "pg/g", [("free", "node-0", {"cpu": "4"}), ("raise", "", {"cpu": "20"})]),
    ],
)
def test_work_over_its_quota_is_told_the_max_that_would_do(waiting, subject, expected):
    quota = make_quota("default", most={"cpu": 6, "memory": "1Ti"})
    found = explain([*make_nodes(2, cpu=8), quota, running("r", "node-0", cpu=4), *waiting], subject)
    assert (found.reason, changes(found)) == ("OverQuota", expected)


def test_a_hold_tells_its_holder_when_it_starts_and_others_how_to_get_past(monkeypatch):
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    monkeypatch.setattr(simulator, "time", SimpleNamespace(time=noon.timestamp))
    late = make_pod("late", cpu=1)
    late["metadata"]["creationTimestamp"] = "2030-01-01T11:30:00Z"
    bounded = with_a_hold(activeDeadlineSeconds=3 * 3600)
    bounded[2]["status"]["startTime"] = "2030-01-01T11:00:00Z"
    assert explain(bounded, "pg/g").estimated_start == noon.replace(hour=14)
    assert changes(explain([*bounded, late], "late")) == [
        ("declare", "", {"phalanx.scheduling/expected-runtime": "120m"})
    ]
    assert explain(with_a_hold(), "pg/g").estimated_start is None
    assert changes(explain([*with_a_hold(), late], "late")) == [("raise", "", {"priority": "1"})]


@pytest.mark.parametrize(("spare", "victim"), [(1, "default/guarded"), (0, "default/other")])
def test_preemption_takes_a_budget_without_status_at_its_word(spare, victim):
    budget = make_disruption_budget("b", {"app": "web"}, spare) | {"status": {}}
    cluster = [
        *make_nodes(2, cpu=4),
        running("guarded", "node-0", cpu=4, labels={"app": "web"}),
        running("other", "node-1", cpu=4, priority=1),
    ]
    assert explain([*cluster, budget, make_pod("p", cpu=4, priority=9)], "p").victims == [victim]


@pytest.mark.parametrize(
    ("field", "kind"),
    [("resourceClaimName", "ResourceClaim"), ("resourceClaimTemplateName", "ResourceClaimTemplate")],
)
def test_a_pod_whose_claim_is_missing_is_not_queued_until_that_is_created(field, kind):
    found = explain([make_node("n"), make_pod("p", resourceClaims=[{"name": "gpu", field: "one"}])], "p")
    assert (found.state, found.reason) == ("waits", "NotQueued")
    assert [each.text for each in found.smallest_change] == [f"create {kind} default/one"]


def test_a_pod_group_that_is_named_as_a_pod_gets_a_hint():
    with pytest.raises(InputError, match="there is no Pod default/g; for the PodGroup, write pg/g"):
        explain(make_gang("g", 2), "g")
