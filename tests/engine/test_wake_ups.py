"""A refused pod is placed as soon as a change lets it fit, and is not tried for changes that cannot."""

import pytest

from phalanx.framework import PreFilterPlugin
from phalanx.model import HOSTNAME_LABEL as HOST
from phalanx.testing import (
    Harness,
    make_container,
    make_namespace,
    make_node,
    make_pod,
    make_service,
    node_affinity,
    node_term,
    pod_affinity,
    pod_term,
    spread,
    taint,
)

WEB = {"app": "web"}
LEAVING = {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def add(*manifests):
    return lambda harness: harness.add(*manifests)


def patch(kind, name, change):
    return lambda harness: harness.patch(kind, name, change)


def relabel(kind, name, **labels):
    return patch(kind, name, {"metadata": {"labels": labels}})


def delete(kind, name):
    return lambda harness: harness.delete(kind, name)


def node(name="n", zone="a", **fields):
    return make_node(name, **{"cpu": 4, "labels": {"zone": zone}} | fields)


def old(node="n", **fields):
    return make_pod("old", node=node, **{"labels": WEB} | fields)


def pod(**fields):
    return make_pod("p", **{"labels": WEB} | fields)


PORT = {"containers": [make_container(ports=[80])]}
APART = pod_affinity(apart=[pod_term("zone", WEB)])
GOLD = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}

FULL = [node(), old(cpu=4), pod(cpu=1)]
TAINTED = [node(taints=[taint("k")]), pod()]
SELECTIVE = [node(), pod(nodeSelector={"zone": "b"})]
LONELY = [
    node(),
    node("m", "b", unschedulable=True),
    pod(affinity=pod_affinity(near=[pod_term("zone", {"a": "b"})])),
]
REPELLED = [node(), node("m", unschedulable=True), old("m", labels={}, affinity=APART), pod()]
AVERSE = [node(), node("m", unschedulable=True), old("m"), pod(affinity=APART)]


def skewed(**policy):
    """The only other zone is empty, and closed."""
    closed = node("m", "b", cpu=0)
    return [node(), closed, old(), pod(cpu=1, topologySpreadConstraints=[spread("zone", WEB, **policy)])]


CURES = {
    "a first node": ([pod()], add(node())),
    "a new node": (FULL, add(node("m"))),
    "more allocatable": (FULL, add(node(cpu=8))),
    "a new kind of resource": ([node(), pod(gpus=1)], add(node(gpus=1))),
    "more pod slots": ([node(pods=0), pod()], add(node())),
    "a pod deleted": (FULL, delete("Pod", "old")),
    "a pod finished": (FULL, patch("Pod", "old", {"status": {"phase": "Succeeded"}})),
    "a pod shrunk": (FULL, add(old(cpu=1))),
    "the pod itself shrunk": (FULL, add(pod(cpu=0))),
    "an uncordon": ([node(unschedulable=True), pod()], add(node())),
    "a taint removed": (TAINTED, add(node())),
    "a taint softened": (TAINTED, add(node(taints=[taint("k", effect="PreferNoSchedule")]))),
    "a toleration added": (TAINTED, add(pod(tolerations=[taint("k")]))),
    "a node label changed": (SELECTIVE, add(node(zone="b"))),
    "a node label removed": (
        [node(), pod(affinity=node_affinity(node_term("zone", "DoesNotExist")))],
        relabel("Node", "n", zone=None),
    ),
    "the named node arrives": (
        [node(), pod(affinity=node_affinity(node_term("metadata.name", "In", "m")))],
        add(node("m")),
    ),
    "a port freed": ([node(), old(**PORT), pod(**PORT)], delete("Pod", "old")),
    "a friend placed": (LONELY, add(old(labels={"a": "b"}))),
    "a friend scheduled": (LONELY, add(make_pod("friend", labels={"a": "b"}))),
    "a pod labelled as a friend": ([*LONELY, old()], relabel("Pod", "old", a="b")),
    "the pod labelled as its own friend": (LONELY, relabel("Pod", "p", a="b")),
    "a friend's cordoned node joins the zone": (
        [*LONELY, old("m", labels={"a": "b"})],
        relabel("Node", "m", zone="a"),
    ),
    "a friend's cordoned node arrives": (
        [*LONELY, old("late", labels={"a": "b"})],
        add(node("late", unschedulable=True)),
    ),
    "a friend's namespace is labelled": (
        [node(), old(), pod(labels={}, affinity=pod_affinity(near=[pod_term(HOST, WEB, **GOLD)]))],
        add(make_namespace("default", labels={"tier": "gold"})),
    ),
    "a foe deleted": (AVERSE, delete("Pod", "old")),
    "a foe relabelled": (AVERSE, relabel("Pod", "old", app="db")),
    "a foe's node deleted": (AVERSE, delete("Node", "m")),
    "a repelling pod deleted": (REPELLED, delete("Pod", "old")),
    "a repelling pod's node leaves the zone": (REPELLED, relabel("Node", "m", zone="b")),
    "a repelling pod's node loses its zone": (REPELLED, relabel("Node", "m", zone=None)),
    "the empty zone fills": (skewed(), add(make_pod("other", node="m", labels=WEB))),
    "the empty zone's node deleted": (skewed(), delete("Node", "m")),
    "the empty zone's node relabelled": (skewed(), relabel("Node", "m", zone="a")),
    "the empty zone's node tainted": (
        skewed(nodeTaintsPolicy="Honor"),
        patch("Node", "m", {"spec": {"taints": [taint("k")]}}),
    ),
    "a sibling begins to terminate": (skewed(), patch("Pod", "old", LEAVING)),
    "one obstacle after another": (
        [node(taints=[taint("k")]), old(cpu=4), pod(cpu=1)],
        lambda harness: (harness.add(node()), harness.run(), harness.delete("Pod", "old")),
    ),
}


@pytest.mark.parametrize(("objects", "cure"), CURES.values(), ids=CURES)
def test_a_parked_pod_is_placed_at_once_after(objects, cure):
    harness = Harness(objects)
    assert "p" not in harness.run()
    assert harness.queued() == {"unschedulable": 1}
    cure(harness)
    assert "p" in harness.run()


def test_deleting_a_service_wakes_a_pod_held_by_a_default_constraint():
    rule = {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [rule]}}
    harness = Harness([node(), make_service("s", WEB), pod()], args=args)
    assert harness.run() == {}
    harness.delete("Service", "s")
    assert harness.run() == {"p": "n"}


def test_a_victim_that_appears_in_place_of_an_equal_is_noticed():
    harness = Harness([node(), old(cpu=4, priority=5), pod(cpu=1, priority=5)])
    harness.run()
    harness.delete("Pod", "old")
    harness.add(make_pod("low", node="n", cpu=4))
    harness.run()
    assert harness.evicted() == ["low"]


def test_a_preemptor_is_woken_when_what_made_evictions_useless_goes():
    guard = make_pod("guard", node="n", priority=9, affinity=APART)
    harness = Harness([node(), old(cpu=4, labels={}), guard, pod(cpu=1, priority=5)])
    harness.run()
    assert harness.evicted() == []
    harness.delete("Pod", "guard")
    harness.run()
    assert harness.evicted() == ["old"]


class Counting(PreFilterPlugin):
    tries = 0

    def pre_filter(self, state, pod):
        self.tries += 1


NOISE = {
    "a heartbeat": (FULL, patch("Node", "n", {"status": {"conditions": []}})),
    "a node label, for want of room": (FULL, relabel("Node", "n", a="b")),
    "a pod placed, for want of room": (FULL, add(make_pod("other", node="n"))),
    "cpu freed, for want of a GPU": ([node(), old(cpu=1), pod(cpu=1, gpus=1)], delete("Pod", "old")),
    "a pod's status": (FULL, patch("Pod", "old", {"status": {"phase": "Running"}})),
    "its own status": (FULL, patch("Pod", "p", {"status": {"message": "waiting"}})),
    "freed room, for a taint": ([*TAINTED, old()], delete("Pod", "old")),
    "freed room, for a selector": ([*SELECTIVE, old()], delete("Pod", "old")),
    "a node annotation": (AVERSE, patch("Node", "n", {"metadata": {"annotations": {"a": "b"}}})),
}


@pytest.mark.parametrize(("objects", "noise"), NOISE.values(), ids=NOISE)
def test_a_parked_pod_is_not_tried_again_after(objects, noise):
    harness = Harness(objects, [Counting], defaults=True)
    harness.run()
    noise(harness)
    harness.advance(299)
    assert harness.plugin("Counting").tries == 1


def test_a_parked_pod_is_tried_every_five_minutes_all_the_same():
    harness = Harness(FULL, [Counting], defaults=True)
    harness.advance(601)
    assert harness.plugin("Counting").tries == 3
