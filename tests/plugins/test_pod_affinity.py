import pytest

from phalanx.model import HOSTNAME_LABEL as HOST
from phalanx.testing import Harness, make_namespace, make_node, make_pod, make_pods, pod_affinity, pod_term

PLUGIN = "InterPodAffinity"
DB, WEB, FAST = {"app": "db"}, {"app": "web"}, {"speed": "fast"}
DB_ZONE, WEB_ZONE = pod_term("zone", DB), pod_term("zone", WEB)


def cluster(*pods, **args):
    """Zone a has a1 and a2, zone b has b1, and x has no zone."""
    nodes = [make_node(name, labels={"zone": name[0]}) for name in ("a1", "a2", "b1")] + [make_node("x")]
    namespaces = [
        make_namespace("default"),
        make_namespace("gold", labels={"tier": "gold"}),
        make_namespace("tin"),
    ]
    return Harness([*nodes, *namespaces, *pods], [PLUGIN], args={PLUGIN: args}, weights={PLUGIN: 1})


def on(node, labels=DB, namespace="default", **rules):
    return make_pod(
        f"on-{node}", node=node, labels=labels, namespace=namespace, affinity=pod_affinity(**rules)
    )


def web(**rules):
    return make_pod("p", labels=WEB, affinity=pod_affinity(**rules))


BOTH = [DB_ZONE, pod_term("zone", FAST)]
FILTERS = {
    "affinity to a zone": ([on("a1")], web(near=[DB_ZONE]), "a1 a2"),
    "affinity to a host": ([on("a1")], web(near=[pod_term(HOST, DB)]), "a1"),
    "affinity to nobody": ([], web(near=[DB_ZONE]), ""),
    "affinity to a pod outside every zone": ([on("x")], web(near=[DB_ZONE]), ""),
    "one pod must match all terms": ([on("a1"), on("a2", FAST), on("b1", DB | FAST)], web(near=BOTH), "b1"),
    "the first of its kind needs only the key": ([], web(near=[WEB_ZONE]), "a1 a2 b1"),
    "the second joins the first": ([on("b1", WEB)], web(near=[WEB_ZONE]), "b1"),
    "the first must match all its own terms": ([], web(near=[WEB_ZONE, DB_ZONE]), ""),
    "anti-affinity passes a missing key": ([on("a1"), on("x")], web(apart=[DB_ZONE]), "b1 x"),
    "anti-affinity terms count one by one": ([on("a1"), on("b1", FAST)], web(apart=BOTH), "x"),
    "no selector selects nobody": ([on("a1")], web(apart=[{"topologyKey": "zone"}]), "a1 a2 b1 x"),
    "an empty selector selects everybody": ([on("a1")], web(apart=[pod_term("zone", {})]), "b1 x"),
    "a running pod repels a pod with no rules": ([on("a1", apart=[WEB_ZONE])], web(), "b1 x"),
    "but only in its namespace": ([on("a1", namespace="tin", apart=[WEB_ZONE])], web(), "a1 a2 b1 x"),
    "its required affinity binds nobody": ([on("a1", near=[WEB_ZONE])], web(), "a1 a2 b1 x"),
}


@pytest.mark.parametrize(("running", "pod", "feasible"), FILTERS.values(), ids=FILTERS)
def test_required_terms_filter(running, pod, feasible):
    assert cluster(*running).feasible(pod) == feasible.split()


GOLD = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}


@pytest.mark.parametrize(
    ("scope", "feasible"),
    [
        ({}, "a1"),
        ({"namespaces": ["tin"]}, "b1"),
        (GOLD, "a2"),
        (GOLD | {"namespaces": ["tin"]}, "a2 b1"),
        ({"namespaceSelector": {}}, "a1 a2 b1"),
        ({"namespaceSelector": {"matchLabels": {"tier": "none"}}}, ""),
    ],
)
def test_a_term_covers_the_listed_and_the_selected_namespaces(scope, feasible):
    harness = cluster(on("a1"), on("a2", namespace="gold"), on("b1", namespace="tin"))
    assert harness.feasible(web(near=[pod_term(HOST, DB, **scope)])) == feasible.split()


def test_a_terminating_pod_still_repels():
    harness = cluster(on("a1", apart=[WEB_ZONE]))
    harness.patch("Pod", "on-a1", {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    assert harness.feasible(web()) == ["b1", "x"]


def test_replicas_that_repel_each_other_take_a_host_each():
    harness = cluster(*make_pods(5, labels=WEB, affinity=pod_affinity(apart=[pod_term(HOST, WEB)])))
    assert sorted(harness.run().values()) == ["a1", "a2", "b1", "x"]
    assert harness.why("pod-4").message == (
        "0/4 nodes are available: 4 node(s) didn't match pod anti-affinity rules."
    )


ADMIRERS = [on("a1", near=[WEB_ZONE]), on("b1", preferred=[(4, WEB_ZONE)])]
IGNORING = {"ignorePreferredTermsOfExistingPods": True}
SCORES = {
    "each match adds the weight": ([on("a1"), on("a2"), on("b1")], [(5, DB_ZONE)], {}, [100, 100, 50, 0]),
    "anti-affinity subtracts": (
        [on("a1"), on("b1", FAST)],
        [(-1, DB_ZONE), (3, BOTH[1])],
        {},
        [0, 0, 100, 25],
    ),
    "all equal gives zero": ([], [(5, DB_ZONE)], {}, [0, 0, 0, 0]),
    "running pods' terms count, required ones as 1": (ADMIRERS, [], {}, [25, 25, 100, 0]),
    "or as configured": (ADMIRERS, [], {"hardPodAffinityWeight": 8}, [100, 100, 50, 0]),
    "they can be ignored": (ADMIRERS, [], IGNORING, [0, 0, 0, 0]),
    "but not for a pod with preferences": (ADMIRERS, [(1, BOTH[1])], IGNORING, [25, 25, 100, 0]),
}


@pytest.mark.parametrize(("running", "preferred", "args", "scores"), SCORES.values(), ids=SCORES)
def test_preferred_terms_score(running, preferred, args, scores):
    assert list(cluster(*running, **args).scores(web(preferred=preferred)).values()) == scores
