import pytest

from phalanx.config.upstream import DEFAULT_PLUGINS
from phalanx.framework import Depends, Status, node_filter
from phalanx.model.pod_group import TOPOLOGY_PREFERRED, TOPOLOGY_REQUIRED
from phalanx.testing import GPU, Harness, make_container, make_node, pod_affinity, pod_term, taint
from phalanx.testing.storage import make_bound_claim, mounting
from tests.gangs.support import holding_room, member, running, set_phase
from tests.gangs.test_dialects_and_producers import N, V, group, workers
from tests.placement.support import by_rack, gang, racks, rules
from tests.reservation.support import held
from tests.reservation.support import running as timed

HOSTNAME = "kubernetes.io/hostname"
ONE_A_NODE = {
    "host ports": {"containers": [make_container(requests={GPU: 1}, ports=[80])]},
    "anti-affinity": {"labels": {"a": "b"}, "affinity": pod_affinity(apart=[pod_term(HOSTNAME, {"a": "b"})])},
}


def warnings(h):
    return [
        event.note for event in h.events if (event.type, event.reason) == ("Warning", "InvalidAnnotation")
    ]


@pytest.mark.parametrize(("size", "rack"), [(1, "a"), (2, "a"), (3, "b"), (4, "b"), (5, "c"), (8, "c")])
def test_a_required_rack_is_the_tightest_that_fits(size, rack):
    h = Harness([*racks(c=[4, 4], a=[1, 1], b=[2, 2]), *gang(size, "rack")])
    assert by_rack(h.run()) == {rack: size}


def test_a_gang_that_fits_in_no_rack_holds_nothing_and_starts_when_one_has_room():
    h = Harness([*racks(a=[2, 2], b=[2, 1]), running("other", "a0", gpus=2), *gang(4, "rack")])
    assert by_rack(h.run()) == {}
    assert holding_room(h) == {"other"}
    assert (
        "needs 4 members placed together, but no single rack has room for more than 3."
        in h.why("g-0").message
    )
    h.delete("Pod", "other")
    assert by_rack(h.run()) == {"a": 4}


def test_a_hopeless_gang_is_refused_without_trying_a_member():
    tried = []

    @node_filter()
    def watch(pod, node):
        tried.append(pod.name)

    h = Harness([*racks(a=[4, 4], b=[4, 4]), *gang(9, "rack", priority=5)], [watch], defaults=True)
    assert (h.run(), tried) == ({}, [])


def test_a_gang_that_lacks_gpus_is_not_woken_by_pods_that_free_none():
    h = Harness([*racks(a=[2], b=[2]), running("web", "a0", gpus=0, cpu=1), *gang(3, "rack")])
    h.run()
    before = h.why("g-0")
    h.delete("Pod", "web")
    h.advance(5)
    assert h.why("g-0") is before


def test_a_member_with_no_node_anywhere_is_explained_by_the_filters():
    h = Harness([*racks(a=[2], b=[2]), *gang(2, "rack", gpus=4)])
    h.run()
    assert "2 Insufficient nvidia.com/gpu" in h.why("g-0").message


def test_nodes_without_the_required_label_are_not_used_until_they_get_it():
    h = Harness([make_node("a0", gpus=8), *gang(2, "rack")])
    assert h.run() == {}
    assert "it requires one rack, and no node has that label" in h.why("g-0").message
    h.patch("Node", "a0", {"metadata": {"labels": {"rack": "a"}}})
    assert by_rack(h.run()) == {"a": 2}


@pytest.mark.parametrize("rule", [{"required": "rack"}, {"preferred": "rack"}])
def test_a_cluster_without_nodes_refuses_the_gang(rule):
    h = Harness(
        [*gang(2, **rule), *gang(1, name="h", **rule), member("h-1"), running("h-2", "gone", group="h")]
    )
    assert h.run() == {"h-2": "gone"}
    assert "no nodes available" in h.why("g-0").message


@pytest.mark.parametrize("rule", [{"required": "rack"}, {"preferred": "rack"}])
@pytest.mark.parametrize("apart", ONE_A_NODE)
def test_members_that_cannot_share_a_node_get_a_rack_with_enough_nodes(rule, apart):
    crowded = {letter: [2, 2] for letter in "abcdefghijkl"}
    h = Harness([*racks(**crowded, z=[4, 4, 4]), *gang(3, **rule, **ONE_A_NODE[apart])])
    assert by_rack(h.run()) == {"z": 3}


@pytest.mark.parametrize("rule", [{"required": "rack"}, {"preferred": "rack"}])
def test_a_filter_that_no_estimate_knows_has_the_last_word(rule):
    @node_filter()
    def only_z(pod, node):
        return None if node.name == "a0" or node.name[0] == "z" else Status.unschedulable("not here")

    tighter = {letter: [2, 2] for letter in "abcdefghijkl"}
    h = Harness([*racks(**tighter, z=[4, 4]), *gang(3, **rule)], [only_z], defaults=True)
    assert by_rack(h.run()) == {"z": 3}


def test_a_filter_that_tells_like_members_apart_by_label_rules_out_no_rack():
    @node_filter(depends=Depends.NODE, key=lambda pod: pod.labels.get("role"))
    def heads_first(pod, node):
        return Status.unresolvable("no") if pod.labels.get("role") and node.name != "a0" else None

    pods = [member("g-0", labels={"role": "head"}), member("g-1"), member("g-2")]
    h = Harness([*racks(a=[1, 2]), gang(3, "rack")[0], *pods], [heads_first], defaults=True)
    assert h.run() == {"g-0": "a0", "g-1": "a1", "g-2": "a1"}


def test_a_resource_that_the_profile_ignores_rules_out_no_rack():
    h = Harness([*racks(a=[0]), *gang(2, "rack")], args={"NodeResourcesFit": {"ignoredResources": [GPU]}})
    assert by_rack(h.run()) == {"a": 2}


def test_a_tainted_node_does_not_make_its_rack_look_roomy():
    nodes = racks(a=[2, 2], b=[3], c=[4])
    nodes[0]["spec"]["taints"] = [taint("broken")]
    nodes[2]["spec"]["taints"] = [taint("broken")]
    assert by_rack(Harness([*nodes, *gang(3, preferred="rack")]).run()) == {"c": 3}


@pytest.mark.parametrize("rule", [{"required": "rack"}, {"preferred": "rack"}])
def test_shapes_that_fit_a_rack_apart_but_not_together_get_one_where_they_do(rule):
    small = {letter: [4] for letter in "abcdefghijkl"}
    pods = [member("g-0", gpus=4), member("g-1", gpus=2), member("g-2", gpus=2)]
    assert by_rack(Harness([*racks(**small, z=[4, 4]), gang(3, **rule)[0], *pods]).run()) == {"z": 3}


def test_a_head_that_runs_outside_every_rack_does_not_scatter_its_workers():
    head = member("g-head", gpus=0, nodeSelector={"pool": "cpu"})
    nodes = [*racks(a=[1, 1], b=[2, 2], c=[8]), make_node("cpu0", labels={"pool": "cpu"})]
    h = Harness([*nodes, *gang(4, preferred="rack", min_member=5), head])
    assert by_rack(h.run()) == {"b": 4, "cpu": 1}


def test_a_head_that_is_placed_first_joins_the_racks_of_its_workers():
    h = Harness(
        [*racks(a=[1], b=[3], c=[3]), *gang(6, preferred="rack", min_member=5), member("g-head", gpus=0)]
    )
    placed = by_rack(h.run())
    assert (placed.keys(), sum(placed.values())) == ({"b", "c"}, 7)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, {"xa"}),
        (4, {"ya"}),
        (5, {"ya", "yb"}),
        # One block with three racks comes before two racks in two blocks.
        (7, {"xa", "xb", "xc"}),
        (9, {"ya", "xc", "xb"}),
    ],
)
def test_a_preference_uses_the_fewest_blocks_and_then_the_fewest_racks(size, expected):
    cluster = racks(xa=[2], xb=[1, 1, 1], xc=[3], ya=[2, 2], yb=[1])
    used = by_rack(Harness([*cluster, *gang(size, preferred="rack, block")]).run())
    assert sum(used.values()) == size
    assert (len(used), {rack[0] for rack in used}) == (len(expected), {rack[0] for rack in expected})


def test_racks_of_one_name_in_two_blocks_are_two_racks():
    nodes = racks(xa=[2], ya=[2], za=[3], zb=[1])
    for node in nodes:
        node["metadata"]["labels"]["rack"] = node["metadata"]["name"][1]
    assert by_rack(Harness([*nodes, *gang(4, preferred="rack,block")]).run()) == {"za": 3, "zb": 1}


@pytest.mark.parametrize(("size", "expected"), [(3, {"a", "b"}), (5, {"a", "b", "bare"})])
def test_a_preference_takes_unlabelled_nodes_only_when_the_others_do_not_suffice(size, expected):
    h = Harness([*racks(a=[2], b=[2]), make_node("bare0", gpus=8), *gang(size, preferred="rack,unknown")])
    assert by_rack(h.run()).keys() == expected


def test_both_rules_give_the_block_in_which_the_fewest_racks_do():
    cluster = racks(xa=[2], xb=[1], xc=[1], ya=[3], yb=[2], yc=[1], za=[3])
    assert by_rack(Harness([*cluster, *gang(4, "block", "rack")]).run()).keys() == {"ya", "yc"}


def test_the_rack_has_room_for_the_members_beyond_the_quorum_if_one_does():
    cluster = racks(a=[2], b=[3], c=[5], d=[8])
    assert by_rack(Harness([*cluster, *gang(5, "rack", min_member=2)]).run()) == {"c": 5}
    h = Harness([*cluster, *gang(9, "rack", min_member=2)])
    assert by_rack(h.run()) == {"d": 8}
    assert "3 node(s) were outside rack=d" in h.why("g-8").message


def test_a_driver_starts_in_a_rack_that_has_its_min_resources():
    h = Harness([*racks(a=[1], b=[4], c=[3]), running("other", "b0")])
    h.add(*gang(1, "rack", min_resources={GPU: 4}))
    assert by_rack(h.run()) == {}
    assert "no single rack has room for its minResources" in h.why("g-0").message
    h.delete("Pod", "other")
    h.run()
    h.add(*(member(f"g-{index}") for index in (1, 2, 3)))
    assert by_rack(h.run()) == {"b": 4}


def test_a_driver_prefers_a_rack_that_has_its_min_resources():
    h = Harness([*racks(a=[1], b=[4], c=[8]), *gang(1, preferred="rack", min_resources={GPU: 4})])
    assert by_rack(h.run()) == {"b": 1}


@pytest.mark.parametrize("rule", [{"required": "rack"}, {"preferred": "rack"}])
def test_a_volume_that_pins_one_member_draws_the_others_to_its_rack(rule):
    tighter = {letter: [3] for letter in "abcdefghijkl"}
    pinned = [*make_bound_claim("data", node="z1"), member("g-pinned", volumes=mounting("data"))]
    placed = Harness([*racks(**tighter, z=[4, 1]), *gang(2, **rule, min_member=3), *pinned]).run()
    assert placed == {"g-0": "z0", "g-1": "z0", "g-pinned": "z1"}


def test_volumes_in_two_racks_keep_the_gang_pending_and_evict_nobody():
    claims = [*make_bound_claim("0", node="a0"), *make_bound_claim("1", node="b0")]
    pods = [member(f"g-{index}", volumes=mounting(str(index)), priority=10) for index in range(2)]
    h = Harness([*racks(a=[2], b=[2]), running("other", "a0", gpus=2), *claims, gang(2, "rack")[0], *pods])
    assert (h.run(), h.evicted()) == ({"other": "a0"}, [])


def test_room_is_held_for_a_waiting_gang_within_one_rack():
    ends = {"a0": 100, "a1": 5000, "b0": 300, "b1": 400}
    others = [timed(f"on-{node}", node, gpus=1, ends=seconds) for node, seconds in ends.items()]
    h = Harness([*racks(a=[1, 1], b=[1, 1]), *others, *gang(2, "rack")])
    h.advance(31)
    assert held(h) == ("g", ["b0", "b1"])


@pytest.mark.parametrize("min_member", [2, 3])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_replacement_waits_for_room_beside_the_other_members(min_member, restarts):
    h = Harness([*racks(a=[2, 1], b=[8]), *gang(3, "rack", min_member=min_member)])
    lost = next(pod for pod, node in h.run().items() if node == "a1")
    set_phase(h, "Running", "g-0", "g-1", "g-2")
    h.patch("Node", "a1", {"spec": {"unschedulable": True}})
    h.delete("Pod", lost)
    if restarts:
        h.restart()
    h.add(member("g-new"))
    assert "g-new" not in h.run()
    assert "rack=a" in h.why("g-new").message
    h.patch("Node", "a1", {"spec": {"unschedulable": None}})
    assert h.run()["g-new"] == "a1"


def test_later_members_fill_the_preferred_rack_and_then_its_block():
    h = Harness([*racks(xa=[3], xb=[8], ya=[1]), *gang(2, preferred="rack,block")])
    assert by_rack(h.run()) == {"xa": 2}
    h.add(member("g-2"), member("g-3"))
    assert by_rack(h.run()) == {"xa": 3, "xb": 1}


def test_members_that_follow_finished_ones_choose_one_rack_afresh():
    h = Harness([*racks(a=[1], b=[2], c=[1]), *gang(1, "rack")])
    (first,) = by_rack(h.run())
    set_phase(h, "Succeeded", "g-0")
    h.add(member("g-1"), member("g-2"), member("g-3"))
    placed = h.run()
    del placed["g-0"]
    assert first != "b"
    assert by_rack(placed) == {"b": 2}


def test_a_changed_annotation_takes_effect_at_once():
    h = Harness([*racks(xa=[2], xb=[2], ya=[3]), *gang(4, "rack")])
    assert h.run() == {}
    h.patch("PodGroup", "g", {"metadata": {"annotations": rules("block")}})
    assert by_rack(h.run()) == {"xa": 2, "xb": 2}


def test_a_rule_given_to_a_scattered_gang_sends_new_members_to_where_most_are():
    placed = [member(f"g-{i}", node=node, phase="Running") for i, node in enumerate(["a0", "b0", "b0"])]
    h = Harness([*racks(a=[2], b=[8]), gang(3, "rack")[0], *placed, member("g-new")])
    assert h.run()["g-new"] == "b0"


def test_the_native_topology_key_is_required():
    native = group(N, 3, schedulingConstraints={"topology": [{"key": "rack"}]})
    assert by_rack(Harness([*racks(a=[2], b=[2]), native, *workers(N, 3)]).run(), "worker") == {}
    assert by_rack(Harness([*racks(a=[2], b=[2, 2]), native, *workers(N, 3)]).run(), "worker") == {"b": 3}


def test_the_annotation_serves_on_a_volcano_group():
    volcano = group(V, 3)
    volcano["metadata"]["annotations"] = rules("rack")
    assert by_rack(Harness([*racks(a=[2], b=[2, 2]), volcano, *workers(V, 3)]).run(), "worker") == {"b": 3}


@pytest.mark.parametrize("value", ["", "rack,block", "my rack", "-rack", "a/b/c", "x" * 100_000, "räck"])
def test_a_bad_required_value_is_named_once_and_keeps_the_gang_pending_until_mended(value):
    h = Harness([*racks(a=[4]), *gang(2, value)])
    assert h.advance(700) == {}
    assert h.why("g-0").reason == "InvalidPodGroup"
    (note,) = warnings(h)
    assert TOPOLOGY_REQUIRED in note
    assert repr(value)[:50] in note
    assert len(note) < 300
    h.patch("PodGroup", "g", {"metadata": {"annotations": rules("rack")}})
    assert by_rack(h.run()) == {"a": 2}


@pytest.mark.parametrize("value", ["", "rack,", "rack;block", ",".join("abcdefghi")])
def test_a_bad_preferred_value_is_named_and_the_required_rule_still_holds(value):
    h = Harness([*racks(a=[2], b=[2], c=[2, 2]), *gang(3, "rack", value)])
    assert by_rack(h.run()) == {"c": 3}
    (note,) = warnings(h)
    assert TOPOLOGY_PREFERRED in note
    assert repr(value) in note


def test_a_profile_without_the_plugin_does_not_drop_a_required_rule():
    plugins = [entry.name for entry in DEFAULT_PLUGINS if entry.name != "GangTopology"]
    h = Harness([*racks(a=[4]), *gang(2, "rack"), *gang(2, preferred="rack", name="h")], plugins)
    assert h.run().keys() == {"h-0", "h-1"}
    assert "GangTopology turned off" in h.why("g-0").message


def test_a_gang_that_a_hold_keeps_out_of_a_rack_starts_when_more_is_spare_there():
    work = [timed("awaited", "a0", gpus=4, ends=1000), timed("beside", "a0", gpus=2, ends=9000)]
    h = Harness([*racks(a=[8], b=[1]), *work, *gang(1, name="big", gpus=6)])
    h.advance(31)
    h.add(*gang(2, "rack"))
    assert (held(h), by_rack(h.run())) == (("big", ["a0"]), {})
    h.delete("Pod", "beside")
    assert by_rack(h.advance(10)) == {"a": 2}
