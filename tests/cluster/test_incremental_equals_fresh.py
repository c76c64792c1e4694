"""Whatever has happened to an engine, its cached answers are those of one that was just started."""

from random import Random

import pytest

from phalanx.cluster import journal, pod_index, snapshot, table, tallies
from phalanx.engine.units import Place
from phalanx.framework import CycleState, PodQuery, results
from phalanx.model import HOSTNAME_LABEL, PODS, ZONE_LABEL, Selector
from phalanx.testing import (
    GPU,
    Harness,
    decode,
    make_container,
    make_namespace,
    make_node,
    make_nodes,
    make_pod,
    make_service,
    node_affinity,
    node_term,
    pod_affinity,
    pod_term,
    spread,
    taint,
)

APPS = ["web", "db", "batch"]
NAMESPACES = ["default", "team"]
ZONES = ["a", "b", "c"]
IMAGES = ["app:1", "big:1"]
NODE_NAMES = [f"n{index}" for index in range(9)]
PRIORITIES = [0, 5, 10]
TINY_LIMITS = [
    (journal, "_KEPT", 3),
    (results, "_MAX_KEYS", 2),
    (tallies, "_MAX_TALLIES", 2),
    (table, "_MAX_FACETS", 2),
    (pod_index, "_MAX_INDEXED_LABELS", 1),
    (snapshot, "_MAX_PRIORITY_COLUMNS", 1),
]


class World:
    """An engine, and random things to do to it."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.serial = 0
        self.harness = Harness(self.node(name) for name in NODE_NAMES[:6])
        self.probes = [self.pod(hard_rules=0.3) for _ in range(6)]

    def sometimes(self, value, chance=0.25):
        return value if self.random.random() < chance else None

    def node(self, name):
        pick = self.random.choice
        return make_node(
            name,
            cpu=pick([2, 4, 8]),
            memory=pick(["4Gi", "8Gi"]),
            gpus=pick([0, 2]),
            labels=self.sometimes({ZONE_LABEL: pick(ZONES), "rack": str(self.random.randrange(99))}, 0.85),
            taints=self.sometimes([taint("t", effect=pick(["NoSchedule", "PreferNoSchedule"]))]),
            unschedulable=self.random.random() < 0.1,
            images=self.sometimes({pick(IMAGES): pick([500, 2000]) * 2**20}, 0.5),
        )

    def pod(self, hard_rules=0.15, **fields):
        pick = self.random.choice

        def term():
            scope = pick([{}, {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}])
            return pod_term(pick([ZONE_LABEL, HOSTNAME_LABEL]), {"app": pick(APPS)}, **scope)

        def zone():
            return node_term(ZONE_LABEL, pick(["In", "NotIn"]), pick(ZONES))

        self.serial += 1
        requests = {"cpu": pick([0, "500m", 1, 3]), "memory": pick([None, "1Gi"]), GPU: self.sometimes(1)}
        container = make_container(requests=requests, ports=self.sometimes([80]), image=pick(IMAGES))
        affinity = pod_affinity(
            near=self.sometimes([term()], hard_rules / 2) or (),
            apart=self.sometimes([term()], hard_rules) or (),
            preferred=self.sometimes([(pick([-7, 20]), term())] * pick([1, 2]), 0.4) or (),
        ) | node_affinity(
            *self.sometimes([zone()]) or (),
            preferred=self.sometimes([(3, zone()), (5, node_term("rack", "Gt", "50"))], 0.5) or (),
        )
        rule = spread(pick([ZONE_LABEL, HOSTNAME_LABEL]), {"app": pick(APPS)}, hard=pick([True, False]))
        return make_pod(
            f"p{self.serial}",
            namespace=pick(NAMESPACES),
            labels={"app": pick(APPS)},
            priority=pick(PRIORITIES),
            containers=[container],
            affinity=affinity,
            tolerations=self.sometimes([{"operator": "Exists"}]),
            topologySpreadConstraints=self.sometimes([rule], 0.4),
            **fields,
        )

    def existing(self, kind):
        names = [address[2] for address in self.harness.client.objects if address[0] == f"v1/{kind}"]
        return self.random.sample(names, min(len(names), 1))

    def put_node(self):
        self.harness.add(self.node(self.random.choice(NODE_NAMES)))

    def delete_node(self):
        for name in self.existing("Node"):
            self.harness.delete("Node", name)

    def add_running_pod(self):
        self.harness.add(self.pod(node=self.random.choice(NODE_NAMES)))

    def schedule_pod(self):
        self.harness.add(self.pod())
        self.harness.run()

    def schedule_like_pods_on_like_nodes(self):
        node, pod = self.node("any"), self.random.choice(self.probes)
        for name in self.random.sample(NODE_NAMES, 2):
            self.harness.add(node | {"metadata": {"name": name, "labels": {HOSTNAME_LABEL: name}}})
        for _ in range(3):
            self.serial += 1
            self.harness.add(pod | {"metadata": pod["metadata"] | {"name": f"p{self.serial}"}})
        self.harness.run()

    def delete_pod(self):
        for name in self.existing("Pod"):
            self.harness.delete("Pod", name)

    def change_pod(self):
        patches = [
            {"metadata": {"labels": {"app": self.random.choice(APPS)}}},
            {"metadata": {"annotations": {"note": str(self.serial)}}},
            {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}},
            {"spec": {"containers": [make_container(requests={"cpu": 2})]}},
            {"status": {"phase": "Succeeded"}},
        ]
        for name in self.existing("Pod"):
            self.harness.patch("Pod", name, self.random.choice(patches))

    def relabel_namespace(self):
        pick = self.random.choice
        self.harness.add(make_namespace(pick(NAMESPACES), labels={"tier": pick(["gold", "tin"])}))

    def put_service(self):
        pick = self.random.choice
        self.harness.add(make_service("s", {"app": pick(APPS)}, namespace=pick(NAMESPACES)))

    def try_and_roll_back(self):
        harness = self.harness
        harness.sync()
        with harness.handle.transaction() as trial:
            for _ in range(3 if len(harness.snapshot.nodes) else 0):
                checkpoint = trial.checkpoint()
                node = self.random.choice(list(harness.snapshot.nodes))
                for pod in list(node.pods.values())[:1]:
                    trial.remove(pod)
                trial.place(decode(self.pod()), node.name)
                # Fills the caches with what must not outlive the trial.
                answers(harness, self.random.sample(self.probes, 2))
                if self.random.random() < 0.5:
                    trial.roll_back(checkpoint)

    def act(self):
        weighted = {
            self.put_node: 4,
            self.delete_node: 2,
            self.add_running_pod: 4,
            self.schedule_pod: 3,
            self.schedule_like_pods_on_like_nodes: 1,
            self.delete_pod: 3,
            self.change_pod: 3,
            self.relabel_namespace: 1,
            self.put_service: 1,
            self.try_and_roll_back: 1,
        }
        self.random.choices(list(weighted), list(weighted.values()))[0]()

    def check(self):
        self.harness.run()
        fresh = Harness(self.harness.client.objects.values())
        for node, pods in self.harness.nominator.by_node.items():
            for pod in pods.values():
                fresh.nominator.add(pod, node)
        for pod in fresh.handle.informer(PODS):
            if not self.harness.nominator.node_of(pod):
                fresh.nominator.delete(pod)
        # A probe that sits a round out falls further behind the journal.
        probes = self.random.sample(self.probes, 4)
        assert answers(self.harness, probes) == answers(fresh, probes)


def answers(harness, probes):
    """Everything that is cached or kept up to date, by node name since rows differ between engines."""
    view, handle = harness.snapshot, harness.handle

    def by_name(values, nodes=view.nodes):
        return {node.name: value for node, value in zip(nodes, values.tolist(), strict=True)}

    found = {}
    for pod in map(decode, probes):
        state = CycleState()
        nodes = harness.framework.feasible(state, pod)
        found[pod.name, "feasible"] = sorted(node.name for node in nodes)
        diagnosis = handle.diagnose(state, pod)
        found[pod.name, "diagnosis"] = diagnosis.status.message, by_name(diagnosis.resolvable)
        handle.run_pre_score(state, pod, nodes)
        for plugin, scores in handle.run_score(state, pod, nodes).items():
            found[pod.name, plugin] = by_name(scores, nodes)
        found[pod.name, "terms"] = {held: by_name(view.count(held)) for held in view.terms_selecting(pod)}
    for app in APPS:
        selector = Selector.of({"app": app})
        found[app, "pods"] = sorted(pod.name for pod in view.pods(selector))
        found[app, "count"] = by_name(view.count(PodQuery(selector, with_terminating=False)))
    for resource in ("cpu", "pods", GPU):
        found[resource, "free"] = by_name(view.nodes.free(resource))
        found[resource, "scored"] = by_name(view.nodes.scored(resource))
        found[resource, "below"] = [by_name(view.requested_below(each, resource)) for each in PRIORITIES]
    for image in IMAGES:
        copies = view.copies_of(image)
        found[image] = copies and by_name(copies.sizes, view.nodes.at_rows(copies.rows))
    found["anti-affinity"] = [node.name for node in view.nodes_with_required_anti_affinity_pods()]
    return found


def live_through(world, rounds):
    for _ in range(rounds):
        for _ in range(world.random.choice([1, 1, 2, 6])):
            world.act()
        world.check()


@pytest.mark.parametrize("seed", range(24))
def test_cached_answers_equal_fresh_ones_after_any_events(seed):
    live_through(World(seed), 18)


@pytest.mark.parametrize("seed", range(100, 112))
def test_they_do_when_journals_overflow_and_caches_evict(seed, monkeypatch):
    for module, limit, value in TINY_LIMITS:
        monkeypatch.setattr(module, limit, value)
    live_through(World(seed), 18)


@pytest.mark.parametrize("seed", range(300, 330))
def test_no_pod_is_left_parked_that_would_fit(seed):
    world = World(seed)
    harness = world.harness
    for _ in range(60):
        world.act()
        harness.run()
        for unit in harness.engine.intake.unit_of.values():
            for pod in unit.pods.values() if unit.place is Place.PARKED else ():
                assert harness.handle.find_node(CycleState(), pod) is None


@pytest.mark.parametrize("seed", range(200, 202))
def test_they_do_while_the_columns_grow_and_the_cluster_empties(seed):
    world = World(seed)
    harness = world.harness
    live_through(world, 5)
    capacity = harness.snapshot.table.capacity
    harness.add(*make_nodes(capacity, labels={ZONE_LABEL: "a"}), world.pod(node=f"node-{capacity - 1}"))
    live_through(world, 3)
    assert harness.snapshot.table.capacity > capacity
    for node in list(harness.snapshot.nodes):
        harness.delete("Node", node.name)
    world.check()
    live_through(world, 5)
