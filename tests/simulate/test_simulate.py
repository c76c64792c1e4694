import math

import pytest

from phalanx.config import config_from
from phalanx.manifests import InputError
from phalanx.simulate import Job, Options, Simulator, replay, simulate
from phalanx.testing import make_gang, make_node, make_nodes, make_pod, make_pods
from tests.simulate.support import BIN_PACKING, owned, running

RUNTIME = "phalanx.scheduling/expected-runtime"
ARRIVAL = "phalanx.scheduling/replay-arrival"


def test_pending_pods_are_placed_and_the_rest_are_told_why():
    cluster = [make_node("n", cpu=4), make_pod("a", cpu=3, scheduler=None), *make_gang("g", 2, cpu=1)]
    found = simulate(cluster)
    assert found.placements == {"default/a": "n"}
    assert list(found.unplaced) == ["default/g-0", "default/g-1"]
    assert "needs 2 members placed together" in found.unplaced["default/g-0"]
    assert found.notes == ["profile phalanx stands in for the scheduler of 1 pod"]


def test_victims_go_and_their_preemptor_takes_the_room():
    found = simulate([make_node("n", cpu=4), running("low", "n", cpu=3), make_pod("p", cpu=2, priority=9)])
    assert (found.placements, found.evicted) == ({"default/p": "n"}, ["default/low"])


def test_two_configurations_reschedule_all_but_daemon_pods():
    pods = [running(f"p{i}", f"node-{i}", cpu=1) for i in range(4)]
    cluster = [*make_nodes(4, cpu=4), *pods, owned(make_pod("d", node="node-3"), "DaemonSet")]
    found = simulate(cluster, options=Options(scheduled_pods=False), against=config_from(BIN_PACKING))
    assert sorted(found.placements) == [f"default/p{i}" for i in range(4)]
    assert [
        (each.usage.nodes_used, each.usage.utilisation["cpu"], each.usage.fragmentation["cpu"])
        for each in (found, found.against)
    ] == [(4, 0.25, 1.0), (1, 0.25, 0.0)]


def times(timeline):
    return {job.name: (job.started, job.finished) for job in timeline.jobs}


def jobs():
    return [
        Job("first", 0, 100, [make_pod("first", limits={"cpu": 3})]),
        Job("gang", 10, 50, make_gang("gang", 2, cpu=2)),
        Job("small", 20, 5, [make_pod("small", cpu=1)]),
    ]


def test_a_job_starts_when_room_is_freed_and_runs_for_its_duration():
    timeline = replay(Simulator([make_node("n", cpu=4)]), jobs())
    assert times(timeline) == {"first": (0, 100), "gang": (100, 150), "small": (20, 25)}
    assert [(each.time, each.requested["cpu"], each.running, each.waiting) for each in timeline.samples] == [
        (0, 3000, 1, 0),
        (10, 3000, 1, 1),
        (20, 4000, 2, 1),
        (25, 3000, 1, 1),
        (100, 4000, 1, 0),
        (150, 0, 0, 0),
    ]
    assert (timeline.makespan, timeline.mean_wait, timeline.longest_wait) == (150, 30, 90)
    assert timeline.mean_utilisation["cpu"] == round((300 + 200 + 5) / 600, 4)


def test_in_order_no_job_overtakes():
    assert times(replay(Simulator([make_node("n", cpu=4)]), jobs(), in_order=True))["small"] == (150, 155)


def test_a_gang_that_is_evicted_starts_over():
    trace = [
        Job("low", 0, 100, make_gang("low", 2, cpu=2)),
        Job("high", 30, 10, [make_pod("high", cpu=2, priority=9)]),
    ]
    timeline = replay(Simulator([make_node("n", cpu=4)]), trace)
    assert times(timeline) == {"low": (40, 140), "high": (30, 40)}
    assert [(job.evictions, job.wait) for job in timeline.jobs] == [(1, 0), (0, 0)]


def test_a_replay_ends_though_a_job_never_starts_or_never_ends():
    trace = [
        Job("endless", 0, math.inf, [make_pod("a", cpu=4)]),
        Job("stuck", 5, 1, make_gang("g", 2, cpu=1)),
    ]
    timeline = replay(Simulator([make_node("n", cpu=4)]), trace)
    assert times(timeline) == {"endless": (0, None), "stuck": (None, None)}
    assert "Insufficient cpu" in timeline.jobs[1].unplaced["default/g-0"]


def test_a_cluster_is_replayed_from_its_timestamps_and_annotations():
    def created(pod, minute):
        pod["metadata"]["creationTimestamp"] = f"2026-01-01T10:{minute:02}:00Z"
        return pod

    old = running("old", "n", cpu=4, annotations={RUNTIME: "1h"})
    old["status"]["startTime"] = "2026-01-01T09:10:00Z"
    pods = [
        created(make_pod("a", cpu=4, annotations={RUNTIME: "5m"}), 0),
        created(
            make_pod("b", cpu=4, annotations={RUNTIME: "5m", "phalanx.scheduling/replay-duration": "1m"}), 30
        ),
        make_pod("c", cpu=4, annotations={RUNTIME: "1s", ARRIVAL: "1h"}),
    ]
    found = simulate([make_node("n", cpu=4), old, *pods], timed=True)
    assert times(found.timeline) == {
        "default/old": (-3000, 600),
        "default/a": (600, 900),
        "default/b": (1800, 1860),
        "default/c": (3600, 3601),
    }
    assert found.placements == {"default/a": "n", "default/b": "n", "default/c": "n"}


def test_a_bad_duration_names_its_pod():
    with pytest.raises(InputError, match=f"default/pod-0: {RUNTIME}: expected a duration"):
        simulate(make_pods(1, annotations={RUNTIME: "soon"}), timed=True)


def test_a_pod_that_waits_to_the_end_of_a_replay_is_told_what_stops_it_then():
    jobs = [
        Job("brief", 0, 60, [make_pod("brief", cpu=3)]),
        Job("endless", 0, math.inf, [make_pod("endless", memory="3Gi")]),
        Job("late", 1, 60, [make_pod("late", cpu=2, memory="2Gi")]),
    ]
    late = replay(Simulator([make_node("n", cpu=4, memory="4Gi")]), jobs).jobs[-1]
    assert late.unplaced["default/late"].startswith("0/1 nodes are available: 1 Insufficient memory.")


def test_a_preemptor_that_loses_its_room_to_a_higher_priority_gets_to_preempt_again():
    full = [*make_nodes(2, cpu=4), running("a", "node-0", cpu=4), running("b", "node-1", cpu=4)]
    polite = make_pod("polite", cpu=4, priority=10, preemptionPolicy="Never")
    found = simulate([*full, polite, make_pod("pushy", cpu=4, priority=5)])
    assert (found.unplaced, found.evicted) == ({}, ["default/a", "default/b"])


def test_a_pod_that_ran_before_a_replay_comes_back_after_it_is_evicted():
    urgent = make_pod("urgent", cpu=4, priority=5, annotations={RUNTIME: "1m"})
    found = simulate([make_node("n", cpu=4), running("old", "n", cpu=4), urgent], timed=True)
    old = next(job for job in found.timeline.jobs if job.name == "default/old")
    assert (old.evictions, old.started, old.placements) == (1, 60, {"default/old": "n"})
