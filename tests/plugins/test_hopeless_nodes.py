"""Preemption rules out together the nodes where no eviction would sway affinity or spread."""

from random import Random

import pytest

from phalanx.framework import DryRun, dry_run
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import Harness, make_node, make_nodes_and_pods, make_pod, pod_affinity, pod_term, spread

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
    harness = Harness([*nodes, *running, make_pod("p", cpu=1, priority=50, labels=WEB, **some_rule(dice))])
    harness.run()
    return harness.nominated_node("p"), harness.evicted()


def test_the_victims_are_those_found_by_weighing_every_node(monkeypatch):
    weighing_all = list(map(outcome, range(80)))
    monkeypatch.setattr(dry_run, "_FEW_NODES", 0)
    assert list(map(outcome, range(80))) == weighing_all
    assert {bool(victims) for _, victims in weighing_all} == {True, False}
