"""Preemption judges together the nodes where no eviction or nominee would sway affinity or spread."""

from random import Random

import pytest

from phalanx.framework import DryRun, dry_run
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import Harness, make_node, make_nodes_and_pods, make_pod, pod_affinity, pod_term, spread
from phalanx_plugins.inter_pod_affinity import InterPodAffinity
from phalanx_plugins.topology_spread.plugin import PodTopologySpread

WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"affinity": pod_affinity(apart=[pod_term("zone", WEB)])}, "pod anti-affinity rules"),
        (
            {"topologySpreadConstraints": [spread("zone", WEB, minDomains=2)]},
            "pod topology spread constraints",
        ),
    ],
)
def test_a_pod_that_no_eviction_can_help_has_no_node_weighed(rule, reason, monkeypatch):
    removed = []
    monkeypatch.setattr(DryRun, "remove", lambda self, pod: removed.append(pod))
    cluster = make_nodes_and_pods(150, 1, node={"labels": {"zone": "a"}})
    first = make_pod("first", node="node-0", labels=WEB, priority=5)
    harness = Harness([*cluster, first, make_pod("p", labels=WEB, priority=5, **rule)])
    harness.run()
    assert removed == []
    assert harness.why("p").message.endswith(f"are available: 150 node(s) didn't match {reason}.")


def some_rule(dice):
    key = dice.choice(["zone", HOSTNAME_LABEL])
    return dice.choice(
        [
            {"affinity": pod_affinity(apart=[pod_term(key, WEB)])},
            {"affinity": pod_affinity(near=[pod_term(key, WEB)])},
            {"topologySpreadConstraints": [spread(key, WEB)]},
            {},
        ]
    )


def outcome(seed):
    dice = Random(seed)
    nodes = [make_node(f"n{i}", cpu=3, labels={"zone": f"z{i % 3}"}) for i in range(6)]
    running = [
        make_pod(
            f"r{i}",
            node=f"n{i % 6}",
            cpu=1,
            priority=dice.choice([i, i, 100]),
            labels=dice.choice([WEB, {}, {}]),
            **(some_rule(dice) if dice.random() < 0.2 else {}),
        )
        for i in range(18)
    ]
    waiting = [
        make_pod(f"p{i}", cpu=1, priority=50, labels=dice.choice([WEB, WEB, {}]), **some_rule(dice))
        for i in range(4)
    ]
    harness = Harness([*nodes, *running, *waiting])
    harness.run()
    nominated = [harness.nominated_node(f"p{i}") for i in range(4)]
    small = [make_pod("small", cpu=0, labels=WEB, **some_rule(dice)) for _ in range(4)]
    return harness.evicted(), nominated, list(map(harness.feasible, small))


def test_the_victims_and_nodes_are_those_found_by_judging_each_node_alone(monkeypatch):
    monkeypatch.setattr(dry_run, "_FEW_NODES", 0)
    together = list(map(outcome, range(60)))
    for plugin in (InterPodAffinity, PodTopologySpread):
        monkeypatch.delattr(plugin, "counted")
    assert together == list(map(outcome, range(60)))
    assert {bool(node) for _, nominated, _ in together for node in nominated} == {True, False}


def test_nodes_share_a_dry_run_unless_they_hold_a_pod_that_the_rule_counts(monkeypatch):
    sizes, passing = set(), DryRun.passing
    monkeypatch.setattr(DryRun, "passing", lambda run: sizes.add(len(run.nodes)) or passing(run))
    nodes = [make_node(f"n{i}", cpu=1) for i in range(10)]
    running = [make_pod(f"r{i}", node=f"n{i}", cpu=1, labels={} if i else WEB) for i in range(10)]
    apart = pod_affinity(apart=[pod_term(HOSTNAME_LABEL, WEB)])
    harness = Harness([*nodes, *running, make_pod("p", cpu=1, priority=5, affinity=apart)])
    harness.run()
    assert (sizes, len(harness.evicted())) == ({1, 9}, 1)
