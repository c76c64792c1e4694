from random import Random

import pytest

from phalanx.framework import Depends, ReservePlugin, Status, node_filter
from phalanx.simulate import capacity
from phalanx.simulate.answers import bulk
from phalanx.simulate.answers import capacity as counting
from phalanx.testing import (
    make_container,
    make_gang,
    make_node,
    make_nodes,
    make_pod,
    make_pod_group,
    make_quota,
    pod_affinity,
    pod_term,
    spread,
    taint,
)
from tests.simulate.support import annotated, config_with, running, starting_gang, with_a_hold, workload

WEB = {"app": "web"}
HOST = "kubernetes.io/hostname"
CLUSTER = [
    make_node("a", cpu=8, labels={"zone": "x"}),
    make_node("b", cpu=4, pods=3, labels={"zone": "x"}),
    make_node("c", cpu=2, labels={"zone": "y"}),
    running("hog", "a", cpu=1),
]


@pytest.mark.parametrize(
    ("pod", "nodes"),
    [
        ({"cpu": 1}, {"a": 7, "b": 3, "c": 2}),
        ({"limits": {"cpu": 2}}, {"a": 3, "b": 2, "c": 1}),
        ({"init_containers": [make_container("init", requests={"cpu": 4})]}, {"a": 1, "b": 1}),
        ({"cpu": 1, "nodeSelector": {"zone": "y"}}, {"c": 2}),
        ({"containers": [make_container(ports=[80])]}, {"a": 1, "b": 1, "c": 1}),
        ({"labels": WEB, "affinity": pod_affinity(apart=[pod_term(HOST, WEB)])}, {"a": 1, "b": 1, "c": 1}),
        ({"cpu": 9}, {}),
    ],
)
def test_copies_fill_each_node_until_a_filter_refuses(pod, nodes):
    (count,) = capacity(CLUSTER, [make_pod("p", **pod)]).counts
    assert (count.nodes, count.replicas, count.stop_reason) == (nodes, sum(nodes.values()), "Unschedulable")


def test_the_smallest_zone_limits_a_spread():
    pod = make_pod("p", cpu=1, labels=WEB, topologySpreadConstraints=[spread("zone", WEB)])
    assert capacity(CLUSTER, [pod]).replicas == 2 + 3


def test_the_message_is_the_schedulers_for_the_next_copy():
    (count,) = capacity(CLUSTER, [make_pod("p", cpu=1)]).counts
    assert count.message == "0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu."


@pytest.mark.parametrize(
    ("limit", "replicas", "reason"),
    [(5, 5, "LimitReached"), (4999, 4999, "LimitReached"), (9999, 5500, "Unschedulable")],
)
def test_a_limit_stops_the_count(limit, replicas, reason):
    (count,) = capacity(make_nodes(50), [make_pod("p")], max_limit=limit).counts
    assert (count.replicas, count.pods, count.stop_reason) == (replicas, replicas, reason)


def test_several_workloads_are_counted_alone_or_as_sets():
    wanted = [workload("Deployment", "web", 2, cpu=1), workload("StatefulSet", "db", 1, cpu=2)]
    cluster = [make_node("n", cpu=11)]
    alone = capacity(cluster, wanted)
    assert ([each.replicas for each in alone.counts], alone.replicas) == ([11, 5], 5)
    (mixed,) = capacity(cluster, wanted, mix=True).counts
    assert (mixed.replicas, mixed.pods, mixed.requests) == (2, 6, {"cpu": "4", "pods": "3"})


@pytest.mark.parametrize("min_member", [3, 2])
def test_only_whole_gangs_count(min_member):
    (count,) = capacity(make_nodes(4, gpus=8), make_gang("g", 3, min_member=min_member, gpus=4)).counts
    assert (count.replicas, count.pods) == (2, 6)


def test_each_copy_of_a_gang_keeps_apart_only_from_its_own_members():
    apart = pod_affinity(apart=[pod_term(HOST, {"job-name": "train"})])
    job = workload("Job", "train", 2, cpu=1, group="g", affinity=apart)
    assert capacity(make_nodes(2, cpu=3), [job, make_pod_group("g", 2)]).replicas == 3


def test_a_plugin_that_counts_pods_has_its_say():
    class Seven(ReservePlugin):
        def setup(self):
            self.taken = set()

        def reserve(self, state, pod, node_name):
            if len(self.taken) == 7:
                return Status.unschedulable("seven is enough")
            return self.taken.add(pod.uid)

        def unreserve(self, state, pod, node_name):
            self.taken.discard(pod.uid)

    (count,) = capacity(make_nodes(3), [make_pod("p")], config_with(Seven)).counts
    assert (count.replicas, count.message) == (7, "seven is enough")


@pytest.mark.parametrize(
    ("wanted", "replicas"),
    [
        *(([workload(kind, "web", cpu="100m")], 11_000) for kind in ("Deployment", "StatefulSet", "Job")),
        ([workload("Job", "train", 7, cpu="100m", group="g"), make_pod_group("g", 7)], 11_000 // 7),
        ([make_pod("p", cpu="100m"), make_quota("default", most={"cpu": "500050m"})], 5000),
    ],
)
def test_equal_copies_are_counted_without_placing_each(wanted, replicas):
    tried = []
    assert capacity(make_nodes(100), wanted, progress=tried.append).replicas == replicas
    assert sum(tried) == 3


def test_a_gang_that_needs_one_rack_is_not_counted_across_racks():
    cluster = [make_node(f"n{i}", gpus=3, labels={"rack": f"r{i}"}) for i in range(6)]
    group = annotated(make_pod_group("g", 2), {"phalanx.scheduling/topology-required": "rack"})
    assert capacity(cluster, [workload("Job", "train", 2, gpus=1, group="g"), group]).replicas == 6


def test_a_filter_that_tells_replicas_apart_is_asked_about_each():
    @node_filter(depends=Depends.NODE, key=lambda pod: pod.name)
    def first_only(pod, node):
        return None if pod.name == "db-0" else Status.unresolvable("node(s) take only the first")

    assert capacity(make_nodes(2), [workload("StatefulSet", "db")], config_with(first_only)).replicas == 1


@pytest.mark.parametrize("seed", range(30))
def test_counting_in_bulk_agrees_with_placing_each_copy(seed, monkeypatch):
    dice, cluster = Random(seed), []
    for name in "abcdefgh":
        room = {"cpu": dice.randint(1, 9), "memory": f"{dice.randint(1, 9)}Gi", "pods": dice.randint(2, 12)}
        taints = dice.choice([None, None, [taint("t")]])
        cluster.append(
            make_node(
                name, gpus=dice.choice([0, 4, 8]), taints=taints, labels={"zone": dice.choice("xy")}, **room
            )
        )
        cluster += [
            running(f"{name}{i}", name, cpu=f"{dice.randint(1, 20)}00m") for i in range(dice.randint(0, 3))
        ]
    cluster.append(
        make_pod("promised", cpu=1, priority=dice.choice([0, -1])) | {"status": {"nominatedNodeName": "a"}}
    )
    if seed % 4 == 0:
        cluster.append(running("loner", "b", affinity=pod_affinity(apart=[pod_term("zone", WEB)])))
    if seed % 5 == 0:
        cluster.append(make_quota("default", most={"cpu": dice.randint(12, 25)}))
    size = dice.choice([1, 2, 3])
    job = workload(
        "Job",
        "web",
        size,
        cpu=f"{dice.randint(1, 15)}00m",
        memory=dice.choice([None, "700Mi"]),
        gpus=dice.choice([0, 0, 1]),
        group="g" if size > 1 else None,
        nodeSelector=dice.choice([None, {"zone": "x"}]),
    )

    def counted():
        (count,) = capacity(cluster, [job, make_pod_group("g", size)]).counts
        # Where room is left over, scores choose which.
        is_full = size == 1 and seed % 5
        return count if is_full else (count.replicas, count.pods, count.stop_reason)

    monkeypatch.setattr(bulk, "_ALWAYS_SCORED", 0)
    in_bulk = counted()
    monkeypatch.setattr(counting, "fill_in_bulk", lambda *_: bulk.Filling({}, False))
    assert counted() == in_bulk


@pytest.mark.parametrize(
    ("cluster", "priority", "replicas"),
    [
        (with_a_hold(), 0, 0),
        (with_a_hold(), 1, 4 + 8),
        ([*with_a_hold(), make_node("too-small-for-the-gang", cpu=7)], 0, 7),
        ([*make_nodes(2, cpu=8), *make_gang("g", 2, cpu=3)], 0, 16 - 6),
        ([*make_nodes(2, cpu=8), *starting_gang(cpu=10)], 0, 16 - 10),
    ],
)
def test_room_that_gangs_hold_or_would_take_now_is_not_counted(cluster, priority, replicas):
    assert capacity(cluster, [make_pod("p", cpu=1, priority=priority)]).replicas == replicas


def test_beside_a_hold_small_copies_take_only_what_it_spares_and_are_counted_in_bulk():
    gang = make_gang("g", 1, cpu=7)
    gang[1]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    cluster = [make_node("held", cpu=8), running("in-the-way", "held", cpu=2), *make_nodes(9, cpu=6), *gang]
    tried = []
    (count,) = capacity(cluster, [make_pod("p", cpu="100m")], progress=tried.append).counts
    assert (count.nodes["held"], count.replicas) == (10, 10 + 9 * 60)
    assert sum(tried) < 50


def test_copies_with_one_hard_spread_are_counted_without_placing_each():
    cluster = [make_node(f"n{i}", labels={"zone": "xyzz"[i % 4]}) for i in range(40)]
    web = workload("Deployment", "web", cpu="100m", topologySpreadConstraints=[spread("zone", WEB, 2)])
    tried = []
    assert capacity(cluster, [web], progress=tried.append).replicas == 1100 + 1100 + 1102
    assert sum(tried) < 20


def test_a_spread_that_selects_a_nominated_pod_is_not_counted_in_bulk(monkeypatch):
    sizes = {"promised": (6, "x"), "roomy": (11, "x"), "other": (12, "y")}
    cluster = [make_node(name, cpu=cpu, labels={"zone": zone}) for name, (cpu, zone) in sizes.items()]
    cluster.append(make_pod("nominee", cpu=1, labels=WEB) | {"status": {"nominatedNodeName": "promised"}})
    web = workload("Deployment", "web", cpu=1, topologySpreadConstraints=[spread("zone", WEB)])
    monkeypatch.setattr(bulk, "_ALWAYS_SCORED", 0)
    in_bulk = capacity(cluster, [web]).counts
    monkeypatch.setattr(counting, "fill_in_bulk", lambda *_: bulk.Filling({}, False))
    assert in_bulk == capacity(cluster, [web]).counts


@pytest.mark.parametrize("seed", range(40))
def test_counting_a_spread_in_bulk_agrees_with_placing_each_copy(seed, monkeypatch):
    dice, cluster = Random(seed), []
    for name in "abcdefg":
        labels = {"zone": dice.choice("xyz")} if dice.random() < 0.9 else {}
        taints = [taint("t")] if dice.random() < 0.1 else None
        cluster.append(make_node(name, cpu=dice.randint(3, 12), labels=labels, taints=taints))
        labels = dice.choice([WEB, None])
        cluster += [running(f"{name}{i}", name, labels=labels) for i in range(dice.choice([0, 0, 1, 6]))]
    if seed % 5 == 0:
        cluster.append(make_quota("default", most={"cpu": dice.randint(8, 25)}))
    rule = spread(
        dice.choice(["zone", "zone", "kubernetes.io/hostname"]),
        dice.choice([WEB, WEB, WEB, {"app": "other"}]),
        dice.choice([1, 1, 3]),
        minDomains=dice.choice([1, 1, 1, 4]),
        nodeTaintsPolicy=dice.choice(["Honor", "Ignore"]),
    )
    web = workload(dice.choice(["Deployment", "StatefulSet"]), "web", cpu=1, topologySpreadConstraints=[rule])
    limit = dice.choice([0, 0, 15])
    monkeypatch.setattr(bulk, "_ALWAYS_SCORED", 0)
    in_bulk = capacity(cluster, [web], max_limit=limit).replicas
    monkeypatch.setattr(counting, "fill_in_bulk", lambda *_: bulk.Filling({}, False))
    assert capacity(cluster, [web], max_limit=limit).replicas == in_bulk
