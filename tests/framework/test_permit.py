import pytest

from phalanx.framework import PermitPlugin, Status
from phalanx.testing import Harness, make_node, make_pod


class Short(PermitPlugin):
    seconds = 10

    def permit(self, state, pod, node_name):
        return Status.wait(self.seconds) if pod.name == "p" else None


class Long(Short):
    seconds = 10_000


@pytest.fixture
def held():
    harness = Harness([make_node("n", cpu=1), make_pod("p", cpu=1)], [Short, Long], defaults=True)
    assert harness.run() == {}
    return harness


def waiting(harness):
    return harness.handle.waiting_pods.get(harness.pod("p").uid)


def test_a_held_pod_keeps_its_room_and_delays_nobody(held):
    held.add(make_pod("big", cpu=1), make_pod("small"))
    assert held.run() == {"small": "n"}
    assert [(each.pod.name, each.pending_plugins) for each in held.waiting_pods] == [("p", ["Short", "Long"])]


def test_it_is_bound_once_every_plugin_has_allowed_it(held):
    for plugin in ("Short", "Short", "Stranger"):
        waiting(held).allow(plugin)
    assert held.run() == {}
    waiting(held).allow("Long")
    assert (held.run(), waiting(held)) == ({"p": "n"}, None)


def test_one_rejection_gives_its_room_to_the_next_pod(held):
    held.add(make_pod("next", cpu=1))
    held.run()
    waiting(held).reject("Long", "not today")
    assert held.run() == {"next": "n"}
    assert (held.why("p").message, held.why("p").plugin) == ("not today", "Long")


@pytest.mark.parametrize(("allowing", "late", "seconds"), [("Long", "Short", 10), ("Short", "Long", 15 * 60)])
def test_each_plugin_has_its_own_time_out_of_at_most_15_minutes(held, allowing, late, seconds):
    waiting(held).allow(allowing)
    held.advance(seconds - 1)
    assert waiting(held).pending_plugins == [late]
    held.advance(1)
    assert held.why("p").message == f"rejected due to timeout after waiting at plugin {late}"
    assert (waiting(held), held.node("n").pods) == (None, {})


def test_a_verdict_that_comes_too_late_does_not_touch_the_next_try(held):
    stale = waiting(held)
    held.advance(12)
    stale.allow("Short")
    stale.allow("Long")
    stale.reject("Long", "late")
    assert (held.run(), waiting(held).pending_plugins) == ({}, ["Short", "Long"])


def test_a_deleted_pod_stops_waiting(held):
    held.delete("Pod", "p")
    held.add(make_pod("next", cpu=1))
    assert (held.run(), len(held.waiting_pods)) == ({"next": "n"}, 0)


def test_a_held_victim_is_sent_back_and_not_evicted(held):
    held.add(make_pod("urgent", cpu=1, priority=9))
    assert (held.advance(1), held.evicted()) == ({"urgent": "n"}, [])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda harness: harness.delete("Node", "n"),
        lambda harness: harness.add(make_node("n", cpu=1, unschedulable=True)),
        lambda harness: harness.add(make_pod("thief", node="n", cpu=1, scheduler="default-scheduler")),
    ],
    ids=["deleted", "cordoned", "filled"],
)
def test_it_is_not_bound_to_a_node_that_was_meanwhile(held, spoil):
    spoil(held)
    held.run()
    pod = waiting(held)
    pod.allow("Short")
    pod.allow("Long")
    assert "p" not in held.run()


def test_a_plugin_can_allow_others_from_its_own_permit():
    class Pairs(PermitPlugin):
        def permit(self, state, pod, node_name):
            for other in self.handle.waiting_pods:
                return other.allow(self.name)
            return Status.wait(60)

    assert list(Harness([make_node("n"), *map(make_pod, "abc")], [Pairs]).run()) == ["a", "b"]
