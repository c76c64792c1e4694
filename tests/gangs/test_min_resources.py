import pytest

from phalanx.framework import CycleState
from phalanx.testing import GPU, Harness, make_node, make_pod, make_pod_group, make_pods
from phalanx_plugins.coscheduling.holds import Holds
from tests.gangs.support import evicted, gang, member, running, set_phase, slots


def job(name, gpus, **pod):
    """A driver whose executors come later."""
    return gang(name, 1, min_resources={GPU: gpus}, timeout=100, **pod)


def strangers(h):
    return sum(name.startswith("pod") for name in h.placements())


def test_a_driver_waits_until_its_whole_job_has_room():
    h = Harness([*slots(2, 1), *job("a", 4)])
    assert h.run() == {}
    assert f"lacks {GPU}" in h.why("a-0").message
    h.add(make_node("late", gpus=1))
    assert h.run().keys() == {"a-0"}


def test_cordoned_nodes_do_not_count_as_room():
    assert Harness([*slots(2), make_node("off", gpus=8, unschedulable=True), *job("a", 4)]).run() == {}


@pytest.mark.parametrize("restart", [False, True])
def test_two_jobs_are_not_admitted_on_the_same_room_until_the_hold_lapses(restart):
    h = Harness([*slots(3, 3), *job("a", 4), *job("b", 4)])
    assert h.advance(50).keys() == {"a-0"}
    if restart:
        h.restart()
    assert h.advance(49).keys() == {"a-0"}
    assert h.advance(1).keys() == {"a-0", "b-0"}


@pytest.mark.parametrize("restart", [False, True])
def test_the_hold_shrinks_as_members_bind(restart):
    h = Harness([*slots(3, 3), *job("a", 4)])
    h.run()
    h.add(member("a-1"), member("a-2"))
    h.run()
    if restart:
        h.restart()
    h.add(*make_pods(4, gpus=1))
    h.run()
    assert strangers(h) == 6 - 4
    h.add(member("a-3"))
    assert "a-3" in h.run()


def test_a_hold_stops_neither_higher_priorities_nor_pods_that_want_other_resources():
    h = Harness([*slots(4), *job("a", 4)])
    h.run()
    h.add(make_pod("urgent", gpus=1, priority=10), make_pod("cpu", cpu=1), make_pod("equal", gpus=1))
    assert h.run().keys() == {"a-0", "urgent", "cpu"}


def test_the_hold_ends_with_the_job():
    h = Harness([*slots(4), *job("a", 4), *make_pods(4, gpus=1)])
    h.run()
    assert strangers(h) == 0
    set_phase(h, "Failed", "a-0")
    h.run()
    assert strangers(h) == 4


def test_a_hold_does_not_pass_to_a_group_made_again_under_the_same_name():
    h = Harness([*slots(4), *job("a", 2)])
    h.run()
    h.delete("PodGroup", "a")
    h.add(make_pod_group("a", 1, min_resources={GPU: 4}), *make_pods(3, gpus=1))
    h.run()
    assert strangers(h) == 3


def test_of_two_jobs_whose_room_has_shrunk_the_earlier_gets_its_share():
    h = Harness([*slots(6), *job("a", 3)])
    h.advance(1)
    h.add(*job("b", 3))
    h.run()
    h.add(running("intruder", "n0", gpus=2, scheduler="other"), *map(member, ["b-1", "b-2", "a-1", "a-2"]))
    assert h.run().keys() == {"intruder", "a-0", "a-1", "a-2", "b-0"}


def test_jobs_admitted_on_room_that_they_can_preempt_do_not_block_each_other():
    low = [running(f"low-{index}", "n0") for index in range(4)]
    h = Harness([*slots(6), *low, *job("a", 3, priority=10), *job("b", 3, priority=10)])
    assert h.run().keys() >= {"a-0", "b-0"}
    h.add(*(member(name, priority=10) for name in ["a-1", "a-2", "b-1", "b-2"]))
    h.run()
    assert len(evicted(h)) == 4
    h.finish_deletions()
    assert h.run().keys() == {"a-0", "a-1", "a-2", "b-0", "b-1", "b-2"}


def test_a_job_that_cannot_preempt_counts_and_keeps_only_free_room():
    never = {"priority": 10, "preemptionPolicy": "Never"}
    h = Harness([*slots(4), running("low", "n0"), *job("large", 4, **never), *job("a", 3, **never)])
    h.run()
    h.add(make_pod("equal", gpus=1, priority=10))
    assert h.run().keys() == {"low", "a-0"}


def test_lower_priorities_are_not_room_in_a_profile_without_preemption():
    plugins = ["PrioritySort", "NodeResourcesFit", "Coscheduling", "DefaultBinder"]
    h = Harness([*slots(4), running("low", "n0"), *job("a", 4, priority=10)], plugins)
    assert h.run().keys() == {"low"}


def blocked_by_a_hold():
    h = Harness([*slots(4), *job("a", 4)])
    h.run()
    h.add(make_pod("pod", gpus=1))
    assert h.advance(20).keys() == {"a-0"}
    return h


@pytest.mark.parametrize(
    "spec", [None, {"minResources": {GPU: 3}}, {"minResources": None}, {"scheduleTimeoutSeconds": 10}]
)
def test_deleting_a_group_or_easing_its_spec_wakes_the_pods_that_it_held_back(spec):
    h = blocked_by_a_hold()
    if spec:
        h.patch("PodGroup", "a", {"spec": spec})
    else:
        h.delete("PodGroup", "a")
    assert "pod" in h.run()


def calls_of(monkeypatch, name):
    calls, method = [], getattr(Holds, name)
    monkeypatch.setattr(Holds, name, lambda *args: calls.append(args) or method(*args))
    return calls


def test_a_status_write_wakes_nobody(monkeypatch):
    h = blocked_by_a_hold()
    tries = calls_of(monkeypatch, "against")
    h.patch("PodGroup", "a", {"status": {"phase": "Running", "running": 1}})
    h.run()
    assert tries == []


def test_unrelated_pods_do_not_have_the_holds_worked_out_again(monkeypatch):
    h = Harness([*slots(20), *job("a", 2), *job("b", 2)])
    h.run()
    h.add(make_pod("pod-first", gpus=1))
    h.run()
    sums = calls_of(monkeypatch, "_sum")
    h.add(*make_pods(10, gpus=1))
    h.run()
    assert (strangers(h), sums) == (11, [])


def test_a_hold_follows_a_transaction_and_its_rollback():
    h = blocked_by_a_hold()

    def is_held_back():
        return h.handle.run_pre_filters(CycleState(), h.pod("pod")) is not None

    assert is_held_back()
    with h.handle.transaction() as trial:
        trial.remove(h.snapshot.pod(h.pod("a-0").uid))
        assert not is_held_back()
    assert is_held_back()


@pytest.mark.parametrize(("gpus", "is_admitted"), [(2, True), (3, False)])
def test_room_promised_to_a_preemptor_does_not_count_toward_min_resources(gpus, is_admitted):
    h = Harness([*slots(4, 2), running("low", "n0"), make_pod("urgent", gpus=4, priority=10)])
    h.run()
    assert h.nominated_node("urgent") == "n0"
    h.add(*job("a", gpus))
    assert ("a-0" in h.run()) == is_admitted
