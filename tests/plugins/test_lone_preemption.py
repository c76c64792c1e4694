import pytest

from phalanx.framework import ApiError
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import (
    Harness,
    make_container,
    make_disruption_budget,
    make_node,
    make_pod,
    pod_affinity,
    pod_term,
    spread,
    taint,
)

GUARDED = {"app": "guarded"}


def running(name, cpu, priority, year=2020, **fields):
    """A pod on the node that the first letter of its name gives."""
    pod = make_pod(name, node=name[0], cpu=cpu, priority=priority, **fields)
    return pod | {"status": {"phase": "Running", "startTime": f"{year}-01-01T00:00:00Z"}}


def cluster(*objects, **options):
    """Adds a node of four cores for each that a pod runs on."""
    names = sorted({each["spec"]["nodeName"] for each in objects if "nodeName" in each["spec"]})
    return Harness([*(make_node(name, cpu=4, labels={"zone": name}) for name in names), *objects], **options)


def urgent(name="p", cpu=4, priority=100, **fields):
    return make_pod(name, cpu=cpu, priority=priority, **fields)


def evicted(*objects, **options):
    harness = cluster(*objects, **options)
    harness.run()
    return harness.evicted()


def test_a_victim_is_marked_and_evicted_and_the_preemptor_waits_for_its_room():
    harness = cluster(running("a1", 4, 0), urgent())
    assert "p" not in harness.run()
    assert (harness.is_gone("a1"), harness.nominated_node("p")) == (True, "a")
    assert harness.pod("a1").condition("DisruptionTarget").reason == "PreemptionByScheduler"
    assert [(event.name, event.reason) for event in harness.events] == [("a1", "Preempted")]
    harness.finish_deletions()
    assert harness.run() == {"p": "a"}
    assert harness.nominated_node("p") == ""


VICTIMS = {
    "the lowest priority": ([running("a1", 2, 1), running("a2", 2, 2)], "a1"),
    "then the youngest": ([running("a1", 2, 1, 2020), running("a2", 2, 1, 2021)], "a2"),
    "one not yet started is youngest": ([make_pod("a1", node="a", cpu=2), running("a2", 2, 0)], "a1"),
    "a small one that would not help is spared": ([running("a1", 1, 1), running("a2", 3, 2)], "a2"),
    "as many as it takes": ([running("a1", 1, 1), running("a2", 1, 2), running("a3", 2, 3)], "a1 a2"),
    "never an equal": ([running("a1", 4, 100)], ""),
    "nobody, if it would not be enough": ([running("a1", 1, 0), running("a2", 3, 200)], ""),
}


@pytest.mark.parametrize(("pods", "victims"), VICTIMS.values(), ids=VICTIMS)
def test_on_a_node_the_least_important_go(pods, victims):
    assert evicted(*pods, urgent(cpu=2)) == victims.split()


LOWEST = -(2**31)
NODES = {
    "no broken budget": ([running("a1", 4, 1, labels=GUARDED), running("b1", 4, 9)], "b1"),
    "the lowest top priority": ([running("a1", 4, 5), running("b1", 2, 4), running("b2", 2, 4)], "b1 b2"),
    "the lowest sum": ([running(name, 2, int(name[1])) for name in ("a5", "a3", "b5", "b2")], "b2 b5"),
    "in which each victim adds": ([running("a1", 2, -1), running("a2", 2, -9), running("b1", 4, -1)], "b1"),
    "the fewest victims": ([running("a1", 2, 5), running("a2", 2, LOWEST), running("b1", 4, 5)], "b1"),
    "the latest start": ([running("a1", 4, 5, 2020), running("b1", 4, 5, 2021)], "b1"),
    "of each node's earliest": (
        [running("a1", 2, 5, 2019), running("a2", 2, 5, 2025), running("b1", 2, 5), running("b2", 2, 5)],
        "b1 b2",
    ),
}


@pytest.mark.parametrize(("pods", "victims"), NODES.values(), ids=NODES)
def test_the_node_is_chosen_by(pods, victims):
    assert evicted(*pods, make_disruption_budget("b", GUARDED), urgent()) == victims.split()


BUDGETS = {
    "a spent budget shields its pod": (make_disruption_budget("b", GUARDED), "a2"),
    "one with room does not": (make_disruption_budget("b", GUARDED, 1), "a1"),
    "nor one in another namespace": (make_disruption_budget("b", GUARDED, namespace="other"), "a1"),
    "nor an empty selector": (make_disruption_budget("b", {}), "a1"),
    "nor one that has counted the pod": (
        make_disruption_budget("b", GUARDED) | {"status": {"disruptedPods": {"a1": "2020-01-01T00:00:00Z"}}},
        "a1",
    ),
}


@pytest.mark.parametrize(("budget", "victim"), BUDGETS.values(), ids=BUDGETS)
def test_budgets_change_who_is_spared(budget, victim):
    assert evicted(running("a1", 2, 1, labels=GUARDED), running("a2", 2, 2), budget, urgent(cpu=2)) == [
        victim
    ]


def test_a_budget_is_only_a_preference():
    assert evicted(running("a1", 4, 1, labels=GUARDED), make_disruption_budget("b", GUARDED), urgent()) == [
        "a1"
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_search_goes_on_past_its_quota_until_no_budget_is_broken(seed):
    pods = [running(f"{node}1", 4, 0, labels=GUARDED) for node in "abcde"] + [running("f1", 4, 9)]
    args = {"DefaultPreemption": {"minCandidateNodesAbsolute": 1}}
    assert evicted(*pods, make_disruption_budget("b", GUARDED), urgent(), args=args, seed=seed) == ["f1"]


PORT = {"init_containers": [make_container("side", ports=[80], sidecar=True)]}
AVERSE = {"affinity": pod_affinity(apart=[pod_term(HOSTNAME_LABEL, GUARDED)])}
OBSTACLES = {
    "a port": (PORT, PORT),
    "the preemptor's anti-affinity": ({"labels": GUARDED}, AVERSE),
    "the victim's anti-affinity": (AVERSE, {"labels": GUARDED}),
    "skew": (
        {"labels": GUARDED},
        {"labels": GUARDED, "topologySpreadConstraints": [spread("zone", GUARDED, minDomains=2)]},
    ),
}


@pytest.mark.parametrize(("victim", "preemptor"), OBSTACLES.values(), ids=OBSTACLES)
def test_only_the_pod_that_stands_in_the_way_goes(victim, preemptor):
    assert evicted(running("a1", 1, 5, **victim), running("a2", 1, 0), urgent(cpu=1, **preemptor)) == ["a1"]


def test_a_pod_does_not_evict_the_one_it_must_be_near():
    near = pod_affinity(near=[pod_term("zone", GUARDED)])
    assert evicted(running("a1", 4, 0, labels=GUARDED), urgent(affinity=near)) == []


def test_the_message_says_for_each_node_why_preemption_fails():
    others = [make_node("small", cpu=1), make_node("tainted", taints=[taint("k")])]
    harness = cluster(running("a1", 4, 100), running("b1", 1, 0), running("b2", 3, 100), *others, urgent())
    harness.run()
    assert harness.why("p").message == (
        "0/4 nodes are available: 1 node(s) had untolerated taint(s), 3 Insufficient cpu. "
        "preemption: 0/4 nodes are available: 1 Insufficient cpu, "
        "1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling."
    )


def test_a_pod_whose_policy_is_never_evicts_nobody():
    harness = cluster(running("a1", 4, 0), urgent(preemptionPolicy="Never"))
    harness.run()
    assert harness.evicted() == []
    assert harness.why("p").message.endswith("preemption: not eligible due to preemptionPolicy=Never.")


@pytest.fixture
def half_freed():
    """p is nominated to a, where one of its two victims has gone."""
    harness = cluster(running("a1", 2, 0), running("a2", 2, 0), urgent())
    harness.run()
    harness.delete("Pod", "a1")
    harness.run()
    return harness


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("priority", "enters"), [(99, False), (100, False), (101, True)])
def test_a_nomination_keeps_room_from_all_but_higher_priorities(half_freed, priority, enters, restart):
    if restart:
        half_freed.restart()
    half_freed.add(urgent("rival", 1, priority, preemptionPolicy="Never"))
    assert ("rival" in half_freed.run()) is enters


def test_nobody_else_is_evicted_while_victims_are_leaving(half_freed):
    half_freed.add(make_node("b", cpu=4), running("b1", 4, -5))
    half_freed.advance(20)
    assert (half_freed.evicted(), half_freed.nominated_node("p")) == (["a1", "a2"], "a")


ENDINGS = {
    "is deleted": lambda harness: harness.delete("Pod", "p"),
    "finds other room": lambda harness: harness.add(make_node("b", cpu=4)),
    "is bound by somebody else": lambda harness: harness.patch("Pod", "p", {"spec": {"nodeName": "z"}}),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_the_room_is_released_when_the_preemptor(half_freed, end):
    half_freed.add(make_pod("small", cpu=1))
    assert "small" not in half_freed.advance(10)
    end(half_freed)
    assert half_freed.run()["small"] == "a"
    assert half_freed.nominator.pods_on("a") == []


SPOILERS = {
    "is deleted": lambda harness: harness.delete("Node", "a"),
    "is tainted": lambda harness: harness.patch("Node", "a", {"spec": {"taints": [taint("k")]}}),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_nomination_is_cleared_at_once_when_its_node(half_freed, spoil):
    # Autoscalers add no node for a pod that is nominated.
    spoil(half_freed)
    half_freed.advance(10)
    assert half_freed.nominated_node("p") == half_freed.pod("p").nominated_node == ""


def test_a_higher_preemptor_takes_over_the_node_with_no_second_eviction(half_freed):
    half_freed.add(urgent("higher", priority=200))
    half_freed.run()
    assert (half_freed.nominated_node("higher"), half_freed.nominated_node("p")) == ("a", "")
    half_freed.finish_deletions()
    assert (half_freed.run(), half_freed.evicted()) == ({"higher": "a"}, ["a1", "a2"])


def test_two_preemptors_of_one_priority_each_make_their_own_room():
    harness = cluster(running("a1", 4, 0), running("b1", 4, 1), urgent("p"), urgent("q"))
    harness.run()
    harness.finish_deletions()
    assert harness.run() == {"p": "a", "q": "b"}


def test_a_victim_that_never_leaves_is_given_up_on():
    harness = cluster(running("a1", 4, 0), running("b1", 4, 1), urgent())
    harness.advance(100)
    assert (harness.evicted(), harness.nominated_node("p")) == (["a1", "b1"], "b")


def test_each_time_its_room_is_stolen_a_preemptor_waits_twice_as_long():
    harness = cluster(running("a0", 4, 0), urgent())
    harness.run()
    for thief, pause in enumerate([2, 4, 8, 16], 1):
        harness.finish_deletions()
        harness.add(running(f"a{thief}", 4, 0, scheduler="default-scheduler"))
        harness.advance(pause - 0.5)
        assert (len(harness.evicted()), harness.nominated_node("p")) == (thief, "")
        assert "backing off" in harness.why("p").message
        harness.advance(0.5)
        assert len(harness.evicted()) == thief + 1


def test_a_failed_eviction_is_reported_holds_no_room_and_is_tried_again():
    harness = cluster(running("a1", 4, 0), urgent())
    harness.client.refuse = lambda write: ApiError(403, "forbidden")
    harness.run()
    assert harness.why("p").message == "evicting default/a1 failed: forbidden"
    assert (harness.nominated_node("p"), harness.is_gone("a1")) == ("", False)
    harness.client.refuse = lambda write: None
    harness.advance(10)
    harness.finish_deletions()
    assert harness.run() == {"p": "a"}
