from collections import Counter

import pytest

from phalanx.framework import CycleState
from phalanx.model import HOSTNAME_LABEL as HOST
from phalanx.model import ZONE_LABEL as ZONE
from phalanx.testing import Harness, decode, make_node, make_pod, make_pods, make_service, spread, taint

PLUGIN = "PodTopologySpread"
WEB = {"app": "web"}


def cluster(running, *objects, args=None, **fields):
    """Zone a has a1 and a2, zone b has b1, and x has no zone. `running` names the node of each pod."""
    nodes = [make_node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")] + [make_node("x")]
    pods = [make_pod(f"r{i}", node=node, labels=WEB, **fields) for i, node in enumerate(running.split())]
    return Harness([*nodes, *pods, *objects], [PLUGIN], args={PLUGIN: args or {}}, weights={PLUGIN: 1})


def pod(*constraints, labels=WEB, **fields):
    return make_pod("p", labels=labels, topologySpreadConstraints=list(constraints), **fields)


BY_ZONE = spread(ZONE, WEB)
IN_A = {"nodeSelector": {ZONE: "a"}}
FILTERS = {
    "a node needs the key": ("", pod(BY_ZONE), "a1 a2 b1"),
    "an empty zone counts as the minimum": ("a1", pod(BY_ZONE), "b1"),
    "level zones": ("a1 b1", pod(BY_ZONE), "a1 a2 b1"),
    "a larger skew": ("a1", pod(spread(ZONE, WEB, 2)), "a1 a2 b1"),
    "a pod that misses its own selector adds nothing": ("a1", pod(BY_ZONE, labels={}), "a1 a2 b1"),
    "an empty selector counts nothing": ("a1 a1", pod(spread(ZONE, {})), "a1 a2 b1"),
    "another namespace counts nothing": ("a1 a1", pod(BY_ZONE, namespace="other"), "a1 a2 b1"),
    "all constraints hold": ("a1 b1", pod(BY_ZONE, spread(HOST, WEB)), "a2"),
    "a node lacking one key is in no count": ("a1 a2 b1 b1", pod(BY_ZONE, spread(HOST, WEB)), "a1 a2"),
    "enough domains": ("a1 b1", pod(spread(ZONE, WEB, minDomains=2)), "a1 a2 b1"),
    "too few domains make the minimum zero": ("a1 b1", pod(spread(ZONE, WEB, minDomains=3)), ""),
    "unselected zones do not count": ("a1", pod(BY_ZONE, **IN_A), "a1 a2 b1"),
    "unless affinity is ignored": ("a1", pod(spread(ZONE, WEB, nodeAffinityPolicy="Ignore"), **IN_A), "b1"),
    "a label key narrows": (
        "a1",
        pod(spread(ZONE, WEB, matchLabelKeys=["v"]), labels=WEB | {"v": "2"}),
        "a1 a2 b1",
    ),
    "a missing one is skipped": ("a1", pod(spread(ZONE, WEB, matchLabelKeys=["v"])), "b1"),
    "a soft constraint refuses nothing": ("a1 a1", pod(spread(ZONE, WEB, hard=False)), "a1 a2 b1 x"),
}


@pytest.mark.parametrize(("running", "subject", "feasible"), FILTERS.values(), ids=FILTERS)
def test_hard_constraints_filter(running, subject, feasible):
    assert cluster(running).feasible(subject) == feasible.split()


@pytest.mark.parametrize(("policy", "passes"), [({}, False), ({"nodeTaintsPolicy": "Honor"}, True)])
def test_a_tainted_zone_counts_unless_taints_are_honoured(policy, passes):
    harness = cluster("a1")
    harness.patch("Node", "b1", {"spec": {"taints": [taint("k")]}})
    assert ("a1" in harness.feasible(pod(spread(ZONE, WEB, **policy)))) is passes


def test_pods_that_differ_in_what_a_policy_reads_do_not_share_their_domains():
    harness = cluster("a1")
    harness.patch("Node", "b1", {"spec": {"taints": [taint("k")]}})
    by_taints = spread(ZONE, WEB, nodeTaintsPolicy="Honor")
    for subject, counts_zone_b in [
        (pod(BY_ZONE), True),
        (pod(BY_ZONE, **IN_A), False),
        (pod(spread(ZONE, WEB, nodeAffinityPolicy="Ignore"), **IN_A), True),
        (pod(by_taints), False),
        (pod(by_taints, tolerations=[taint("k")]), True),
    ]:
        assert ("a1" not in harness.feasible(subject)) is counts_zone_b


def test_each_nominated_node_is_judged_with_its_own_nominees_and_gives_one_reason():
    nodes = [make_node(name, cpu=2, labels={ZONE: name}) for name in ("full", "skewed", "open", "plain")]
    harness = Harness(nodes, ["NodeResourcesFit", PLUGIN])
    harness.sync()
    for node, cpu, labels in [("full", 2, WEB), ("skewed", 0, WEB), ("open", 1, {})]:
        harness.nominator.add(decode(make_pod(f"for-{node}", cpu=cpu, labels=labels)), node)
    assert sorted(harness.feasible(pod(BY_ZONE, cpu=1))) == ["open", "plain"]
    subject, state = decode(pod(BY_ZONE, cpu=1)), CycleState()
    harness.handle.run_pre_filters(state, subject)
    assert harness.handle.diagnose(state, subject).reasons == {
        "Insufficient cpu": 1,
        "node(s) didn't match pod topology spread constraints": 1,
    }


def test_a_terminating_pod_does_not_count():
    harness = cluster("a1")
    assert harness.feasible(pod(BY_ZONE)) == ["b1"]
    harness.patch("Pod", "r0", {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    assert harness.feasible(pod(BY_ZONE)) == ["a1", "a2", "b1"]


def test_a_batch_of_replicas_ends_up_level():
    harness = cluster("", *make_pods(10, labels=WEB, topologySpreadConstraints=[BY_ZONE]))
    assert Counter(node[0] for node in harness.run().values()) == {"a": 5, "b": 5}


# A pod weighs ln(2 + 2) = 1.39 among two zones, and ln(4 + 2) = 1.79 among four hosts.
SCORES = {
    "nobody anywhere": ("", spread(ZONE, WEB, hard=False), [100, 100, 100, 0]),
    "raw 4 and 1": ("a1 a1 a2 b1", spread(ZONE, WEB, hard=False), [25, 25, 100, 0]),
    "a skew of 5 makes that 8 and 5": ("a1 a1 a2 b1", spread(ZONE, WEB, 5, hard=False), [62, 62, 100, 0]),
    "raw 4, 2, 0 and 0": ("a1 a1 a2", spread(HOST, WEB, hard=False), [0, 50, 100, 100]),
}


@pytest.mark.parametrize(("running", "constraint", "scores"), SCORES.values(), ids=SCORES)
def test_soft_constraints_score(running, constraint, scores):
    assert list(cluster(running).scores(pod(constraint)).values()) == scores


# With one pod on a1: host 1.79 + 2, zone ln(3 + 2) + 4, as "no zone" is a third. So raw 9, 8, 6 and 2.
BY_DEFAULT = {"a1": 100 * 2 // 9, "a2": 100 * 3 // 9, "b1": 100 * 5 // 9, "x": 100}
NOT_SPREAD = dict.fromkeys(BY_DEFAULT, 0)


@pytest.mark.parametrize(
    ("service", "scores"),
    [
        (make_service("s", WEB), BY_DEFAULT),
        (make_service("s", WEB, namespace="other"), NOT_SPREAD),
        (make_service("s", {"app": "db"}), NOT_SPREAD),
        (make_service("s", {}), NOT_SPREAD),
    ],
)
def test_the_pods_of_a_service_are_spread_by_default(service, scores):
    assert cluster("a1", service).scores(pod()) == scores


@pytest.mark.parametrize(
    ("version", "kind", "selector", "scores"),
    [
        ("apps/v1", "ReplicaSet", {"matchLabels": WEB}, BY_DEFAULT),
        ("apps/v1", "StatefulSet", {"matchLabels": WEB}, BY_DEFAULT),
        ("v1", "ReplicationController", WEB, BY_DEFAULT),
        ("batch/v1", "Job", {"matchLabels": WEB}, NOT_SPREAD),
    ],
)
def test_so_are_those_of_a_replicating_controller(version, kind, selector, scores):
    identity = {"apiVersion": version, "kind": kind}
    owner = identity | {"metadata": {"name": "o", "namespace": "default"}, "spec": {"selector": selector}}
    subject = pod()
    subject["metadata"]["ownerReferences"] = [identity | {"name": "o", "controller": True}]
    assert cluster("a1", owner).scores(subject) == scores


def test_listed_defaults_replace_the_systems_and_yield_to_a_pods_own():
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    harness = cluster(
        "a1", make_service("s", WEB), args={"defaultingType": "List", "defaultConstraints": [rule]}
    )
    assert harness.scores(pod()) == {"b1": 0}
    assert harness.feasible(pod(spread(HOST, WEB))) == ["a2", "b1", "x"]
