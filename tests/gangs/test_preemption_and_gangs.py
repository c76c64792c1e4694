import pytest

from phalanx.framework import ApiError, PreFilterPlugin
from phalanx.testing import (
    GPU,
    Harness,
    make_node,
    make_pod,
    make_pod_group,
    make_pods,
    pod_affinity,
    pod_term,
    spread,
)
from phalanx_plugins.preemption import candidates
from phalanx_plugins.preemption.victims import Victims
from tests.gangs.support import (
    budget,
    delete_pods,
    evicted,
    gang,
    holding_room,
    member,
    running,
    running_gang,
    slots,
)

GUARDED = {"guarded": "yes"}


def urgent(size, **options):
    return gang("u", size, **{"priority": 10} | options)


def lone_urgent():
    return make_pod("u-0", gpus=1, priority=10)


CASES = {
    "nothing goes unless the whole gang then fits": (
        [*slots(1, 1), running("a", "n0"), running("b", "n1", priority=10), *urgent(2)],
        set(),
    ),
    "nothing goes unless minResources is then met": (
        [*slots(1), running("a", "n0"), *urgent(1, min_resources={GPU: 2})],
        set(),
    ),
    "nothing goes for a gang that is short of members": (
        [*slots(1, 1), running("a", "n0"), running("b", "n1"), *urgent(1, min_member=2)],
        set(),
    ),
    "nothing goes for a gang that may not preempt": (
        [*slots(1, 1), running("a", "n0"), *urgent(2, preemptionPolicy="Never")],
        set(),
    ),
    "free and preemptible room are combined": (
        [*slots(1, 1, 1), running("a", "n0"), running("b", "n1", priority=5), *urgent(2)],
        {"a"},
    ),
    "a victim gang goes whole": (
        [*slots(1, 1, 1), *running_gang("v", ["n0", "n1", "n2"]), lone_urgent()],
        {"v-0", "v-1", "v-2"},
    ),
    "a lone pod costs less than a gang": (
        [*slots(1, 1, 1), *running_gang("v", ["n0", "n1"]), running("a", "n2"), lone_urgent()],
        {"a"},
    ),
    "a lone pod costs less than a gang on the same node": (
        [*slots(2, 1), running("a", "n0"), *running_gang("v", ["n0", "n1"]), lone_urgent()],
        {"a"},
    ),
    "a small gang costs less than a large one": (
        [*slots(3, 2), *running_gang("v", ["n0"] * 3), *running_gang("w", ["n1"] * 2), *urgent(2)],
        {"w-0", "w-1"},
    ),
    "a gang with a member of high priority stays": (
        [*slots(1, 1), *running_gang("v", ["n0"], 2), member("v-1", node="n1", priority=10), lone_urgent()],
        set(),
    ),
    "a lone pod is spared when a gang that must fall frees enough": (
        [*slots(1, 1, 1), running("a", "n0"), *running_gang("v", ["n1", "n2"]), *urgent(2)],
        {"v-0", "v-1"},
    ),
    "a small gang is spared when a large one that must fall frees enough": (
        [*slots(2, 3), *running_gang("w", ["n0"] * 2), *running_gang("v", ["n1"] * 3), *urgent(3)],
        {"v-0", "v-1", "v-2"},
    ),
    "of two victims the one without a budget goes": (
        [
            *(*slots(1, 1), budget(GUARDED), *urgent(1)),
            *(running("a", "n0", labels=GUARDED), running("b", "n1", priority=5)),
        ],
        {"b"},
    ),
    "a budget on any member guards a gang, also beside a dearer victim": (
        [
            *(*slots(2, 1), budget(GUARDED), running("a", "n0", priority=5), lone_urgent()),
            *(*running_gang("v", ["n0"], 2), member("v-1", node="n1", labels=GUARDED)),
        ],
        {"a"},
    ),
    "a budget gives way where there is no other choice": (
        [*slots(1, 1), budget(GUARDED), *running_gang("v", ["n0", "n1"], labels=GUARDED), *urgent(2)],
        {"v-0", "v-1"},
    ),
    "a victim that is bound but never started goes": (
        [*slots(1, 1), running("a", "n0", phase="Pending"), *urgent(2)],
        {"a"},
    ),
    "a member that can go anywhere leaves the free node to one that cannot": (
        [
            *(make_node("free", gpus=2, labels={"fast": ""}), *slots(2), running("a", "n0", gpus=2)),
            *(*urgent(1, min_member=2, gpus=2), member("u-1", priority=10, nodeSelector={"fast": ""})),
        ],
        {"a"},
    ),
}


@pytest.mark.parametrize(("objects", "victims"), CASES.values(), ids=CASES)
def test_who_is_evicted(objects, victims):
    h = Harness(objects)
    h.advance(5)
    assert evicted(h) == victims
    h.finish_deletions()
    preemptors = {pod["metadata"]["name"] for pod in h.pods() if pod["metadata"]["name"].startswith("u-")}
    assert h.advance(5).keys() & preemptors == holding_room(h) & preemptors == (victims and preemptors)
    assert evicted(h) == victims


@pytest.mark.parametrize(("wanted", "lost"), [(1, 1), (2, 2), (3, 4)])
@pytest.mark.parametrize("nodes", [["n0"] * 4, ["n0", "n1", "n2", "n3"]])
def test_surplus_members_go_first_and_then_the_gang_goes_whole(nodes, wanted, lost):
    cluster = [make_node(name, gpus=nodes.count(name)) for name in set(nodes)]
    h = Harness([*cluster, *running_gang("v", nodes, min_member=2), *urgent(wanted)])
    h.run()
    assert len(evicted(h)) == lost


def test_a_surplus_member_goes_before_a_whole_gang():
    h = Harness([*slots(2, 3), *running_gang("v", ["n0"] * 2), *running_gang("w", ["n1"] * 3, 2), *urgent(1)])
    h.run()
    assert [name[0] for name in evicted(h)] == ["w"]


def test_a_budget_is_shared_by_all_the_victims_of_one_plan():
    guarded = [running(f"a{index}", f"n{index}", labels=GUARDED) for index in range(2)]
    h = Harness([*slots(1, 1, 1), budget(GUARDED, 1), *guarded, running("b", "n2", priority=5), *urgent(2)])
    h.run()
    assert sorted(name[0] for name in evicted(h)) == ["a", "b"]


def test_equal_priority_jobs_never_evict_each_other():
    h = Harness([*slots(*[2] * 12), *(each for index in range(24) for each in gang(f"j{index}", 2))])
    first = h.advance(600)
    assert len(first) == 24
    delete_pods(h, *first)
    assert len(h.run()) == 24
    assert evicted(h) == set()


@pytest.mark.parametrize("restart", [False, True])
def test_free_and_freed_room_are_held_for_the_preemptor(restart):
    h = Harness([*slots(1, 1, 1), running("a", "n0"), running("b", "n1"), *urgent(3)])
    h.run()
    h.delete("Pod", "a")
    if restart:
        h.restart()
    h.add(make_pod("replacement", gpus=1), make_pod("equal", gpus=1, priority=10))
    assert h.advance(20).keys() == {"b"}
    h.delete("Pod", "b")
    assert h.run().keys() == {"u-0", "u-1", "u-2"}


@pytest.mark.parametrize("deleted", [("Pod", "u-1"), ("PodGroup", "u")])
def test_held_room_is_given_up_when_the_preemptor_can_no_longer_start(deleted):
    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2), make_pod("small", gpus=1)])
    assert "small" not in h.run()
    h.delete(*deleted)
    assert "small" in h.run()


def test_a_more_urgent_gang_takes_over_held_room_without_new_victims():
    h = Harness([*slots(1, 1), running("a", "n0"), running("b", "n1"), *urgent(2)])
    h.run()
    h.add(*gang("top", 2, priority=20))
    h.run()
    h.finish_deletions()
    assert h.run().keys() == holding_room(h) == {"top-0", "top-1"}
    assert evicted(h) == {"a", "b"}


@pytest.mark.parametrize("has_other_victim", [False, True])
def test_a_victim_that_never_goes_is_waited_for_only_so_long(has_other_victim):
    other = running("b", "n2", priority=5 if has_other_victim else 10)
    h = Harness([*slots(1, 1, 1), running("a", "n0"), other, *urgent(2)])
    h.advance(30 + 59)
    assert evicted(h) == {"a"}
    h.advance(15)
    if has_other_victim:
        h.delete("Pod", "b")
        assert h.advance(10).keys() == {"a", "u-0", "u-1"}
    else:
        assert (h.why("u-0").reason, holding_room(h)) == ("Unschedulable", {"a", "b"})


def test_the_replacements_of_a_victim_gang_start_whole_again():
    h = Harness([*slots(1, 1), *running_gang("v", ["n0", "n1"]), lone_urgent()])
    h.run()
    h.finish_deletions()
    h.add(member("v-2"), member("v-3"))
    assert h.advance(100).keys() == {"u-0"}


def test_members_that_join_a_running_gang_preempt_side_by_side():
    low = make_pods(3, gpus=1, node="n0")
    h = Harness([*slots(4), *low, make_pod_group("u", 1), member("u-0", node="n0", priority=10)])
    h.add(*(member(f"u-{index}", priority=10) for index in (1, 2, 3)))
    h.run()
    assert len(evicted(h)) == 3


def test_a_gang_takes_new_room_without_waiting_for_its_victims():
    h = Harness([*slots(2), running("a", "n0"), *urgent(2)])
    h.run()
    h.add(make_node("late", gpus=1))
    assert h.advance(1).keys() == {"a", "u-0", "u-1"}


def test_a_preemptor_that_ends_in_an_error_gives_up_its_held_room():
    class Broken(PreFilterPlugin):
        is_broken = False

        def pre_filter(self, state, pod):
            if self.is_broken and pod.group:
                raise RuntimeError("broken")

    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2)], [Broken], defaults=True, strict=False)
    h.run()
    h.plugin("Broken").is_broken = True
    h.finish_deletions()
    h.run()
    assert holding_room(h) == set()


def test_a_gang_that_loses_a_nominated_node_gives_up_the_rest_at_once():
    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2)])
    h.run()
    h.delete("Node", "n1")
    h.advance(1)
    assert holding_room(h) == {"a"}


def test_evictions_pause_once_another_scheduler_has_refilled_the_freed_room():
    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2)])
    h.run()
    h.finish_deletions()
    h.add(running("b", "n0", scheduler="another"))
    h.advance(1.5)
    assert evicted(h) == {"a"}
    h.advance(1)
    assert evicted(h) == {"a", "b"}


def test_evictions_that_never_happened_earn_no_pause():
    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2)])
    h.client.refuse = lambda write: ApiError(403, "no")
    h.advance(600)
    h.client.refuse = lambda write: None
    h.advance(10)
    assert evicted(h) == {"a"}


def full_nodes(count):
    return [*slots(*[1] * count), *(running(f"low{index}", f"n{index}") for index in range(count))]


def refuse_evictions(h, is_refused):
    h.client.refuse = lambda write: (
        ApiError(500, "no") if write.verb == "evict" and is_refused(write) else None
    )


@pytest.mark.parametrize("loss", ["higher priority", "node lost", "another scheduler", "failed eviction"])
def test_a_gang_that_loses_one_node_keeps_the_others_and_evicts_only_for_that_one(loss):
    h = Harness([*full_nodes(8), *urgent(6)])
    refusals = iter([loss == "failed eviction"])
    refuse_evictions(h, lambda write: next(refusals, False))
    h.run()
    node = h.nominated_node("u-0")
    if loss == "higher priority":
        h.add(make_pod("top", gpus=1, priority=20))
        h.run()
    h.finish_deletions()
    if loss == "node lost":
        h.delete("Node", node)
    if loss == "another scheduler":
        h.add(running("foreign", node, scheduler="another"))
    h.add(*make_pods(6, "replacement", gpus=1))
    assert not any(name.startswith("replacement") for name in h.run())
    h.advance(5)
    h.finish_deletions()
    assert sum(name.startswith("u-") for name in h.run()) == 6
    assert len(evicted(h)) == (6 if loss == "failed eviction" else 7)


def test_a_pausing_gang_keeps_what_is_left_of_a_node():
    h = Harness([*slots(4), running("a", "n0", gpus=4), *urgent(4)])
    h.run()
    h.finish_deletions()
    h.add(running("foreign", "n0", scheduler="another"), make_pod("replacement", gpus=1))
    assert h.run().keys() == {"foreign"}
    assert len(h.nominator.pods_on("n0")) == 3


def test_a_new_plan_in_a_large_cluster_counts_on_the_victims_that_are_leaving():
    h = Harness([*full_nodes(400), *urgent(6)])
    h.run()
    h.delete("Node", h.nominated_node("u-0"))
    h.advance(10)
    assert len(evicted(h)) == 7


def test_a_gang_gives_up_all_its_room_when_the_part_it_lost_cannot_be_replaced():
    h = Harness([*full_nodes(3), *urgent(3)])
    h.run()
    h.add(make_pod("top", gpus=1, priority=20))
    h.run()
    assert holding_room(h) == {"low0", "low1", "low2", "top"}


def test_a_gang_whose_evictions_keep_failing_gives_up_all_its_room():
    h = Harness([*slots(1, 1), running("a", "n0"), *urgent(2), make_pod("small", gpus=1)])
    refuse_evictions(h, lambda write: True)
    assert "small" not in h.advance(29)
    assert "small" in h.advance(15)


def zone(name, priorities):
    """A node for each priority, filled by a pod of that priority. None leaves it free."""
    for index, priority in enumerate(priorities):
        yield make_node(f"{name}{index}", gpus=1, labels={"zone": name})
        if priority is not None:
            yield running(f"on-{name}{index}", f"{name}{index}", priority=priority)


OURS = {"app": "u"}
SPREAD = {"labels": OURS, "topologySpreadConstraints": [spread("zone", OURS)]}


@pytest.mark.parametrize("rechecks", [0, 2000])
@pytest.mark.parametrize(("per_zone", "size"), [(2, 4), (10, 8), (50, 16)])
def test_a_gang_that_must_spread_preempts_in_every_zone(per_zone, size, rechecks, monkeypatch):
    monkeypatch.setattr(candidates, "_RECHECKS_FOR_COST", rechecks)
    h = Harness([*zone("a", [0] * per_zone), *zone("b", [0] * per_zone), *urgent(size, **SPREAD)])
    h.run()
    assert sorted(name[3] for name in evicted(h)) == ["a"] * (size // 2) + ["b"] * (size // 2)
    h.finish_deletions()
    assert sum(name.startswith("u-") for name in h.run()) == size


def test_a_gang_that_must_spread_still_takes_the_cheapest_victims():
    h = Harness([*zone("a", [0, 0, 5]), *zone("b", [1, 1, 5]), *urgent(4, **SPREAD)])
    h.run()
    assert evicted(h) == {"on-a0", "on-a1", "on-b0", "on-b1"}


@pytest.mark.parametrize("small", [[None], [0, 0], [None, 0, 10]])
def test_a_gang_that_must_share_a_zone_looks_beyond_those_that_are_too_small(small):
    together = {"labels": OURS, "affinity": pod_affinity(near=[pod_term("zone", OURS)])}
    h = Harness([*zone("a", small), *zone("b", small), *zone("c", [1, 1, 1, None]), *urgent(4, **together)])
    h.run()
    assert evicted(h) == {"on-c0", "on-c1", "on-c2"}
    h.finish_deletions()
    assert sum(name.startswith("u-") for name in h.run()) == 4


def test_a_gang_is_not_priced_whole_while_it_has_members_to_spare(monkeypatch):
    priced = []
    monkeypatch.setattr(Victims, "cost_of", lambda self, pods: priced.append(pods))
    h = Harness([*slots(*[1] * 20), *running_gang("v", [f"n{i}" for i in range(20)], 1), *urgent(10)])
    h.run()
    assert (len(evicted(h)), priced) == (10, [])
