"""A search through very many domains takes turns with other pods, and still misses none."""

import pytest

from phalanx.framework import Change, Depends, Layout, LayoutPlugin, NodeSet, PerNodeFilter, Status
from phalanx.testing import Harness, make_disruption_budget, make_node, make_pod, make_quota
from tests.gangs.support import running
from tests.placement.support import gang
from tests.reservation.support import held
from tests.reservation.support import running as timed

HOSTNAME = "kubernetes.io/hostname"
# Gangs of 32 try 8 domains a turn.
SIZE, NODES = 32, 30


class OnlyOpenNodes(PerNodeFilter):
    """No estimate knows of it. A node that is not open takes one member and no more."""

    wakes_on = frozenset({Change.NODE_LABELS})

    def setup(self):
        self.tried = []

    def filter_node(self, state, pod, node):
        if pod.group:
            self.tried.append(node.name)
        is_full = "open" not in node.node.labels and any(other.group for other in node.pods.values())
        return Status.unschedulable("closed") if pod.group and is_full else None


def cluster(*more, open=(), **member):
    """Tighter nodes come first, so they are tried in the order of their names."""
    nodes = [
        make_node(f"n{i:02}", gpus=SIZE + i, labels={"open": "yes"} if i in open else {})
        for i in range(NODES)
    ]
    objects = [*nodes, *more, *gang(SIZE, HOSTNAME, **member)]
    return Harness(objects, [OnlyOpenNodes], defaults=True)


def tried(harness):
    return set(harness.plugin("OnlyOpenNodes").tried)


def home(harness):
    return {node for pod, node in harness.placements().items() if pod.startswith("g-")}


def hogs():
    return [running(f"hog{i:02}", f"n{i:02}", gpus=SIZE) for i in range(NODES)]


def test_a_later_pod_is_placed_before_the_search_is_over():
    h = cluster()
    h.add(make_pod("later"))
    assert h.run().keys() == {"later"}
    assert len(tried(h)) == 8
    h.advance(1)
    assert len(tried(h)) == NODES
    assert "after 1 there is no node for g-1" in h.why("g-0").message


def rival(name="rival", **pod):
    return make_pod(name, gpus=SIZE, nodeSelector={"open": "yes"}, **pod)


def quotas(own, other):
    return [make_quota("default", own), make_quota("other", other), make_quota("idle", 1000)]


@pytest.mark.parametrize(
    ("member", "others", "winner"),
    [
        ({"priority": 10}, [rival()], "g-0"),
        ({"priority": 10}, gang(SIZE, HOSTNAME, name="rival", priority=5), "g-0"),
        ({}, [*quotas(SIZE, 0), rival(namespace="other")], "g-0"),
        ({"priority": 10}, [*quotas(0, SIZE), rival(namespace="other")], "rival"),
        ({"priority": 10, "preemptionPolicy": "Never"}, [rival()], "rival"),
    ],
    ids=["a lower pod", "a lower gang", "a borrower", "a guaranteed pod", "no preemption"],
)
def test_nothing_takes_its_room_between_turns_only_to_be_evicted(member, others, winner):
    h = cluster(open=[NODES - 1], **member)
    h.run()
    h.add(*others)
    assert (h.advance(1)[winner], h.evicted()) == (f"n{NODES - 1}", [])


def test_the_highest_of_two_searches_goes_on_first():
    h = cluster(open=[NODES - 1], priority=5)
    h.run()
    h.add(*gang(SIZE, HOSTNAME, name="top", priority=10), rival())
    assert (h.advance(1)["top-0"], h.evicted()) == (f"n{NODES - 1}", [])


def test_lower_pods_follow_a_search_in_vain_at_once_and_in_their_order():
    h = cluster(priority=10)
    h.add(*(make_pod(f"low{i}") for i in range(5)))
    h.run()
    assert [each.name for each in h.client.writes if each.verb == "bind"] == [f"low{i}" for i in range(5)]
    assert len(tried(h)) == NODES


def test_a_search_that_has_ended_in_vain_is_not_repeated_while_nothing_changes():
    h = cluster()
    h.advance(1)
    h.plugin("OnlyOpenNodes").tried.clear()
    h.advance(25)
    assert (tried(h), h.queued()) == (set(), {"unschedulable": SIZE})


@pytest.mark.parametrize("first_open", [0, 7, 8, 16, NODES - 1])
def test_the_tightest_domain_that_fits_is_found_in_whichever_turn(first_open):
    h = cluster(open=range(first_open, NODES))
    h.advance(1)
    assert home(h) == {f"n{first_open:02}"}


def test_a_domain_that_opens_after_it_was_ruled_out_is_found():
    h = cluster()
    h.run()
    h.patch("Node", "n00", {"metadata": {"labels": {"open": "yes"}}})
    h.advance(20)
    assert home(h) == {"n00"}


def test_the_loss_of_a_searched_node_hides_no_other():
    h = cluster(open=[NODES - 1])
    h.run()
    h.delete("Node", "n00")
    h.advance(0.2)
    assert home(h) == {f"n{NODES - 1}"}


def test_a_gang_that_changes_between_turns_is_searched_for_afresh():
    h = cluster()
    h.run()
    h.patch("PodGroup", "g", {"spec": {"minMember": 1}})
    h.run()
    assert home(h) == {"n00"}


def test_two_long_searches_do_not_keep_the_engine_between_them():
    h = cluster(*gang(SIZE, HOSTNAME, name="h"))
    h.run()
    h.plugin("OnlyOpenNodes").tried.clear()
    h.advance(0.03)
    first = len(h.plugin("OnlyOpenNodes").tried)
    alone = cluster()
    alone.run()
    alone.plugin("OnlyOpenNodes").tried.clear()
    alone.advance(0.03)
    assert 0 < first == len(alone.plugin("OnlyOpenNodes").tried)


@pytest.mark.parametrize("hopeless", [1, 3])
def test_searches_that_a_busy_cluster_keeps_restarting_do_not_starve_a_later_one(hopeless):
    class Shut(PerNodeFilter):
        depends_on = Depends.NODE
        wakes_on = frozenset({Change.POD_REMOVED})

        def filter_key(self, pod):
            return None

        def filter_node(self, state, pod, node):
            is_open = not pod.group or (pod.group.name, node.name) == ("g", f"n{NODES - 1}")
            return None if is_open else Status.unresolvable("shut")

    ahead = [each for i in range(hopeless) for each in gang(SIZE, HOSTNAME, name=f"x{i}")]
    nodes = [make_node(f"n{i:02}", gpus=SIZE + i) for i in range(NODES)]
    h = Harness([*nodes, *ahead], [Shut], defaults=True)
    h.advance(2)
    h.add(*gang(SIZE, HOSTNAME))
    for i in range(25):
        h.add(make_pod(f"brief{i}"))
        h.advance(0.02)
        h.delete("Pod", f"brief{i}")
    assert home(h) == {f"n{NODES - 1}"}


def test_a_what_if_is_answered_in_one_turn():
    h = cluster(open=[NODES - 1])
    h.engine.shared.is_what_if = True
    h.run()
    assert home(h) == {f"n{NODES - 1}"}


def test_the_search_for_victims_takes_turns_too_and_reaches_the_last_domain():
    h = cluster(*hogs(), open=[0], priority=10)
    h.add(make_pod("later", priority=10))
    assert ("later" in h.run(), h.evicted()) == (True, [])
    h.advance(1)
    assert h.evicted() == ["hog00"]
    h.finish_deletions()
    h.run()
    assert home(h) == {"n00"}


def test_nobody_is_evicted_while_free_room_has_not_been_looked_at():
    h = cluster(running("hog", "n00", gpus=SIZE), open=[0, NODES - 1], priority=10)
    h.advance(1)
    assert (home(h), h.evicted()) == ({f"n{NODES - 1}"}, [])


def test_the_end_of_a_turn_does_not_settle_for_breaking_a_budget():
    others = hogs()
    others[-1]["metadata"]["labels"] = {"app": "guarded"}
    h = cluster(*others, make_disruption_budget("b", {"app": "guarded"}, 0), open=[0, NODES - 1], priority=10)
    h.advance(1)
    assert h.evicted() == ["hog00"]


def test_room_is_held_in_the_one_domain_that_will_fit_however_many_look_better():
    others = [timed(f"hog{i:02}", f"n{i:02}", gpus=SIZE, ends=1000 + i) for i in range(NODES)]
    h = cluster(*others, open=[NODES - 1])
    h.advance(60)
    assert held(h) == ("g", [f"n{NODES - 1}"])


class Windows(Layout):
    """Sets that overlap and share a name: any two neighbours."""

    has_preferences = False
    scope = favoured = None

    def node_sets(self, room, needed, free=None):
        return (NodeSet("a pair", room.nodes.named([f"n{i:02}", f"n{i + 1:02}"])) for i in range(NODES - 1))

    def shortfall(self, room):
        return "no pair will do"


def test_a_layout_of_ones_own_is_searched_to_its_end():
    class Neighbours(LayoutPlugin):
        def layout(self, gang):
            return Windows()

    nodes = [make_node(f"n{i:02}", gpus=SIZE // 2 if i >= NODES - 2 else 1) for i in range(NODES)]
    h = Harness([*nodes, *gang(SIZE)], [Neighbours], defaults=True)
    h.advance(1)
    assert home(h) == {f"n{NODES - 2}", f"n{NODES - 1}"}


def test_a_layout_plugin_may_filter_too():
    class Fussy(LayoutPlugin, PerNodeFilter):
        def layout(self, gang):
            return None

        def filter_node(self, state, pod, node):
            return None if node.name == "b" else Status.unresolvable("not here")

    assert Harness([make_node("a"), make_node("b")], [Fussy]).feasible(make_pod("pod")) == ["b"]
