"""However a filter reads a node, it sees the victims go and the nominated pods come."""

import pytest

from phalanx.framework import Depends, FilterPlugin, Status, node_filter
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import Harness, make_node, make_pod, make_quota, pod_affinity, pod_term
from tests.quota.support import cluster, settled, team_pods

MIB = 2**20


class ByColumns(FilterPlugin):
    depends_on = Depends.AMOUNTS

    def filter(self, state, pod, nodes):
        return {"busy": nodes.requested("memory") > 1000 * MIB}


@node_filter(depends=Depends.AMOUNTS)
def by_node(pod, node):
    return Status.unschedulable("busy") if node.requested.get("memory", 0) > 1000 * MIB else None


class ByPodsOfA(FilterPlugin):
    """Reads the pods of node a, and the columns for any other."""

    depends_on = Depends.NODE_AND_PODS

    def filter(self, state, pod, nodes):
        held = nodes.numbers(
            lambda node: sum(each.held.amounts.get("memory", 0) for each in node.pods.values())
        )
        return {"busy": (nodes.named("a") & (held > 1000 * MIB)) | (nodes.requested("memory") > 1000 * MIB)}

    def reads_pods_on(self, state, nodes):
        return nodes.named("a")


FILTERS = pytest.mark.parametrize("busy", [ByColumns, by_node, ByPodsOfA])


@FILTERS
@pytest.mark.parametrize(("cheap", "dear"), ["ab", "ba"])
def test_a_victim_frees_a_resource_that_only_the_filter_cares_about(busy, cheap, dear):
    running = [
        make_pod("hog", node=cheap, memory="2000Mi", priority=1),
        make_pod("small", node=cheap, memory="100Mi"),
        make_pod("other", node=dear, memory="2000Mi", priority=2),
    ]
    harness = Harness([*map(make_node, "ab"), *running], [busy], defaults=True)
    harness.add(make_pod("p", cpu=1, memory=None, priority=5))
    harness.run()
    assert (harness.nominated_node("p"), harness.evicted()) == (cheap, ["hog"])


@FILTERS
@pytest.mark.parametrize(("promised", "free"), ["ab", "ba"])
def test_a_nominated_pod_counts_on_its_node_alone(busy, promised, free):
    harness = Harness([*map(make_node, "ab")], [busy], defaults=True)
    pending = make_pod("nominee", memory="2000Mi", priority=5, schedulingGates=[{"name": "later"}])
    harness.add(pending)
    harness.run()
    harness.handle.nominator.add(harness.pod("nominee"), promised)
    assert harness.feasible(make_pod("p", cpu=1)) == [free]


def test_a_higher_priority_borrower_keeps_away_from_a_reclaiming_pod_that_it_would_shut_out():
    harness = cluster(make_quota("a", 4), make_quota("b", 4), *team_pods("a", 8, priority=100))
    shy = pod_affinity(apart=[pod_term(HOSTNAME_LABEL, {"app": "noisy"}) | {"namespaces": ["a"]}])
    harness.add(*team_pods("b", 1, affinity=shy))
    harness.run()
    harness.add(make_pod("noisy", namespace="a", labels={"app": "noisy"}, priority=100))
    assert "noisy" not in harness.run()
    assert "b-0" in settled(harness).placements()
    assert len(harness.evicted()) == 1
