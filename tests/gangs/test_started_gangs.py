import pytest

from phalanx.framework import Gang
from phalanx.testing import Harness, make_pod, make_pod_group
from tests.gangs.support import (
    delete_pods,
    evicted,
    gang,
    holding_room,
    member,
    owned,
    refuse_binds,
    running,
    running_gang,
    set_phase,
    slots,
)


def show_status(h, **status):
    """What the status keeper would have written."""
    h.patch("PodGroup", "g", {"status": status})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("cleaned_up", [False, True])
def test_succeeded_members_count_toward_the_quorum(restart, cleaned_up):
    h = Harness([*slots(3), *gang("g", 3)])
    h.run()
    set_phase(h, "Succeeded", "g-0")
    show_status(h, phase="Running", succeeded=1)
    delete_pods(h, "g-1", *["g-0"] * cleaned_up)
    if restart:
        h.restart()
    h.add(member("g-3"))
    assert "g-3" in h.run()


@pytest.mark.parametrize("restart", [False, True])
def test_the_last_completion_of_a_job_runs_alone_after_the_others_were_cleaned_up(restart):
    h = Harness([*slots(2), *gang("g", 2)])
    h.run()
    set_phase(h, "Succeeded", "g-0", "g-1")
    delete_pods(h, "g-0", "g-1")
    h.add(running("squatter", "n0", gpus=2), member("g-2"))
    show_status(h, phase="Scheduling", succeeded=2)
    h.run()
    if restart:
        h.restart()
    h.delete("Pod", "squatter")
    assert h.run().keys() == {"g-2"}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("cleaned_up", [False, True])
def test_a_new_job_that_reuses_a_finished_group_starts_whole(restart, cleaned_up):
    h = Harness([*slots(2), *gang("g", 2)])
    h.run()
    set_phase(h, "Succeeded", "g-0", "g-1")
    show_status(h, phase="Finished", succeeded=2)
    delete_pods(h, *["g-0", "g-1"] * cleaned_up)
    h.add(owned(member("g-2"), uid="next"))
    if restart:
        h.restart()
    assert "g-2" not in h.run()
    h.add(owned(member("g-3"), uid="next"))
    assert h.run().keys() >= {"g-2", "g-3"}


def test_the_replacement_of_a_drained_member_gets_the_slot_before_an_older_pod():
    h = Harness([*slots(1, 1), *gang("g", 2)])
    node = h.run()["g-1"]
    h.patch("Node", node, {"spec": {"unschedulable": True}})
    h.delete("Pod", "g-1")
    h.add(make_pod("newcomer", gpus=1))
    h.advance(5)
    h.add(member("g-2"))
    h.advance(5)
    h.patch("Node", node, {"spec": {"unschedulable": False}})
    assert h.run().keys() == {"g-0", "g-2"}


def test_the_rest_of_a_gang_found_half_bound_goes_before_newcomers():
    newcomers = [make_pod("lone", gpus=1), *gang("other", 2)]
    half_bound = [*running_gang("g", ["n0"], min_member=3), member("g-1"), member("g-2")]
    assert Harness([*slots(3), *newcomers, *half_bound]).run().keys() == {"g-0", "g-1", "g-2"}


def test_a_gang_whose_pods_have_all_been_replaced_starts_whole_again():
    h = Harness([*slots(1, 1), *gang("g", 2)])
    h.run()
    set_phase(h, "Failed", "g-0")
    h.patch("Pod", "g-1", {"metadata": {"deletionTimestamp": "2100-01-01T00:00:00Z"}})
    h.add(member("g-2"), member("g-3"))
    assert h.advance(100).keys() == {"g-0", "g-1"}
    h.finish_deletions()
    assert h.run().keys() == {"g-0", "g-2", "g-3"}


def test_members_that_exit_minutes_apart_cause_no_evictions():
    h = Harness([*slots(3), *gang("g", 3, timeout=10)])
    for index in range(3):
        h.advance(300)
        set_phase(h, "Succeeded", f"g-{index}")
    h.advance(300)
    assert evicted(h) == set()


def test_a_finished_group_with_no_pods_holds_nothing():
    status = {"phase": "Finished", "succeeded": 2}
    h = Harness([*slots(2), make_pod_group("g", 2, min_resources={"nvidia.com/gpu": 2}, status=status)])
    h.add(make_pod("next", gpus=2))
    assert h.run().keys() == holding_room(h) == {"next"}


def next_job(cleaned_up):
    """A job has finished, and two pods of another have joined its group."""
    h = Harness([*slots(2), *gang("g", 2, timeout=10)])
    set_phase(h, "Succeeded", *h.advance(5))
    delete_pods(h, *["g-0", "g-1"] * cleaned_up)
    h.add(owned(member("g-2"), uid="next"), owned(member("g-3"), uid="next"))
    return h


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("cleaned_up", [False, True])
def test_the_successes_of_an_earlier_job_do_not_make_members_surplus(restart, cleaned_up):
    h = next_job(cleaned_up)
    h.run()
    if restart:
        h.restart()
    h.add(make_pod("urgent", gpus=1, priority=10))
    h.run()
    assert evicted(h) == {"g-2", "g-3"}


def test_the_successes_of_an_earlier_job_do_not_hide_a_failed_start():
    h = next_job(cleaned_up=False)
    refuse_binds(h, "g-3")
    h.advance(30)
    assert evicted(h) == {"g-2"}


def test_the_successes_of_an_earlier_job_do_not_count_toward_min_resources():
    h = next_job(cleaned_up=False)
    h.patch("PodGroup", "g", {"spec": {"minResources": {"nvidia.com/gpu": 3}}})
    assert h.run().keys() == {"g-0", "g-1"}


def test_a_success_of_another_job_in_the_same_start_still_counts_after_a_restart():
    h = Harness([*slots(2), *gang("g", 1, min_member=2), owned(member("g-1"), uid="sibling")])
    h.advance(5)
    set_phase(h, "Succeeded", "g-0")
    h.restart()
    assert h.handle.gang_of(h.pod("g-1")).started == 2


LOST = ["g-1", "g-2", "g-3"]


def broken_run(failed, gone):
    """Of four members one succeeded. The others failed, or were deleted."""
    h = Harness([*slots(1, 1, 1, 1), *gang("g", 4)])
    h.run()
    set_phase(h, "Succeeded", "g-0")
    set_phase(h, "Failed", *LOST * failed)
    delete_pods(h, *gone)
    show_status(h, phase="Failed" if failed else "Pending", succeeded=1, occupiedBy="default/g")
    h.advance(5)
    return h


def bound_as_they_arrive(h, pods):
    """How many of the pods are bound after each has come."""
    names, counts = {pod["metadata"]["name"] for pod in pods}, []
    for pod in pods:
        h.add(pod)
        counts.append(len(names & h.advance(20).keys()))
    return counts


@pytest.mark.parametrize(
    ("failed", "gone", "restart"),
    [
        *((True, gone, restart) for gone in ([], ["g-0"], LOST, ["g-0", *LOST]) for restart in (False, True)),
        (False, LOST, False),
        (False, ["g-0", *LOST], False),
        (False, ["g-0", *LOST], True),
    ],
)
def test_a_new_job_that_reuses_the_group_of_a_broken_one_starts_whole(failed, gone, restart):
    h = broken_run(failed, gone)
    if restart:
        h.restart()
    pods = [owned(member(f"g-new{index}"), "Job", "next") for index in range(4)]
    assert bound_as_they_arrive(h, pods) == [0, 0, 0, 4]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("failed", "gone"), [(True, []), (True, ["g-0"]), (True, LOST), (False, LOST)])
def test_the_replacements_of_a_broken_run_still_count_its_success(failed, gone, restart):
    h = broken_run(failed, gone)
    if restart:
        h.restart()
    assert bound_as_they_arrive(h, [member(f"g-new{index}") for index in range(3)]) == [0, 0, 3]


def test_a_start_in_a_reused_group_does_not_scan_the_gang_for_each_member(monkeypatch):
    size, scans, at = 50, [], Gang.at
    h = Harness([*slots(size), *gang("g", size)])
    set_phase(h, "Succeeded", *h.advance(5))
    monkeypatch.setattr(Gang, "at", lambda *args: scans.append(args) or at(*args))
    h.add(*(owned(member(f"g-new{index}"), uid="next") for index in range(size)))
    assert len(h.run()) == 2 * size
    assert len(scans) < size / 2
