from collections import Counter
from random import Random

import pytest

from phalanx.manifests import InputError
from phalanx.simulate import compress
from phalanx.testing import (
    make_disruption_budget,
    make_gang,
    make_node,
    make_nodes,
    make_pod,
    make_pod_group,
    pod_affinity,
    pod_term,
    taint,
)
from tests.simulate.support import annotated, owned, running, starting_gang, with_a_hold

WEB = {"app": "web"}
AUTOSCALER = "cluster-autoscaler.kubernetes.io"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def moves(plan):
    return [(move.pod, move.source, move.target) for move in plan.moves]


def test_the_emptiest_nodes_go_and_their_pods_move_to_one_that_stays():
    cluster = [*make_nodes(4, cpu=8), running("big", "node-0", cpu=5), running("b", "node-1", cpu=2)]
    plan = compress([*cluster, running("c", "node-2", cpu=1)])
    assert plan.nodes == ["node-3", "node-2", "node-1"]
    assert moves(plan) == [("default/c", "node-2", "node-0"), ("default/b", "node-1", "node-0")]
    assert list(plan.kept) == ["node-0"]


def test_a_limit_stops_the_plan():
    assert compress(make_nodes(3), max_limit=2).nodes == ["node-0", "node-1"]


def test_a_node_stays_whole_if_one_of_its_pods_has_nowhere_to_go():
    tied = running("tied", "a", cpu=1, nodeSelector={"disk": "ssd"})
    cluster = [make_node("a", cpu=4, labels={"disk": "ssd"}), make_node("b", cpu=4), tied]
    plan = compress([*cluster, running("free", "a", cpu=1), running("big", "b", cpu=3)])
    assert (plan.nodes, plan.moves) == ([], [])
    assert plan.kept["a"].startswith("pod default/tied has nowhere to go")


def test_daemon_set_and_finished_pods_do_not_move():
    daemon = owned(
        make_pod("d", node="n", cpu=1, volumes=[{"name": "logs", "hostPath": {"path": "/"}}]), "DaemonSet"
    )
    plan = compress([make_node("n"), daemon, make_pod("done", node="n", phase="Succeeded")])
    assert (plan.nodes, plan.moves) == (["n"], [])


def test_anti_affinity_keeps_pods_on_nodes_of_their_own():
    apart = {"labels": WEB, "affinity": pod_affinity(apart=[pod_term("kubernetes.io/hostname", WEB)])}
    assert compress([*make_nodes(3), *(running(f"p{i}", f"node-{i}", **apart) for i in (0, 1))]).nodes == [
        "node-2"
    ]


def not_ready(node):
    node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return node


@pytest.mark.parametrize(
    ("node", "pod", "reason", "waiver"),
    [
        (
            annotated(make_node("n"), {f"{AUTOSCALER}/scale-down-disabled": "true"}),
            {},
            "scale-down-disabled",
            None,
        ),
        (annotated(make_node("n"), {"karpenter.sh/do-not-disrupt": "true"}), {}, "do-not-disrupt", None),
        (
            make_node("n"),
            {"annotations": {f"{AUTOSCALER}/safe-to-evict": "false"}},
            "safe-to-evict=false",
            None,
        ),
        (make_node("n"), {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt", None),
        (make_node("n", taints=[taint("gpu")]), {}, "taint gpu", "tainted"),
        (not_ready(make_node("n")), {}, "not ready", "not-ready"),
        (
            make_node("n", labels={"node-role.kubernetes.io/control-plane": ""}),
            {},
            "control-plane",
            "control-plane",
        ),
        (make_node("n"), {"annotations": {"kubernetes.io/config.mirror": "x"}}, "static pod", "static-pods"),
        (make_node("n"), {"volumes": SCRATCH}, "local storage", "local-storage"),
    ],
)
def test_a_node_is_kept_for_a_reason_that_only_some_can_waive(node, pod, reason, waiver):
    cluster = [node, running("p", "n", **pod), make_node("other"), running("big", "other", cpu=9)]
    assert reason in compress(cluster).kept["n"]
    assert ("n" in compress(cluster, allow=[waiver or "tainted"]).nodes) == bool(waiver)


@pytest.mark.parametrize(
    "pod",
    [
        {"volumes": SCRATCH, "annotations": {f"{AUTOSCALER}/safe-to-evict": "true"}},
        {"volumes": SCRATCH, "annotations": {f"{AUTOSCALER}/safe-to-evict-local-volumes": "scratch"}},
        {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]},
    ],
)
def test_storage_that_may_be_lost_keeps_no_node(pod):
    cluster = [*make_nodes(2), running("p", "node-0", **pod), running("big", "node-1", cpu=9)]
    assert compress(cluster).nodes == ["node-0"]


def test_an_unknown_waiver_is_refused():
    with pytest.raises(InputError, match="expected tainted, not-ready"):
        compress([], allow=["everything"])


def spread_out(**pod):
    anchor = running("anchor", "node-3", cpu=9, annotations={f"{AUTOSCALER}/safe-to-evict": "false"})
    return [*make_nodes(4), anchor, *(running(f"p{i}", f"node-{i}", labels=WEB, **pod) for i in range(3))]


def handwritten(**spec):
    budget = make_disruption_budget("b", WEB)
    return budget | {"spec": {"selector": {"matchLabels": WEB}} | spec, "status": {}}


@pytest.mark.parametrize(
    ("budgets", "removed"),
    [
        ([make_disruption_budget("b", WEB, 0)], 0),
        ([make_disruption_budget("b", WEB, 2)], 2),
        ([make_disruption_budget("b", {}, 1)], 1),
        ([make_disruption_budget("b", WEB, 0, namespace="other")], 3),
        ([make_disruption_budget(name, WEB, 3) for name in "ab"], 0),
        ([handwritten(minAvailable=2)], 1),
        ([handwritten(maxUnavailable="50%")], 2),
        ([handwritten(maxUnavailable=2), make_pod("unplaced", labels=WEB)], 1),
        ([handwritten(maxUnavailable=2) | {"status": {"disruptionsAllowed": 0, "expectedPods": 0}}], 2),
    ],
)
def test_a_budget_is_spent_once_over_the_whole_plan(budgets, removed):
    assert len(compress([*spread_out(), *budgets]).nodes) == removed


@pytest.mark.parametrize(("min_member", "removed"), [(3, 0), (2, 1), (1, 3)])
def test_a_gang_gives_up_only_members_above_its_quorum(min_member, removed):
    plan = compress([*spread_out(group="g"), make_pod_group("g", min_member)])
    assert len(plan.nodes) == removed
    assert list(plan.kept.values()).count("PodGroup default/g would lose its quorum") == 3 - removed


def test_a_node_that_stays_is_not_blamed_on_the_plans_own_cordons():
    cluster = [make_node("a", labels={"disk": "ssd"}), make_node("b"), running("big", "b", cpu=3)]
    plan = compress([*cluster, running("p", "a", nodeSelector={"disk": "ssd"})])
    assert plan.kept["a"].endswith("available: 1 node(s) didn't match Pod's node affinity/selector.")


def test_a_pod_that_nothing_would_make_again_is_pointed_out():
    plan = compress([*make_nodes(2), make_pod("bare", node="node-0"), running("big", "node-1", cpu=9)])
    assert (plan.moves[0].has_controller, plan.notes) == (
        False,
        ["no controller would make 1 moved pod again"],
    )


@pytest.mark.parametrize("seed", range(10))
def test_every_plan_leaves_each_pod_on_a_node_that_stays_and_has_room(seed):
    dice, names = Random(seed), [f"n{i}" for i in range(12)]
    cordoned = set(dice.sample(names, 2))
    pods = {f"{name}-{i}": (name, dice.randint(1, 4)) for name in names for i in range(dice.randint(0, 4))}
    cluster = [make_node(name, cpu=16, unschedulable=name in cordoned) for name in names]
    for pod, (node, cpu) in pods.items():
        tolerant = node not in cordoned and dice.random() < 0.1
        cluster.append(
            running(pod, node, cpu=cpu, tolerations=[{"operator": "Exists"}] if tolerant else None)
        )
    plan = compress(cluster)
    targets = {move.pod.removeprefix("default/"): move.target for move in plan.moves}
    assert sorted(targets) == sorted(pod for pod, (node, _) in pods.items() if node in plan.nodes)
    assert len(targets) == len(plan.moves)
    used = Counter()
    for pod, (node, cpu) in pods.items():
        used[targets.get(pod, node)] += cpu
    assert max(used.values()) <= 16
    assert used.keys().isdisjoint(plan.nodes)
    assert sorted([*plan.nodes, *plan.kept]) == sorted(names)
    assert len(plan.kept) <= -(-used.total() // 16) + 3


def test_nodes_that_are_held_for_a_gang_stay_and_take_no_moved_pod():
    found = compress([*with_a_hold(), make_node("small", cpu=2), running("web", "small", cpu=1)])
    assert found.nodes == []
    assert found.kept["node-1"] == "its room is held for PodGroup default/g"
    assert found.kept["small"].startswith("pod default/web has nowhere to go")


def test_the_nodes_that_a_waiting_gang_can_start_on_stay():
    found = compress([*make_nodes(3, cpu=8), *make_gang("g", 2, cpu=8)])
    assert (len(found.nodes), found.moves) == (1, [])
    assert list(found.kept.values()) == ["PodGroup default/g can start on it now"] * 2


@pytest.mark.parametrize(("cpu", "nodes_left"), [(8, 1), (9, 2), (17, 3)])
def test_enough_nodes_stay_for_the_min_resources_of_a_gang_that_starts(cpu, nodes_left):
    assert len(compress([*make_nodes(4, cpu=8), *starting_gang(cpu)]).kept) == nodes_left


@pytest.mark.parametrize(("min_cpu", "going"), [(7, 1), (11, 1), (17, 0)])
def test_the_nodes_that_stay_keep_the_min_resources_of_a_gang_that_holds_room(min_cpu, going):
    """Two nodes have 16 cpu, which would never be enough for 17."""
    gang = [make_pod_group("g", 1, min_resources={"cpu": min_cpu}), make_pod("member", cpu=7, group="g")]
    for each in gang:
        each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    cluster = [*make_nodes(3, cpu=8), *(running(f"p{i}", f"node-{i}", cpu=2) for i in range(3)), *gang]
    assert len(compress(cluster).nodes) == going
