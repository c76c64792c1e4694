"""How the engine uses extenders' answers, in memory."""

import asyncio

import pytest

from phalanx.framework.extender import ExtenderError, Filtered
from phalanx.testing import Harness, make_gang, make_node, make_nodes, make_pod, make_pods


class Scripted:
    """Serves the verbs that it is given functions for, to pods whose names do not start with "plain"."""

    name, binds = "scripted", False

    def __init__(self, passes=None, scores=None, accepts=None, ignorable=False):
        self._passes, self._scores, self._accepts, self.ignorable = passes, scores, accepts, ignorable
        self.filters, self.prioritizes, self.preempts = bool(passes), bool(scores), bool(accepts)
        self.asked, self.is_free = [], asyncio.Event()
        self.is_free.set()

    def is_interested(self, pod):
        return not pod.name.startswith("plain")

    async def filter(self, pod, nodes):
        self.asked.append((pod.name, sorted(nodes)))
        await self.is_free.wait()
        passed = [name for name in nodes if self._passes(pod.name, name)]
        return Filtered(passed, dict.fromkeys(set(nodes) - set(passed), "node(s) were vetoed"), {})

    async def prioritize(self, pod, nodes):
        return self._scores()

    async def preempt(self, pod, victims):
        self.asked.append((pod.name, {node: [each.name for each in pods] for node, pods in victims.items()}))
        await self.is_free.wait()
        return self._accepts({node: [each.uid for each in pods] for node, pods in victims.items()})


def anything(pod, node):
    return True


def broken(*question):
    raise ExtenderError("out of order")


def harness_with(objects, *extenders):
    return Harness(objects, extenders=extenders, strict=False)


def test_each_extender_is_offered_what_the_plugins_and_the_one_before_it_passed():
    first, second = Scripted(lambda pod, node: node != "a"), Scripted(lambda pod, node: node != "b")
    nodes = [*map(make_node, "abc"), make_node("cordoned", unschedulable=True)]
    assert harness_with([*nodes, make_pod("pod")], first, second).run() == {"pod": "c"}
    assert (first.asked, second.asked) == ([("pod", ["a", "b", "c"])], [("pod", ["b", "c"])])


@pytest.mark.parametrize(
    ("extender", "is_placed"),
    [
        pytest.param({"passes": broken}, False, id="filter"),
        pytest.param({"passes": broken, "ignorable": True}, True, id="ignorable filter"),
        pytest.param({"scores": broken}, True, id="prioritize"),
    ],
)
def test_a_failure_stops_the_pod_only_if_it_is_of_a_filter_that_is_not_ignorable(extender, is_placed):
    harness = harness_with([*make_nodes(2), make_pod("pod")], Scripted(**extender))
    assert bool(harness.run()) is is_placed
    assert list(map(str, harness.errors)) == ["out of order"]


@pytest.mark.parametrize(("bonus", "chosen"), [(10, "empty"), (100, "half-full")])
def test_its_scores_are_added_to_the_plugins(bonus, chosen):
    # NodeResourcesFit favours the empty node by 50.
    running = make_pod("running", cpu=16, memory="64Gi", node="half-full")
    objects = [make_node("empty"), make_node("half-full"), running, make_pod("pod")]
    assert harness_with(objects, Scripted(scores=lambda: {"half-full": bonus})).run()["pod"] == chosen


def test_a_vetoed_pod_is_told_why_evicts_nobody_and_is_put_to_the_extender_again():
    allowed = set()
    objects = [make_node("node"), make_pod("low", node="node"), make_pod("pod", priority=100)]
    harness = harness_with(objects, Scripted(lambda pod, node: node in allowed))
    harness.run()
    assert harness.why("pod").message.startswith("0/1 nodes are available: 1 node(s) were vetoed.")
    assert not harness.is_gone("low")
    allowed.add("node")
    assert harness.advance(1.1)["pod"] == "node"


def test_a_slow_extender_delays_only_its_pods_and_hears_of_them_by_priority():
    (extender := Scripted(anything)).is_free.clear()
    harness = harness_with([make_node("node"), make_pod("first")], extender)
    harness.run()
    harness.add(make_pod("low"), make_pod("deleted"), make_pod("plain"))
    assert harness.run() == {"plain": "node"}
    harness.add(make_pod("high", priority=100))
    harness.delete("Pod", "deleted")
    harness.run()
    extender.is_free.set()
    assert len(harness.run()) == 4
    assert [name for name, _ in extender.asked] == ["first", "high", "low"]
    assert not harness.engine.shared.advice


def test_room_taken_while_the_extender_thinks_is_not_given_twice():
    (extender := Scripted(anything)).is_free.clear()
    harness = harness_with([make_node("node", cpu=1), make_pod("pod", cpu=1)], extender)
    harness.run()
    harness.add(make_pod("plain", cpu=1))
    harness.run()
    extender.is_free.set()
    assert harness.run() == {"plain": "node"}


def test_a_node_that_appears_while_the_extender_thinks_is_offered_before_anyone_is_evicted():
    (extender := Scripted(anything)).is_free.clear()
    harness = harness_with([make_node("a", cpu=1), make_pod("pod", cpu=1, priority=100)], extender)
    harness.run()
    harness.add(make_pod("plain", cpu=1, node="a"), make_node("b", cpu=1))
    harness.run()
    extender.is_free.set()
    assert harness.advance(2) == {"plain": "a", "pod": "b"}
    assert not harness.is_gone("plain")


def test_each_member_of_a_gang_goes_where_the_extender_passed_it():
    extender = Scripted(lambda pod, node: pod[-1] == node[-1])
    placed = harness_with([*make_nodes(4), *make_gang("gang", 3)], extender).run()
    assert placed == {f"gang-{index}": f"node-{index}" for index in range(3)}


@pytest.mark.parametrize(
    "passes", [lambda pod, node: pod != "gang-2", lambda pod, node: pod != "gang-2" or broken()]
)
def test_one_member_that_is_vetoed_or_fails_keeps_the_whole_gang_waiting(passes):
    assert harness_with([*make_nodes(2), *make_gang("gang", 3)], Scripted(passes)).advance(5) == {}


def full_nodes():
    """Preemption prefers node a, and needs only the large pod of either."""
    return [
        *(make_node(name, cpu=4) for name in "ab"),
        make_pod("on-a", cpu=4, node="a"),
        make_pod("on-b", cpu=4, node="b", priority=10),
        make_pod("small", node="b"),
    ]


def evicted(harness):
    return [name for name in ("on-a", "on-b", "small") if harness.is_gone(name)]


@pytest.mark.parametrize(
    ("settings", "victims"),
    [
        pytest.param({"accepts": lambda offer: offer}, ["on-a"], id="it accepts all"),
        pytest.param({"accepts": lambda offer: {"b": offer["b"]}}, ["on-b"], id="it accepts the second best"),
        pytest.param({"accepts": lambda offer: {"a": []}}, ["on-a"], id="it cannot spare a needed victim"),
        pytest.param({"accepts": lambda offer: {"a": offer["b"]}}, ["on-a"], id="it names a pod elsewhere"),
        pytest.param({"accepts": lambda offer: {}}, [], id="it accepts none"),
        pytest.param({"accepts": broken}, [], id="it fails"),
        pytest.param({"accepts": broken, "ignorable": True}, ["on-a"], id="it fails and is ignorable"),
    ],
)
def test_preemption_is_put_to_the_extender_first(settings, victims):
    extender = Scripted(**settings)
    harness = harness_with([*full_nodes(), make_pod("pod", cpu=4, priority=100)], extender)
    harness.run()
    assert extender.asked == [("pod", {"a": ["on-a"], "b": ["on-b"]})]
    assert evicted(harness) == victims
    harness.finish_deletions()
    assert ("pod" in harness.run()) is bool(victims)


def test_an_extender_may_add_a_victim():
    extender = Scripted(accepts=lambda offer: {"b": [*offer["b"], harness.pod("small").uid]})
    harness = harness_with([*full_nodes(), make_pod("pod", cpu=4, priority=100)], extender)
    harness.run()
    assert evicted(harness) == ["on-b", "small"]


def test_nobody_is_evicted_for_a_pod_that_was_deleted_while_the_extender_thought():
    (extender := Scripted(accepts=lambda offer: offer)).is_free.clear()
    harness = harness_with([*full_nodes(), make_pod("pod", cpu=4, priority=100)], extender)
    harness.run()
    harness.delete("Pod", "pod")
    harness.run()
    extender.is_free.set()
    harness.run()
    assert evicted(harness) == []


@pytest.mark.parametrize(("accepted", "victims"), [("ab", ["on-a", "on-b"]), ("a", [])])
def test_a_gang_preempts_only_if_every_node_with_victims_is_accepted(accepted, victims):
    extender = Scripted(accepts=lambda offer: {node: offer[node] for node in offer if node in accepted})
    gang = make_gang("gang", 3, cpu=4, priority=100)
    harness = harness_with([*full_nodes(), make_node("free", cpu=4), *gang], extender)
    harness.run()
    assert evicted(harness) == victims


def test_a_backlog_is_put_to_the_extender_once_a_pod():
    extender = Scripted(anything)
    harness = harness_with([*make_nodes(3), *make_pods(200)], extender)
    assert len(harness.run()) == len(extender.asked) == 200
