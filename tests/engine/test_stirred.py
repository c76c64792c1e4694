"""Freed room is offered to parked pods in order, and those that cannot fit are not tried."""

import pytest

from phalanx.engine import retry_budget
from phalanx.engine.outlook import Outlook
from phalanx.framework import SKIP, PostFilterPlugin, PreFilterPlugin, Remedy
from phalanx.testing import Harness, make_gang, make_node, make_pod, make_pods, make_quota


class Tries(PreFilterPlugin):
    def setup(self):
        self.names = []

    def pre_filter(self, state, pod):
        self.names.append(pod.name)
        return SKIP


def parked(*objects):
    harness = Harness(objects, [Tries], defaults=True)
    harness.advance(31)
    harness.plugin("Tries").names.clear()
    return harness


@pytest.mark.parametrize("as_gangs", [False, True])
def test_one_freed_gpu_costs_one_try_however_many_wait(as_gangs):
    waiting = [each for i in range(50) for each in make_gang(f"w{i}", 1, gpus=1)]
    objects = [make_node("n", gpus=2), *make_pods(2, "old", gpus=1, node="n")]
    harness = Harness(
        [*objects, *(waiting if as_gangs else make_pods(50, "w0", gpus=1))], [Tries], defaults=True
    )
    harness.run()
    tries = harness.plugin("Tries").names
    tries.clear()
    harness.delete("Pod", "old-0")
    assert harness.run().keys() == {"old-1", "w0-0"}
    assert tries == ["w0-0"]


def test_a_pod_that_fits_is_found_behind_those_that_do_not():
    cluster = [make_node("n", gpus=4), *make_pods(4, "old", gpus=1, node="n")]
    harness = parked(*cluster, *make_pods(20, "large", gpus=2), make_pod("small", gpus=1))
    harness.delete("Pod", "old-0")
    assert "small" in harness.run()
    assert harness.plugin("Tries").names == ["small"]


def test_a_pod_that_was_passed_over_is_woken_by_the_next_change():
    harness = parked(make_node("n", gpus=2), *make_pods(2, "old", gpus=1, node="n"), make_pod("p", gpus=2))
    for name in ("old-0", "old-1"):
        harness.delete("Pod", name)
        placed = harness.run()
    assert placed == {"p": "n"}


def test_a_pod_that_could_now_preempt_is_tried():
    running = [make_pod("high", gpus=1, node="n", priority=9), make_pod("low", gpus=1, node="n")]
    harness = parked(make_node("n", gpus=2), *running, make_pod("p", gpus=2, priority=5))
    harness.delete("Pod", "high")
    harness.run()
    assert harness.evicted() == ["low"]


class EvictsTheLastPod(PostFilterPlugin):
    def post_filter(self, state, pod, diagnosis):
        others = tuple(self.handle.snapshot.node("n").pods.values())
        return Remedy({pod.uid: "n"}, others) if len(others) == 1 else None


def test_a_pod_is_tried_for_a_plugin_that_may_evict_its_equals():
    objects = [make_node("n", gpus=2), *make_pods(2, "old", gpus=1, node="n"), make_pod("p", gpus=2)]
    harness = Harness(objects, [EvictsTheLastPod], defaults=True)
    harness.run()
    harness.delete("Pod", "old-0")
    harness.run()
    assert harness.evicted() == ["old-1"]


class Faulty(EvictsTheLastPod):
    def needs_refusal(self, pod):
        raise RuntimeError("cannot tell")


def test_a_plugin_that_raises_during_a_look_is_reported_and_the_pod_is_tried():
    objects = [make_node("n", gpus=3), *make_pods(3, "old", gpus=1, node="n"), make_pod("p", gpus=1)]
    harness = Harness(objects, [Faulty], defaults=True)
    harness.run()
    harness.delete("Pod", "old-0")
    with pytest.raises(RuntimeError, match="cannot tell"):
        harness.run()
    assert "p" in harness.placements()


def test_room_that_is_held_is_not_offered_again_and_again():
    harness = parked(
        make_node("n", gpus=4), *make_pods(3, "old", gpus=1, node="n"), *make_gang("big", 1, gpus=4)
    )
    harness.add(*make_pods(20, "late", gpus=1))
    harness.run()
    tries = harness.plugin("Tries").names
    tries.clear()
    harness.delete("Pod", "old-0")
    harness.run()
    assert set(tries) == {"big-0"}


@pytest.mark.parametrize("most", [99, 2], ids=["full nodes", "at the max"])
def test_under_quotas_one_freed_gpu_costs_one_try_and_a_few_looks(most, monkeypatch):
    quotas = [make_quota(team, 1, most) for team in "ab"]
    harness = parked(
        make_node("n", gpus=4),
        *quotas,
        *(pod for team in "ab" for pod in make_pods(50, team, namespace=team, gpus=1)),
    )
    looks, look = [], Outlook.of
    monkeypatch.setattr(Outlook, "of", lambda self, unit: looks.append(unit) or look(self, unit))
    harness.delete("Pod", "b-0")
    harness.run()
    assert harness.plugin("Tries").names == ["b-2"]
    assert len(looks) < 25


def test_a_node_that_brings_no_room_costs_no_try():
    harness = parked(make_node("n", gpus=1), *make_pods(20, "p", gpus=1))
    harness.add(make_node("cpu-only"))
    harness.run()
    harness.add(make_node("more", gpus=1))
    assert harness.run() == {"p-0": "n", "p-1": "more"}
    assert harness.plugin("Tries").names == ["p-1"]


class EvictsForTheChosen(EvictsTheLastPod):
    def needs_refusal(self, pod):
        return "chosen" in pod.labels


def test_a_plugin_that_tells_like_pods_apart_is_asked_about_each():
    waiting = [make_pod("p", gpus=2), make_pod("q", gpus=2, labels={"chosen": "yes"})]
    objects = [make_node("n", gpus=2), *make_pods(2, "old", gpus=1, node="n"), *waiting]
    harness = Harness(objects, [EvictsForTheChosen], defaults=True)
    harness.run()
    harness.delete("Pod", "old-0")
    harness.run()
    assert (harness.nominated_node("p"), harness.nominated_node("q")) == ("", "n")


def test_room_that_is_freed_while_looks_are_rationed_is_offered_a_moment_later(monkeypatch):
    monkeypatch.setattr(retry_budget, "_A_LOOK", retry_budget._BURST + retry_budget._RATE)
    harness = parked(
        make_node("n", gpus=2), *make_pods(2, "old", gpus=1, node="n"), *make_pods(2, "p", gpus=1)
    )
    for name in ("old-0", "old-1"):
        harness.delete("Pod", name)
        placed = harness.run()
    assert (placed.keys(), harness.advance(1).keys()) == ({"p-0"}, {"p-0", "p-1"})
