"""Gangs that fit nowhere are refused with little work, and are still told the truth."""

import pytest

from phalanx.framework import Depends, PerNodeFilter, Signal, Status
from phalanx.model import TOPOLOGY_REQUIRED
from phalanx.testing import Harness, make_node, make_pod, pod_affinity, pod_term
from tests.gangs.support import gang, running, slots


class Closed(PerNodeFilter):
    depends_on = Depends.NODE

    def setup(self):
        self.asked, self.is_open = 0, False

    def filter_key(self, pod):
        return self.is_open

    def filter_node(self, state, pod, node):
        self.asked += 1
        return None if self.is_open else Status.unresolvable("closed")

    def wakes_for(self, pod, reasons):
        return [Signal("Opened", pod.group.name)]


def refused(gangs):
    harness = Harness(
        [*slots(8), *(each for i in range(gangs) for each in gang(f"g{i}", 2))], [Closed], defaults=True
    )
    assert harness.run() == {}
    return harness


def test_twenty_like_gangs_cost_the_filters_no_more_than_one():
    many = refused(20)
    assert many.plugin("Closed").asked == refused(1).plugin("Closed").asked
    assert "no node for g19-0: 0/1 nodes are available: 1 closed." in many.why("g19-0").message


def test_each_still_waits_for_its_own_wake_up():
    harness = refused(3)
    harness.plugin("Closed").is_open = True
    harness.handle.announce(Signal("Opened", "g2"))
    assert harness.run().keys() == {"g2-0", "g2-1"}


def test_a_change_to_the_cluster_or_another_request_gets_an_answer_of_its_own():
    harness = Harness([*slots(1), *gang("a", 2, gpus=2), *gang("b", 2, gpus=0, cpu=1000)])
    harness.run()
    assert "1 Insufficient cpu" in harness.why("b-0").message
    harness.add(slots(1, 1)[1], *gang("c", 2, gpus=0, cpu=1000))
    harness.run()
    assert "0/2 nodes are available: 2 Insufficient cpu" in harness.why("c-0").message


@pytest.mark.parametrize(
    "cure",
    [
        lambda h: h.delete("Pod", "other"),
        lambda h: h.patch("Node", "n2", {"spec": {"unschedulable": None}}),
        lambda h: h.add(make_node("new", gpus=8)),
    ],
    ids=["a pod ends", "a node is uncordoned", "a node is added"],
)
def test_a_large_gang_is_told_how_many_would_fit_and_starts_when_all_do(cure):
    harness = Harness([*slots(64, 64, 8), running("other", "n0", gpus=8), *gang("g", 128)])
    harness.patch("Node", "n2", {"spec": {"unschedulable": True}})
    assert harness.run().keys() == {"other"}
    assert "room for at most 120 (1 node(s) were unschedulable)." in harness.why("g-0").message
    cure(harness)
    assert sum(name.startswith("g-") for name in harness.run()) == 128


def test_a_large_gang_that_lacks_room_still_preempts():
    harness = Harness([*slots(64, 64), running("other", "n0"), *gang("g", 128, priority=1)])
    harness.run()
    assert harness.evicted() == ["other"]


NEAR_DB = pod_affinity(near=[pod_term("zone", {"app": "db"})])
# Of a gang that takes 128 GPUs and 128 cpus.
WAYS_TO_REFUSE = {"seated": (64, {}), "estimated": (128, {}), "by domain": (64, {TOPOLOGY_REQUIRED: "zone"})}


@pytest.mark.parametrize(("size", "rules"), WAYS_TO_REFUSE.values(), ids=WAYS_TO_REFUSE)
@pytest.mark.parametrize(
    ("member", "others", "cure"),
    [
        ({"affinity": NEAR_DB}, [], lambda h: h.add(make_pod("db", labels={"app": "db"}, priority=1))),
        ({}, [running("equal", "n0", gpus=0, cpu=2, priority=1)], lambda h: h.delete("Pod", "equal")),
    ],
    ids=["the pod that it follows comes", "an equal frees another resource"],
)
def test_a_gang_preempts_as_soon_as_that_would_help(size, rules, member, others, cure):
    nodes = [make_node(name, gpus=64, cpu=64, labels={"zone": "a"}) for name in ("n0", "n1")]
    group, *pods = gang("g", size, priority=1, gpus=128 // size, cpu=128 // size, **member)
    group["metadata"]["annotations"] = rules
    harness = Harness([*nodes, running("low", "n0", gpus=8), *others, group, *pods])
    harness.advance(2)
    assert harness.evicted() == []
    cure(harness)
    harness.advance(2)
    assert harness.evicted() == ["low"]
