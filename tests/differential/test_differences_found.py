"""Small cases of where the two schedulers can part: both the mended and the deliberate."""

import pytest

from phalanx.config import ConfigError, profile_of
from phalanx.model import HOSTNAME_LABEL, ZONE_LABEL
from phalanx.testing import Harness, decode, make_namespace, make_node, make_nodes, make_pod
from tests.differential.rules import PREFERRED, REQUIRED


def expression(operator, *values, key="cores"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def field(operator, *values, key="metadata.name"):
    return {"matchFields": [{"key": key, "operator": operator, "values": list(values)}]}


def required(*terms):
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


def preferred(*terms):
    return {PREFERRED: [{"weight": 1, "preference": term} for term in terms]}


def hard_spread(selector):
    constraint = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
    return [constraint | {"labelSelector": selector}]


def added_affinity(rules):
    return profile_of([], args={"NodeAffinity": {"addedAffinity": rules}}, defaults=True)


MALFORMED = [
    (expression("Gt", "few"), "Gt needs exactly one value, a 64-bit integer"),
    (expression("Lt", str(2**63)), "Lt needs exactly one value"),
    (expression("Gt", "1", "2"), "Gt needs exactly one value"),
    (expression("Gt", "-1"), "'-1' is not a label value"),
    (expression("In", "8", "not valid"), "'not valid' is not a label value"),
    (expression("NotIn", "x" * 64), "is not a label value"),
    (expression("In"), "In needs at least one value"),
    (expression("NotIn"), "NotIn needs at least one value"),
    (expression("Exists", "8"), "Exists takes no values"),
    (expression("DoesNotExist", key="a/b/c"), "'a/b/c' is not a label key"),
    (expression("DoesNotExist", key=""), "'' is not a label key"),
    (field("NotIn", "x", key="metadata.uid"), "the only key is metadata.name"),
    (field("NotIn", "x", "y"), "exactly one value"),
    (field("Exists"), "takes In or NotIn"),
]


@pytest.mark.parametrize(("term", "complaint"), MALFORMED)
@pytest.mark.parametrize(
    ("rules", "path"),
    [(required, f"{REQUIRED}.nodeSelectorTerms[1]"), (preferred, f"{PREFERRED}[1].preference")],
)
def test_a_malformed_added_affinity_is_refused_with_its_path(term, complaint, rules, path):
    with pytest.raises(ConfigError) as refusal:
        added_affinity(rules(expression("Exists"), term))
    assert f"addedAffinity.{path}.match" in str(refusal.value)
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    "term", [{}, expression("Gt", "007"), expression("In", "", key="example.com/a_b"), field("NotIn", "x")]
)
def test_an_unusual_added_affinity_is_accepted(term):
    added_affinity(required(term) | preferred(term))


@pytest.mark.parametrize("term", [term for term, _ in MALFORMED])
def test_a_malformed_required_term_matches_nothing_and_leaves_the_others_in_force(term):
    harness = Harness([make_node("a", labels={"cores": "8"}), make_node("b")])
    pod = make_pod("pod", affinity={"nodeAffinity": required(term, field("In", "b"))})
    assert harness.feasible(pod) == ["b"]


def test_a_malformed_preferred_term_is_an_error_once_there_are_nodes_to_score():
    affinity = {"nodeAffinity": preferred(expression("Gt", "few"))}
    harness = Harness([make_node("a"), make_pod("first", affinity=affinity)], strict=False)
    assert harness.run() == {"first": "a"}
    harness.add(make_node("b"), make_pod("second", affinity=affinity))
    assert "second" not in harness.run()
    assert harness.why("second").reason == "SchedulerError"
    assert harness.why("second").message.startswith('running PreScore plugin "NodeAffinity": preferred')


def test_a_node_is_explained_with_its_nominated_pods_counted():
    nominee = make_pod("nominee", cpu=2, preemptionPolicy="Never") | {"status": {"nominatedNodeName": "a"}}
    harness = Harness(
        [make_node("a", cpu=2, pods=1), make_pod("old", node="a"), nominee, make_pod("new", cpu=1)]
    )
    harness.run()
    assert harness.why("new").message.startswith(
        "0/1 nodes are available: 1 Insufficient cpu, 1 Too many pods."
    )


def test_a_replication_controller_overrides_a_service_in_default_spreading():
    def selecting(kind, app):
        metadata = {"name": "owner", "namespace": "default"}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": {"selector": {"app": app}}}

    sources = [selecting("Service", "new"), selecting("ReplicationController", "old")]
    harness = Harness([*make_nodes(2), *sources, make_pod("sibling", node="node-0", labels={"app": "old"})])
    pod = make_pod("pod", labels={"app": "new"})
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ReplicationController", "name": "owner", "controller": True}
    ]
    # Raw scores are round(ln 4 + 2) = 3 and 2, and the plugin's weight is 2.
    assert harness.scores(pod, "PodTopologySpread") == {"node-0": 2 * (200 // 3), "node-1": 200}


def test_the_fit_score_counts_pod_level_requests():
    harness = Harness([make_node("a", cpu=4, memory="4Gi")])
    pod = make_pod("pod", resources={"requests": {"cpu": "3", "memory": "3Gi"}})
    assert harness.scores(pod, "NodeResourcesFit") == {"a": 25}


def test_a_negative_namespace_selector_leaves_out_the_namespaces_that_it_negates():
    scope = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    term = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {}, "namespaceSelector": scope}
    harness = Harness([*make_nodes(2), make_namespace("red", labels={"team": "x"}), make_namespace("blue")])
    harness.add(
        make_pod("red", namespace="red", node="node-0"), make_pod("blue", namespace="blue", node="node-1")
    )
    assert harness.feasible(make_pod("pod", affinity={"podAntiAffinity": {REQUIRED: [term]}})) == ["node-0"]


def test_an_empty_spread_selector_counts_no_nominated_pod():
    nominee = make_pod("nominee", nodeSelector={"no": "node"}, preemptionPolicy="Never")
    harness = Harness([make_node(zone, labels={ZONE_LABEL: zone}) for zone in "ab"])
    harness.add(nominee | {"status": {"nominatedNodeName": "a"}})
    assert harness.feasible(make_pod("pod", topologySpreadConstraints=hard_spread({}))) == ["a", "b"]


def test_evicting_a_terminating_pod_does_nothing_for_a_spread_constraint():
    web = {"app": "web"}
    leaving = make_pod("leaving", node="a", labels=web)
    leaving["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
    nodes = [make_node(zone, labels={ZONE_LABEL: zone}, unschedulable=zone == "b") for zone in "ab"]
    pod = make_pod("pod", priority=1, labels=web, topologySpreadConstraints=hard_spread({"matchLabels": web}))
    harness = Harness([*nodes, leaving, make_pod("staying", node="a", labels=web, priority=1), pod])
    assert "pod" not in harness.run()
    assert harness.nominated_node("pod") == ""


@pytest.mark.parametrize(
    ("app", "priority", "feasible"),
    [("web", 5, ["node-1"]), ("web", 6, ["node-0", "node-1"]), ("db", 5, ["node-0", "node-1"])],
)
def test_a_nominated_pods_anti_affinity_keeps_out_a_pod_with_no_terms(app, priority, feasible):
    term = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "web"}}}
    nominee = make_pod("nominee", priority=5, affinity={"podAntiAffinity": {REQUIRED: [term]}})
    harness = Harness(make_nodes(2))
    harness.nominator.add(decode(nominee), "node-0")
    assert harness.feasible(make_pod("pod", labels={"app": app}, priority=priority)) == feasible


def test_a_repeated_default_constraint_is_refused():
    args = {"defaultingType": "List", "defaultConstraints": hard_spread(None) * 2}
    with pytest.raises(ConfigError, match="the same topologyKey and whenUnsatisfiable"):
        profile_of([], args={"PodTopologySpread": args}, defaults=True)
