"""Phalanx decides as the real kube-scheduler does. For the long run, see docs/compatibility.md."""

import pytest

from phalanx_plugins import node_ports, taint_toleration
from phalanx_plugins.preemption.budgets import Budgets
from phalanx_plugins.topology_spread.siblings import Siblings
from tests.differential.comparison import ERROR, KNOWN, PLACED, PREEMPTING, REFUSED, Tally
from tests.differential.dice import RESOURCES
from tests.differential.profiles import PLAIN, SCORERS, STRATEGIES
from tests.differential.upstream import hearings

pytestmark = pytest.mark.timeout(600)

SEEDS = range(18)
REASONS = [
    *(f"Insufficient {resource}" for resource in RESOURCES),
    "Too many pods",
    "node(s) were unschedulable",
    "node(s) had untolerated taint(s)",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't match scheduler-enforced node affinity",
    "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    "pod affinity terms conflict",
    "node(s) didn't have free ports for the requested pod ports",
    "node(s) didn't match pod topology spread constraints",
    "node(s) didn't match pod topology spread constraints (missing required label)",
    "node(s) didn't match pod affinity rules",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
]
MUST_OCCUR = [
    ERROR,
    "placed on its nominated node",
    "placed on the only node",
    *(
        f"{verdict} under profile {profile.lower()}"
        for verdict in (PLACED, REFUSED, PREEMPTING)
        for profile in (PLAIN, *STRATEGIES)
    ),
    *(f"nodes set apart by {plugin}" for plugin in SCORERS),
    *(f"reason: {reason}" for reason in REASONS),
    "preemption: No preemption victims found for incoming pod",
    "preemption: Preemption is not helpful for scheduling",
    "preemption: not eligible due to preemptionPolicy=Never",
    "preemption: not eligible due to a terminating pod on the nominated node",
    *(
        f"victims chosen by {criterion}"
        for criterion in ("budgets", "top priority", "sum of priorities", "number", "start time")
    ),
]


@pytest.fixture(scope="module")
def heard():
    return list(hearings(SEEDS))


@pytest.fixture(scope="module")
def tally(heard):
    tally = Tally()
    for hearing in heard:
        tally.add(hearing)
    return tally


def test_every_case_is_decided_alike(tally):
    assert not tally.differences, "\n".join(tally.differences)


def test_the_cases_reach_every_verdict_reason_and_criterion(tally):
    assert [what for what in MUST_OCCUR if not tally.covered[what]] == [], tally.report()
    for verdict in (PLACED, REFUSED, PREEMPTING):
        assert tally.covered[verdict] >= tally.cases / 10


def test_known_differences_excuse_few_cases(tally):
    assert sum(count for what, count in tally.covered.items() if what.startswith(KNOWN)) <= tally.cases / 25


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (node_ports, "_EVERY_ADDRESS", set()),
        (taint_toleration, "scale_to_max", lambda scores: scores),
        (Siblings, "_service_changed", lambda self, old, new: None),
        (Budgets, "overdrawn_by", lambda self, pods, spent: set()),
    ],
    ids=["filter", "score", "default spreading", "preemption"],
)
def test_a_broken_plugin_is_noticed(heard, monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    assert any(map(Tally().add, heard))
