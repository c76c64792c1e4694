from collections import Counter

import pytest

from phalanx.testing import Harness, make_node, make_pod_group
from tests.gangs.support import gang, holding_room, member, slots

HOST = "kubernetes.io/hostname"
WORKER = {"role": "worker"}


def pull(kind, key, labels):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def zones(**gpus):
    return [
        make_node(f"{zone}{index}", gpus=count, labels={"zone": zone})
        for zone, counts in gpus.items()
        for index, count in enumerate(counts)
    ]


@pytest.mark.parametrize(("nodes", "sizes"), [((6, 6), (3, 3, 2, 2, 2)), ((7, 5), (4, 3, 3, 2))])
def test_members_are_packed_exactly_where_the_first_order_fails(nodes, sizes):
    members = [member(f"g-{index}", gpus=size) for index, size in enumerate(sizes)]
    placed = Harness([*slots(*nodes), make_pod_group("g", len(sizes)), *members]).run()
    used = Counter()
    for index, size in enumerate(sizes):
        used[placed[f"g-{index}"]] += size
    assert (used["n0"], used["n1"]) == nodes


def test_a_head_leaves_the_only_gpu_node_to_the_workers():
    nodes = [make_node("gpu", cpu=16, gpus=2), make_node("cpu", cpu=4)]
    h = Harness([*nodes, member("g-head", gpus=0, cpu=4), *gang("g", 2, min_member=3, cpu=8)])
    assert h.run() == {"g-head": "cpu", "g-0": "gpu", "g-1": "gpu"}


def test_members_above_the_minimum_are_placed_as_room_allows():
    h = Harness([*slots(3), *gang("g", 5, min_member=2)])
    assert len(h.run()) == 3
    assert h.why("g-4").reason == "Unschedulable"
    h.add(make_node("late", gpus=1))
    assert len(h.run()) == 4


def test_a_quorum_of_small_members_starts_where_a_large_one_would_take_all_the_room():
    h = Harness([*slots(2), member("g-large", gpus=2), *gang("g", 2)])
    assert h.run().keys() == {"g-0", "g-1"}


@pytest.mark.parametrize("seed", range(4))
def test_members_that_must_share_a_zone_find_the_one_that_is_large_enough(seed):
    members = gang("g", 4, labels=WORKER, affinity=pull("podAffinity", "zone", WORKER))
    h = Harness([*zones(a=[3], b=[1, 1, 1], c=[2, 2], d=[2, 1]), *members], seed=seed)
    assert sorted(h.run().values()) == ["c0", "c0", "c1", "c1"]


def test_workers_follow_a_smaller_launcher_that_they_must_be_near():
    launcher = {"role": "launcher"}
    workers = gang("g", 2, min_member=3, affinity=pull("podAffinity", HOST, launcher))
    h = Harness([*slots(1, 2, 1), *workers, member("g-launcher", gpus=0, labels=launcher)])
    assert h.run() == dict.fromkeys(["g-0", "g-1", "g-launcher"], "n1")


def test_members_that_repel_each_other_wait_for_a_node_each():
    h = Harness([*slots(8, 8), *gang("g", 3, labels=WORKER, affinity=pull("podAntiAffinity", HOST, WORKER))])
    assert h.run() == {}
    assert holding_room(h) == set()
    h.add(make_node("n2", gpus=8))
    assert sorted(h.run().values()) == ["n0", "n1", "n2"]


@pytest.mark.parametrize(("size", "expected"), [(5, {"a0": 3, "b0": 2}), (6, {})])
def test_spread_counts_the_members_placed_so_far(size, expected):
    spread = {
        "maxSkew": 1,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": WORKER},
    }
    h = Harness([*zones(a=[8], b=[2]), *gang("g", size, labels=WORKER, topologySpreadConstraints=[spread])])
    assert Counter(h.run().values()) == expected
