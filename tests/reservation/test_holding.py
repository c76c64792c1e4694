import pytest

from phalanx.config import profile_of
from phalanx.framework import ApiError
from phalanx.framework.extender import Filtered
from phalanx.testing import Harness, make_node, make_pod, make_pod_group, pod_affinity, pod_term, taint
from tests.reservation.support import STALL, end, gang, held, holding, moment, nodes, notes, open_to, running

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def one_free_one_busy(**blocker):
    return [*nodes(2), running("old", "n1", **blocker), *gang("big", 2)]


def test_a_gang_holds_room_once_it_has_waited_and_starts_when_that_drains():
    harness = holding(*one_free_one_busy(), wait=29)
    assert open_to(harness, gpus=1) == ["n0"]
    harness.advance(2)
    harness.add(make_pod("small", gpus=1))
    assert "small" not in harness.run()
    status = harness.why("small")
    assert status.reason == "Unschedulable"
    assert "1 node(s) had nvidia.com/gpu held for a waiting gang" in status.message
    assert end(harness, "old").keys() == {"big-0", "big-1"}
    assert held(harness) is None
    assert harness.plugin("Reservation")._keeper.applicants == {}


def test_the_wait_can_be_set():
    harness = holding(*one_free_one_busy(), wait=99, args={"Reservation": {"waitSeconds": 100}})
    assert held(harness) is None
    harness.advance(1)
    assert held(harness) == ("big", ["n0", "n1"])


def test_the_wait_begins_when_the_quorum_exists():
    *objects, last = one_free_one_busy()
    harness = holding(*objects, wait=100)
    harness.add(last)
    harness.advance(29)
    assert held(harness) is None
    harness.advance(1)
    assert held(harness) == ("big", ["n0", "n1"])


def test_after_a_restart_the_room_is_held_before_any_later_pod_is_tried():
    harness = holding(*one_free_one_busy())
    harness.add(make_pod("small", gpus=1))
    harness.restart()
    assert "small" not in harness.run()
    assert held(harness) == ("big", ["n0", "n1"])


@pytest.mark.parametrize(
    ("work", "chosen"),
    [
        ([running("a", "n0", ends=900), running("b", "n1", ends=300), running("c", "n2", ends=600)], "n1"),
        ([running("a", "n0"), running("b", "n1"), running("c", "n2", ends=9000)], "n2"),
        (
            [running("a", "n0", ends=900), running("b", "n1", activeDeadlineSeconds=800), running("c", "n2")],
            "n1",
        ),
        ([*(running(f"{n}-{i}", n, 4) for n in ("n0", "n2") for i in (0, 1)), running("b", "n1")], "n1"),
        (
            [
                running("a", "n0", owner="ReplicaSet"),
                running("b", "n1", owner="DaemonSet"),
                running("c", "n2"),
            ],
            "n2",
        ),
    ],
    ids=["soonest end", "known before unknown", "a deadline", "fewest pods", "jobs before services"],
)
def test_it_holds_the_node_that_drains_soonest(work, chosen):
    assert held(holding(*nodes(3), *work, *gang("big", 1))) == ("big", [chosen])


@pytest.mark.parametrize(
    ("first", "member"),
    [
        ({"taints": [taint("broken")], "labels": {"pool": "a"}}, {}),
        ({"unschedulable": True, "labels": {"pool": "a"}}, {}),
        ({"labels": {"pool": "b"}}, {"nodeSelector": {"pool": "a"}}),
        ({"cpu": 1}, {"cpu": 2}),
    ],
    ids=["taint", "cordon", "selector", "too small"],
)
def test_it_holds_only_nodes_that_its_members_may_use(first, member):
    cluster = [make_node("n0", gpus=8, **first), make_node("n1", gpus=8, labels={"pool": "a"})]
    work = [running("a", "n0", ends=100), running("b", "n1", ends=500)]
    assert held(holding(*cluster, *work, *gang("big", 1, **member))) == ("big", ["n1"])


def test_members_that_must_share_a_zone_hold_the_zone_that_drains_first():
    cluster = [make_node(f"n{i}", gpus=8, labels={ZONE: "ab"[i // 2]}) for i in range(4)]
    work = [running(f"w{i}", f"n{i}", ends=ends) for i, ends in enumerate((100, 900, 200, 500))]
    together = pod_affinity(near=[pod_term(ZONE, {"job": "big"})])
    harness = holding(*cluster, *work, *gang("big", 2, labels={"job": "big"}, affinity=together))
    assert held(harness) == ("big", ["n2", "n3"])
    assert moment(500) in harness.why("big-0").message


def test_only_the_quorum_is_held_for():
    work = [running(f"w{i}", f"n{i}", ends=100) for i in range(3)]
    assert len(held(holding(*nodes(3), *work, *gang("big", 3, min_member=2)))[1]) == 2


def test_members_of_two_shapes_each_get_their_room():
    cluster = [make_node("cpu0", cpu=64), make_node("cpu1", cpu=64), *nodes(2)]
    work = [running(f"c{i}", f"cpu{i}", 0, 200 - 100 * i, cpu=60) for i in range(2)]
    work += [running(f"g{i}", f"n{i}", ends=300 + i) for i in range(2)]
    members = [make_pod("head", group="big", cpu=40), make_pod("worker", group="big", gpus=8)]
    assert held(holding(*cluster, *work, make_pod_group("big", 2), *members)) == ("big", ["cpu1", "n0"])


@pytest.mark.parametrize(
    ("work", "member", "probe", "is_let_in"),
    [
        ([running("a", "n0", cpu=24)], {"cpu": 24}, {"cpu": 8}, True),
        ([running("a", "n0", cpu=8)], {"cpu": 24}, {"cpu": 9}, False),
        ([running(f"a{i}", "n0", 1, cpu=3) for i in range(8)], {"gpus": 4, "cpu": 16}, {"cpu": 4}, True),
        ([running(f"a{i}", "n0", 1, cpu=3) for i in range(8)], {"gpus": 4, "cpu": 16}, {"cpu": 5}, False),
        ([running("a", "n0", 5)], {"gpus": 4}, {"gpus": 3}, True),
        ([running("a", "n0", 3), running("b", "n0", 3)], {"gpus": 4}, {"gpus": 1}, False),
        ([running("a", "n0", 3, ends=500), running("b", "n0", 3)], {"gpus": 4}, {"gpus": 1}, True),
        (
            [running("a", "n0"), running("d", "n0", 0, owner="DaemonSet", cpu=4)],
            {"cpu": 24},
            {"cpu": 4},
            True,
        ),
        (
            [running("a", "n0"), running("d", "n0", 0, owner="DaemonSet", cpu=4)],
            {"cpu": 24},
            {"cpu": 5},
            False,
        ),
    ],
)
def test_work_that_leaves_the_members_their_room_is_let_in(work, member, probe, is_let_in):
    harness = holding(*nodes(1), *work, *gang("big", 1, **member))
    assert held(harness) == ("big", ["n0"])
    assert bool(open_to(harness, **probe)) == is_let_in


def test_spare_room_is_given_out_once():
    harness = holding(*nodes(1), running("a", "n0"), *gang("big", 1, cpu=24))
    harness.add(*gang("pair", 2, gpus=0, cpu=5), *(make_pod(f"p{i}", cpu=3) for i in range(4)))
    assert harness.run().keys() == {"a", "p0", "p1"}
    assert end(harness, "p0").keys() == {"a", "p1", "p2"}
    assert "big-0" in end(harness, "a")


def with_port(pod):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pod


def test_a_host_port_is_waited_for_and_held():
    group, *members = gang("big", 2, gpus=1)
    harness = holding(*nodes(2), with_port(running("a", "n1", 0)), group, *map(with_port, members))
    harness.add(with_port(make_pod("rival")), make_pod("other", gpus=1))
    assert harness.run().keys() == {"a", "other"}
    assert end(harness, "a").keys() == {"other", "big-0", "big-1"}


@pytest.mark.parametrize("repeller", ["member", "newcomer"])
def test_a_pod_that_would_repel_the_members_stays_out_of_their_zone(repeller):
    cluster = [make_node(f"n{i}", gpus=8 * (i == 0), labels={ZONE: "aab"[i]}) for i in range(3)]
    member, newcomer = {"labels": {"app": "big"}}, {"labels": {"app": "web"}}
    own, other = (member, newcomer) if repeller == "member" else (newcomer, member)
    own["affinity"] = pod_affinity(apart=[pod_term(ZONE, other["labels"])])
    harness = holding(*cluster, running("a", "n0"), *gang("big", 1, **member))
    assert open_to(harness, **newcomer) == ["n2"]
    assert open_to(harness) == ["n0", "n1", "n2"]


@pytest.mark.parametrize(("priority", "nodes_open"), [(4, []), (5, []), (6, ["n0"])])
def test_only_a_higher_priority_may_take_held_room(priority, nodes_open):
    harness = holding(*nodes(2), running("old", "n1", priority=9), *gang("big", 2, priority=5))
    assert open_to(harness, gpus=1, priority=priority) == nodes_open


def test_a_pod_that_was_waiting_before_the_gang_keeps_its_place():
    harness = holding(*nodes(2), running("a", "n0"), running("b", "n1"), make_pod("first", gpus=8), wait=5)
    harness.add(*gang("big", 2))
    harness.advance(40)
    assert end(harness, "a") == {"b": "n1", "first": "n0"}


def test_a_running_gangs_replacement_is_not_kept_off():
    members = [running(f"run-{i}", f"n{i}", group="run") for i in range(2)]
    harness = holding(*nodes(2), make_pod_group("run", 2), *members, *gang("big", 2))
    end(harness, "run-0")
    harness.add(make_pod("run-2", group="run", gpus=8))
    assert harness.run()["run-2"] == "n0"


def test_nothing_is_evicted_for_room_that_is_held():
    blocked = gang("big", 2, priority=5, preemptionPolicy="Never")
    harness = holding(*nodes(2), running("a", "n0", ends=500), running("b", "n1"), *blocked)
    harness.add(make_pod("urgent", gpus=8, priority=5), *gang("pair", 2, gpus=4, priority=4))
    harness.advance(60)
    assert harness.evicted() == []


def test_a_hold_leaves_alone_the_room_that_a_weaker_pod_has_evicted_for():
    work = [running("low", "n0"), running("b", "n1", priority=9), running("c", "n2", priority=9)]
    blocked = gang("big", 2, priority=5, preemptionPolicy="Never")
    harness = holding(*nodes(3), *work, *blocked, wait=20)
    harness.add(make_pod("mid", gpus=8, priority=3))
    harness.advance(15)
    assert (harness.evicted(), held(harness)) == (["low"], ("big", ["n1", "n2"]))
    harness.finish_deletions()
    assert harness.run()["mid"] == "n0"


@pytest.mark.parametrize(
    "hopeless",
    [
        gang("first", 4),
        gang("first", 1, gpus=9),
        gang("first", 3),
        gang("first", 1, nodeSelector={"pool": "none"}),
        gang("first", 2)[:-1],
        gang("first", 1)[1:],
        gang(
            "first", 4, gpus=1, labels={"a": "b"}, affinity=pod_affinity(apart=[pod_term(HOST, {"a": "b"})])
        ),
    ],
    ids=["too many", "too large", "a daemon", "no such node", "incomplete", "no group", "too few hosts"],
)
def test_a_gang_that_could_not_run_holds_nothing_and_the_next_has_its_turn(hopeless):
    work = [running("a", "n0"), running("daemon", "n2", 1, owner="DaemonSet")]
    harness = holding(*nodes(3), *work, *hopeless, wait=60)
    assert held(harness) is None
    harness.add(*gang("next", 2))
    harness.advance(30)
    assert held(harness) == ("next", ["n0", "n1"])


def test_a_gang_holds_room_as_soon_as_a_new_node_makes_it_possible():
    harness = holding(*nodes(1), running("a", "n0"), *gang("big", 2))
    harness.add(make_node("n1", gpus=8), make_pod("small", gpus=1))
    assert "small" not in harness.run()


def test_the_oldest_gang_holds_then_a_higher_priority_and_the_next_follows_at_once():
    harness = holding(*nodes(2), running("a", "n1", priority=9), *gang("first", 2), wait=5)
    harness.add(*gang("second", 2))
    harness.advance(60)
    assert held(harness)[0] == "first"
    harness.add(*gang("urgent", 2, priority=1))
    harness.advance(30)
    assert held(harness)[0] == "urgent"
    harness.add(make_pod("small", gpus=1))
    assert end(harness, "urgent-0") == {"a": "n1"}
    assert held(harness)[0] == "first"


@pytest.mark.parametrize(
    "change",
    [
        lambda harness: harness.delete("PodGroup", "big"),
        lambda harness: harness.delete("Pod", "big-1"),
        lambda harness: harness.patch("PodGroup", "big", {"spec": {"minMember": 3}}),
        lambda harness: harness.patch("PodGroup", "big", {"spec": {"minResources": {"nvidia.com/gpu": 17}}}),
        lambda harness: harness.delete("Node", "n1"),
        lambda harness: harness.patch("Node", "n1", {"spec": {"unschedulable": True}}),
    ],
    ids=["group deleted", "member deleted", "quorum raised", "minResources", "node deleted", "node cordoned"],
)
def test_when_a_hold_ends_those_it_kept_off_start_at_once(change):
    harness = holding(*one_free_one_busy())
    harness.add(make_pod("small", gpus=1))
    assert "small" not in harness.run()
    change(harness)
    assert harness.run()["small"] == "n0"


def test_the_holder_starts_elsewhere_if_that_comes_first():
    harness = holding(*nodes(2), running("a", "n0", 4, ends=500), running("b", "n1"), *gang("big", 1))
    harness.add(make_pod("small", gpus=1))
    assert end(harness, "b") == {"a": "n0", "big-0": "n1", "small": "n0"}


def test_the_hold_moves_to_a_node_that_drains_early():
    work = [running("a", "n0", ends=500), running("b", "n1", 4, ends=600), running("c", "n2", ends=700)]
    harness = holding(*nodes(3), *work, *gang("big", 2))
    harness.add(make_pod("small", gpus=4))
    assert end(harness, "c")["small"] == "n1"
    assert held(harness) == ("big", ["n0", "n2"])


def test_the_hold_moves_when_a_higher_priority_takes_its_room():
    work = [running("a", "n1", ends=500, priority=9), running("b", "n2", ends=600, priority=9)]
    harness = holding(*nodes(3), *work, *gang("big", 2))
    harness.add(make_pod("urgent", gpus=1, priority=1))
    harness.advance(2)
    assert held(harness) == ("big", ["n1", "n2"])


def test_a_hold_with_no_progress_moves_then_lapses_and_comes_back_with_more_patience():
    work = [running("a", "n1"), running("b", "n2", 4), running("c", "n2", 4)]
    harness = holding(*nodes(3), *work, *gang("big", 2), wait=30 + STALL - 1)
    harness.add(make_pod("small", gpus=1))
    assert held(harness) == ("big", ["n0", "n1"])
    harness.advance(1)
    assert held(harness) == ("big", ["n0", "n2"])
    assert "small" not in harness.advance(STALL - 1)
    assert harness.advance(1)["small"] == "n0"
    assert len(notes(harness, "ReservationLapsed")) == 1
    assert "held" not in harness.why("big-0").message
    end(harness, "small")
    harness.advance(2 * STALL - 1)
    assert held(harness) is None
    harness.advance(2 * STALL)
    assert held(harness) == ("big", ["n0", "n1"])


def test_a_service_is_waited_for_once_however_many_gangs_wait():
    services = [running(f"web-{i}", f"n{i}", 1, owner="ReplicaSet") for i in (1, 2)]
    harness = holding(*nodes(3), *services, *gang("big", 2), *gang("next", 2), wait=30 + 2 * STALL)
    harness.advance(20 * STALL)
    assert (held(harness), len(notes(harness, "ReservationLapsed"))) == (None, 1)
    assert all("default/big" in note for note in notes(harness, "Reserved"))
    assert "big-0" in end(harness, "web-1")


def test_while_a_service_is_in_the_way_only_its_end_renews_the_hold():
    services = [running(f"web-{i}", "n0", 1, owner="StatefulSet") for i in (0, 1)]
    jobs = [running("short", "n0", 1), running("long", "n0", 1, ends=100 * STALL)]
    harness = holding(*nodes(1), *services, *jobs, *gang("big", 1), wait=STALL)
    end(harness, "web-0")
    harness.advance(STALL - 10)
    end(harness, "short")
    assert held(harness) == ("big", ["n0"])
    harness.advance(20)
    assert held(harness) is None


@pytest.mark.parametrize(("days", "is_kept"), [(6, True), (8, False)])
def test_a_bound_keeps_a_hold_alive_for_a_week_at_most(days, is_kept):
    harness = holding(*one_free_one_busy(activeDeadlineSeconds=days * 24 * 3600), wait=30 + STALL)
    assert bool(held(harness)) == is_kept


def test_rests_outgrow_holds_when_a_pod_never_ends():
    # Holds of 1, 2, 4, 8, 16, 32, 32 and 32 s, and rests of 2 to 128 s between them.
    args = {"Reservation": {"waitSeconds": 0, "stallSeconds": 1}}
    harness = holding(*one_free_one_busy(), wait=127 + 254, args=args)
    assert [bool(harness.advance(1) and held(harness)) for _ in range(256 + 32)].count(True) == 32


def test_each_pod_that_ends_renews_the_hold():
    harness = holding(*nodes(1), *(running(f"a{i}", "n0", 1) for i in range(5)), *gang("big", 1))
    for index in range(4):
        harness.advance(STALL - 10)
        end(harness, f"a{index}")
    assert held(harness) == ("big", ["n0"])


def test_a_hold_outlasts_work_that_says_when_it_ends_and_lapses_if_that_was_untrue():
    harness = holding(*one_free_one_busy(ends=10 * STALL), wait=11 * STALL - 1)
    assert held(harness) == ("big", ["n0", "n1"])
    harness.advance(1)
    assert held(harness) is None


def test_a_gang_that_an_extender_keeps_out_of_free_room_lets_go():
    class Refusing:
        name, filters = "refusing", True
        ignorable = prioritizes = preempts = binds = False

        def is_interested(self, pod):
            return bool(pod.group)

        async def filter(self, pod, nodes):
            return Filtered([], dict.fromkeys(nodes, "no"), {})

    harness = holding(*nodes(1), *gang("big", 1), extenders=[Refusing()])
    assert held(harness) is None
    assert len(notes(harness, "ReservationLapsed")) == 1


def test_a_hold_binds_the_pods_of_every_profile():
    profiles = [
        profile_of(["Reservation"], defaults=True, scheduler_name=name) for name in ("phalanx", "other")
    ]
    harness = Harness(one_free_one_busy(), profiles=profiles)
    harness.advance(31)
    harness.add(make_pod("small", gpus=1, scheduler="other"))
    assert "small" not in harness.run()


def test_the_estimate_is_told_once_and_again_only_when_it_moves():
    work = [running(f"w{i}", f"n{i}", ends=ends) for i, ends in enumerate((1000, 5000, 9000))]
    harness = holding(*nodes(3), *work, *gang("big", 2), wait=1000)
    end(harness, "w0")
    harness.advance(1000)
    harness.patch("Pod", "w1", {"metadata": {"annotations": {"phalanx.scheduling/expected-runtime": "1h"}}})
    harness.advance(10)
    assert [note.partition("estimated start ")[2][:20] for note in notes(harness, "Reserved")] == [
        moment(5000),
        moment(3600),
    ]
    assert f"estimated start {moment(3600)}" in harness.why("big-0").message


def test_with_unknown_run_times_no_start_is_estimated():
    (note,) = notes(holding(*one_free_one_busy(), wait=600), "Reserved")
    assert "no start can be estimated" in note


def test_work_that_comes_and_goes_elsewhere_does_not_have_the_hold_planned_again():
    harness = holding(*nodes(3), running("a", "n0", ends=500), running("b", "n1", ends=600), *gang("big", 2))
    harness.add(running("long", "n2", 4, ends=9000))
    harness.advance(2)
    hold = harness.plugin("Reservation")._keeper.hold
    searches, search = [], harness.handle.search_gang
    harness.handle.search_gang = lambda *args: searches.append(args) or search(*args)
    for index in range(20):
        harness.add(make_pod(f"p{index}", gpus=1))
        assert harness.advance(5)[f"p{index}"] == "n2"
        end(harness, f"p{index}")
    assert (searches, harness.plugin("Reservation")._keeper.hold) == ([], hold)


def test_a_holder_that_can_preempt_waits_only_for_its_equals():
    work = [
        running("low", "n0"),
        running("a", "n1", 4, 500, priority=5),
        running("b", "n2", 8, 9000, priority=5),
    ]
    harness = holding(*nodes(3), *work, *gang("big", 2, priority=5))
    assert (held(harness), harness.evicted()) == (("big", ["n0", "n1"]), [])
    assert moment(500) in harness.why("big-0").message
    end(harness, "a")
    harness.add(make_pod("small", gpus=1, priority=5))
    harness.advance(5)
    harness.finish_deletions()
    assert harness.run().keys() == {"b", "big-0", "big-1"}


def test_a_gang_whose_binds_are_always_refused_stops_draining_nodes():
    harness = holding(*nodes(1), running("p0", "n0", 1), *gang("big", 1))
    harness.client.refuse = lambda write: ApiError(403, "no") if write.name == "big-0" else None
    for turn in range(2):
        assert held(harness) == ("big", ["n0"])
        harness.add(make_pod(f"p{turn + 1}", gpus=1))
        assert end(harness, f"p{turn}") == {f"p{turn + 1}": "n0"}
        harness.advance(20)
    assert (held(harness), len(notes(harness, "ReservationLapsed"))) == (None, 1)


def test_a_gang_that_loses_the_hold_is_no_longer_told_that_it_has_it():
    harness = holding(*one_free_one_busy(priority=9))
    assert "room is held" in harness.why("big-0").message
    harness.add(*gang("urgent", 2, priority=1))
    harness.advance(30)
    assert "room is held" not in harness.why("big-0").message


@pytest.mark.parametrize("pod", [{"priority": 1}, {"activeDeadlineSeconds": 60}], ids=["urgent", "backfill"])
def test_a_pod_that_may_take_held_room_prefers_other_room(pod):
    work = [running("a", "n0", 7, ends=500, priority=9), running("b", "n1", 1, ends=900, priority=9)]
    harness = holding(*nodes(2), *work, *gang("big", 1))
    harness.add(make_pod("small", gpus=1, **pod))
    assert harness.run()["small"] == "n1"


def test_a_backlog_of_older_pods_sets_a_hold_back_only_for_a_while():
    backlog = [make_pod(f"p{i}", gpus=4) for i in range(50)]
    harness = holding(*nodes(1), *backlog, wait=5)
    harness.add(*gang("big", 1))
    for index in range(5):
        harness.advance(STALL / 3)
        end(harness, f"p{index}")
    # p2, p3 and p4 took held room. STALL after the first of them, p5 could not.
    assert harness.run().keys() == {"big-0"}
