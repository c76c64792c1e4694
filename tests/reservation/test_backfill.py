import json

import pytest

from phalanx.testing import make_disruption_budget, make_pod
from phalanx.testing.harness import EPOCH
from tests.reservation.support import (
    BACKFILL,
    RUNTIME,
    end,
    gang,
    holding,
    lasting,
    mark,
    nodes,
    notes,
    open_to,
    running,
)


def due_at_1000(*more, size=2, **member):
    """At second 100, all nodes but the last are free, and held for `big`."""
    return holding(
        *nodes(size), running("old", f"n{size - 1}", ends=1000), *more, *gang("big", size, **member), wait=100
    )


@pytest.mark.parametrize(
    ("pod", "is_let_in"),
    [
        ({}, False),
        (lasting(900), True),
        (lasting(901), False),
        ({"annotations": {RUNTIME: "0.25h"}}, True),
        ({"activeDeadlineSeconds": 900}, True),
        ({"activeDeadlineSeconds": 901}, False),
        ({"activeDeadlineSeconds": 900, **lasting(5000)}, True),
        ({"activeDeadlineSeconds": 5000, **lasting(900)}, True),
        ({"annotations": {RUNTIME: "soon"}}, False),
        ({"annotations": {RUNTIME: "soon"}, "activeDeadlineSeconds": 900}, True),
    ],
)
def test_a_pod_may_use_held_room_if_it_ends_in_time(pod, is_let_in):
    assert bool(open_to(due_at_1000(), gpus=1, **pod)) == is_let_in


def test_nothing_is_lent_when_no_awaited_pod_says_when_it_ends():
    assert open_to(holding(*nodes(2), running("old", "n1"), *gang("big", 2)), gpus=1, **lasting(1)) == []


def test_room_is_lent_until_the_last_known_end_though_another_is_unknown():
    harness = holding(*nodes(3), running("a", "n1"), running("b", "n2", ends=1000), *gang("big", 3), wait=100)
    assert [open_to(harness, gpus=1, **lasting(seconds)) for seconds in (900, 901)] == [["n0"], []]


def test_only_a_pod_that_takes_held_room_is_marked():
    harness = due_at_1000()
    harness.add(
        make_pod("borrower", gpus=1, **lasting(60)),
        make_pod("beside", cpu=1, **lasting(60)),
        make_pod("urgent", gpus=1, priority=1, **lasting(60)),
    )
    assert harness.run().keys() == {"old", "borrower", "beside", "urgent"}
    group = harness.handle.gang_of(harness.pod("big-0")).group
    assert mark(harness, "borrower") == {
        "holder": group.uid,
        "pod": harness.pod("borrower").uid,
        "time": EPOCH + 100,
        "seconds": 60,
    }
    assert (mark(harness, "beside"), mark(harness, "urgent")) == (None, None)


@pytest.mark.parametrize(
    ("on_group", "on_pods", "starts"),
    [
        ("10m", (None, None), True),
        ("1h", ("10m", "10m"), True),
        (None, ("10m", None), False),
        ("10m", (None, "1h"), False),
    ],
)
def test_a_gang_is_backfilled_only_as_a_whole(on_group, on_pods, starts):
    harness = due_at_1000()
    group, *members = gang("short", 2, {RUNTIME: on_group} if on_group else {}, gpus=1)
    members[1] = make_pod("short-1", group="short", cpu=1)
    for member, text in zip(members, on_pods, strict=True):
        member["metadata"]["annotations"] = {RUNTIME: text} if text else {}
    harness.add(group, *members)
    assert ("short-0" in harness.run()) == starts
    assert [bool(mark(harness, f"short-{i}")) for i in range(2)] == [starts, starts]


@pytest.mark.parametrize("restarts", [False, True])
def test_backfill_is_evicted_once_it_is_past_its_bound_and_alone_in_the_way(restarts):
    harness = due_at_1000()
    harness.add(make_pod("liar", gpus=1, **lasting(500)))
    harness.advance(100)
    end(harness, "old")
    if restarts:
        harness.restart()
    harness.advance(400)
    assert harness.evicted() == []
    harness.advance(1)
    assert harness.evicted() == ["liar"]
    assert "past its declared run time" in harness.pod("liar").condition("DisruptionTarget").message
    harness.add(make_pod("small", gpus=1, **lasting(5)))
    harness.advance(20)
    harness.finish_deletions()
    assert harness.run().keys() == {"big-0", "big-1"}
    assert harness.evicted() == ["liar"]


def test_backfill_past_its_bound_stays_while_the_holder_could_not_start_anyway():
    harness = due_at_1000()
    harness.add(make_pod("liar", gpus=1, **lasting(60)))
    harness.advance(800)
    assert harness.evicted() == []
    end(harness, "old")
    assert harness.evicted() == ["liar"]


def test_a_longer_bound_declared_after_the_bind_does_not_count():
    harness = due_at_1000()
    harness.add(make_pod("liar", gpus=1, **lasting(60)))
    harness.run()
    harness.patch("Pod", "liar", {"metadata": lasting(9000)})
    harness.advance(100)
    end(harness, "old")
    assert harness.evicted() == ["liar"]


@pytest.mark.parametrize("text", [None, "{", '{"holder":"another","pod":"late","time":0,"seconds":1}'])
def test_a_pod_that_did_not_borrow_this_gangs_room_is_never_evicted(text):
    late = running("late", "n0", 1, annotations={RUNTIME: "10s"} | ({BACKFILL: text} if text else {}))
    harness = due_at_1000(late)
    end(harness, "old")
    harness.advance(5000)
    assert harness.evicted() == []


def test_a_pod_made_from_a_marked_pods_manifest_is_not_marked():
    harness = due_at_1000()
    harness.add(make_pod("original", gpus=1, **lasting(60)))
    harness.run()
    annotations = dict(harness.pod("original").annotations)
    assert BACKFILL in annotations
    harness.delete("Pod", "original")
    harness.add(running("copy", "n0", 1, annotations=annotations))
    harness.advance(100)
    end(harness, "old")
    assert harness.evicted() == []


@pytest.mark.parametrize(("scheduler", "evicted"), [("phalanx", ["late"]), ("default-scheduler", [])])
def test_a_mark_counts_only_on_a_pod_of_ours(scheduler, evicted):
    harness = due_at_1000(running("late", "n0", 1, schedulerName=scheduler))
    group = harness.handle.gang_of(harness.pod("big-0")).group
    text = json.dumps({"holder": group.uid, "pod": harness.pod("late").uid, "time": EPOCH, "seconds": 1})
    harness.patch("Pod", "late", {"metadata": {"annotations": {BACKFILL: text}}})
    end(harness, "old")
    assert harness.evicted() == evicted


def test_only_as_much_backfill_goes_as_must():
    harness = holding(*nodes(2), running("old", "n1", ends=1000), *gang("big", 2, gpus=6), wait=100)
    harness.add(*(make_pod(f"liar-{i}", gpus=2, **lasting(60)) for i in range(4)))
    harness.advance(100)
    assert [bool(mark(harness, f"liar-{i}")) for i in range(4)] == [False, True, True, True]
    end(harness, "liar-0", "old")
    assert len(harness.evicted()) == 2
    harness.finish_deletions()
    assert {"big-0", "big-1"} < harness.run().keys()


@pytest.mark.parametrize("labels", [{"app": "liar"}, {}], ids=["by label", "the whole namespace"])
def test_a_disruption_budget_is_never_broken(labels):
    harness = due_at_1000(make_disruption_budget("budget", labels, 1))
    harness.add(*(make_pod(f"liar-{i}", gpus=1, labels=labels, **lasting(60)) for i in range(2)))
    harness.advance(100)
    end(harness, "old")
    harness.advance(100)
    assert harness.evicted() == []
    harness.patch("PodDisruptionBudget", "budget", {"status": {"disruptionsAllowed": 2}})
    harness.advance(30)
    assert harness.evicted() == ["liar-0", "liar-1"]


def test_a_holder_that_may_not_preempt_evicts_nothing():
    harness = due_at_1000(preemptionPolicy="Never")
    harness.add(make_pod("liar", gpus=1, **lasting(60)))
    harness.advance(100)
    end(harness, "old")
    assert harness.evicted() == []


def test_a_backfilled_gang_goes_whole_and_only_once_every_member_is_past_its_bound():
    harness = due_at_1000()
    group, first, _ = gang("liar", 2, gpus=1, **lasting(60))
    harness.add(group, first, make_pod("liar-1", group="liar", cpu=1, **lasting(300)))
    harness.advance(100)
    end(harness, "old")
    harness.advance(199)
    assert harness.evicted() == []
    harness.advance(2)
    assert harness.evicted() == ["liar-0", "liar-1"]


@pytest.mark.parametrize("text", ["", "90", "0s", "-1h", "1 day", "9" * 500 + "s", "9999999h"])
def test_a_bad_run_time_is_named_once_in_a_warning(text):
    bad = {RUNTIME: text}
    harness = holding(*nodes(1), *gang("job", 1, bad), wait=1)
    harness.add(make_pod("pod", annotations=bad))
    harness.patch("PodGroup", "job", {"status": {"phase": "Running"}})
    assert harness.run().keys() == {"job-0", "pod"}
    warnings = [event for event in harness.events if event.reason == "InvalidAnnotation"]
    assert [(event.name, event.type) for event in warnings] == [("job", "Warning"), ("pod", "Warning")]
    assert all(RUNTIME in note and text[:20] in note for note in notes(harness, "InvalidAnnotation"))


def test_a_large_holder_also_evicts_only_what_it_must():
    harness = due_at_1000(size=25, gpus=6)
    harness.add(*(make_pod(f"liar-{i}", gpus=2, **lasting(60)) for i in range(96)))
    harness.advance(100)
    end(harness, "old", *(f"liar-{i}" for i in range(96) if not mark(harness, f"liar-{i}")))
    # Of the three that are left on each of 24 nodes, one fits beside the member.
    assert len(harness.evicted()) == 48
    harness.finish_deletions()
    assert sum(name.startswith("big") for name in harness.run()) == 25


def behind_both(*more, cheap_gpus=8):
    """`big` has lent part of n0 to a pod that is now overdue, and n1 runs a lower priority."""
    low = running("low", "n1", cheap_gpus, priority=-1, labels={"app": "both"})
    harness = holding(*nodes(3), running("old", "n2", ends=1000), low, *more, *gang("big", 3), wait=100)
    harness.add(make_pod("liar", gpus=1, labels={"app": "both"}, **lasting(60)))
    assert harness.run()["liar"] == "n0"
    harness.advance(100)
    return harness


@pytest.mark.parametrize("first_to_go", ["liar", "low"])
@pytest.mark.parametrize("restarts", [False, True])
def test_overdue_backfill_and_a_lower_priority_are_evicted_together(first_to_go, restarts):
    harness = behind_both()
    assert harness.evicted() == []
    end(harness, "old")
    assert harness.evicted() == ["liar", "low"]
    if restarts:
        harness.restart()
    end(harness, first_to_go)
    harness.add(make_pod("small", gpus=1))
    assert "small" not in harness.advance(10)
    harness.finish_deletions()
    assert harness.run().keys() == {"big-0", "big-1", "big-2"}
    assert harness.evicted() == ["liar", "low"]


def test_neither_goes_if_the_gang_still_could_not_start():
    harness = behind_both(running("equal", "n1", 1, ends=900), cheap_gpus=7)
    end(harness, "old")
    assert harness.evicted() == []
    end(harness, "equal")
    assert harness.evicted() == ["liar", "low"]


def test_backfill_and_a_lower_priority_do_not_both_spend_what_a_budget_allows():
    harness = behind_both(make_disruption_budget("budget", {"app": "both"}, 1))
    end(harness, "old")
    assert harness.evicted() == []
    harness.patch("PodDisruptionBudget", "budget", {"status": {"disruptionsAllowed": 2}})
    harness.advance(30)
    assert harness.evicted() == ["liar", "low"]


def test_beside_a_lower_priority_only_as_much_backfill_goes_as_must():
    low = running("low", "n1", priority=-1)
    harness = holding(*nodes(3), running("old", "n2", ends=1000), low, *gang("big", 3, gpus=6), wait=100)
    harness.add(*(make_pod(f"liar-{i}", gpus=2, **lasting(60)) for i in range(4)))
    harness.advance(100)
    end(harness, "liar-0", "old")
    assert [name[:4] for name in harness.evicted()] == ["liar", "liar", "low"]
