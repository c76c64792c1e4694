"""NodeName, NodeUnschedulable, TaintToleration, NodeAffinity, NodePorts and ImageLocality."""

import pytest

from phalanx.testing import Harness, make_container, make_node, make_pod, node_affinity, node_term, taint

MI = 2**20
CORDON = "node.kubernetes.io/unschedulable"


@pytest.mark.parametrize(("node", "feasible"), [(None, ["a", "b"]), ("b", ["b"]), ("c", [])])
def test_a_pod_that_names_a_node_fits_only_there(node, feasible):
    harness = Harness([make_node("a"), make_node("b")], ["NodeName"])
    assert harness.feasible(make_pod("p", node=node)) == feasible


@pytest.mark.parametrize(
    ("toleration", "passes"),
    [(taint(CORDON), True), ({"operator": "Exists"}, True), (taint(CORDON, effect="NoExecute"), False)],
)
def test_a_cordon_keeps_out_all_who_do_not_tolerate_it(toleration, passes):
    harness = Harness([make_node("cordoned", unschedulable=True), make_node("open")], ["NodeUnschedulable"])
    assert harness.feasible(make_pod("p")) == ["open"]
    assert ("cordoned" in harness.feasible(make_pod("p", tolerations=[toleration]))) is passes


TOLERATIONS = {
    "none passes only a preference": ([], "soft"),
    "an exact one": ([taint("k", "v")], "hard soft"),
    "another value": ([taint("k", "w")], "soft"),
    "another key": ([taint("j", "v")], "soft"),
    "no effect means every effect": ([{"key": "k", "value": "v"}], "evicting hard soft"),
    "Exists takes any value": ([{"key": "k", "operator": "Exists", "effect": "NoExecute"}], "evicting soft"),
    "no key means every key": ([{"operator": "Exists"}], "both evicting hard soft"),
    "each taint needs one": ([taint("k", "v"), taint("j")], "both hard soft"),
}


@pytest.mark.parametrize(("tolerations", "feasible"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_hard_taints_must_be_tolerated(tolerations, feasible):
    taints = {
        "hard": [taint("k", "v")],
        "evicting": [taint("k", "v", "NoExecute")],
        "soft": [taint("k", "v", "PreferNoSchedule")],
        "both": [taint("k", "v"), taint("j")],
    }
    harness = Harness([make_node(name, taints=each) for name, each in taints.items()], ["TaintToleration"])
    assert harness.feasible(make_pod("p", tolerations=tolerations)) == feasible.split()


@pytest.mark.parametrize(
    ("tolerated", "scores"),
    [("", [100, 67, 0]), ("a", [100, 100, 0]), ("c", [100, 50, 0]), ("abc", [100] * 3)],
)
def test_fewer_untolerated_soft_taints_score_higher(tolerated, scores):
    def soft(keys):
        return [taint(key, effect="PreferNoSchedule") for key in keys]

    nodes = [make_node(f"n{keys}", taints=soft(keys)) for keys in ("", "a", "abc")]
    found = Harness(nodes).scores(make_pod("p", tolerations=soft(tolerated)), "TaintToleration")
    assert list(found.values()) == [3 * score for score in scores]


def labelled(**options):
    labels = {"a": {"zone": "x", "gen": "3"}, "b": {"zone": "y", "gen": "10"}, "c": {}}
    return Harness([make_node(name, labels=each) for name, each in labels.items()], **options)


IN_X, NEW = node_term("zone", "In", "x"), node_term("gen", "Gt", "4")
SELECTIONS = {
    "a selector": ({"zone": "x"}, [], "a"),
    "a selector needs every label": ({"zone": "x", "gen": "10"}, [], ""),
    "In": ({}, [node_term("zone", "In", "x", "y", "z")], "ab"),
    "NotIn passes a missing label": ({}, [node_term("zone", "NotIn", "x")], "bc"),
    "Exists": ({}, [node_term("zone", "Exists")], "ab"),
    "DoesNotExist": ({}, [node_term("zone", "DoesNotExist")], "c"),
    "Gt compares numbers": ({}, [NEW], "b"),
    "Lt": ({}, [node_term("gen", "Lt", "4")], "a"),
    "terms are alternatives": ({}, [IN_X, NEW], "ab"),
    "an empty term matches nothing": ({}, [{}], ""),
    "selector and affinity both hold": ({"zone": "y"}, [IN_X], ""),
    "a name": ({}, [node_term("metadata.name", "In", "c")], "c"),
    "not a name": ({}, [node_term("metadata.name", "NotIn", "c")], "ab"),
    "a name or a label": ({}, [node_term("metadata.name", "In", "c"), IN_X], "ac"),
    "a name and a label": ({}, [node_term("metadata.name", "In", "c") | IN_X], ""),
}


@pytest.mark.parametrize(("selector", "terms", "feasible"), SELECTIONS.values(), ids=SELECTIONS)
def test_a_pod_selects_nodes(selector, terms, feasible):
    pod = make_pod("p", nodeSelector=selector, affinity=node_affinity(*terms))
    assert labelled().feasible(pod) == list(feasible)


def test_nodes_that_a_pod_does_not_name_are_counted_apart():
    harness = labelled(plugins=["NodeAffinity"])
    harness.add(make_pod("p", affinity=node_affinity(node_term("metadata.name", "In", "c") | IN_X)))
    harness.run()
    assert harness.why("p").message == (
        "0/3 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, "
        "2 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )


def test_preferred_weights_are_scaled_to_the_best_feasible_node():
    affinity = node_affinity(preferred=[(10, IN_X), (30, NEW), (10, node_term("zone", "Exists")), (99, {})])
    harness = labelled(weights={"NodeAffinity": 1})
    assert harness.scores(make_pod("p", affinity=affinity), "NodeAffinity") == {"a": 50, "b": 100, "c": 0}
    harness.patch("Node", "b", {"spec": {"unschedulable": True}})
    assert harness.scores(make_pod("p", affinity=affinity), "NodeAffinity") == {"a": 100, "c": 0}


def test_a_profile_adds_its_own_affinity_to_every_pod():
    added = node_affinity(node_term("zone", "Exists"), preferred=[(1, NEW)])["nodeAffinity"]
    harness = labelled(args={"NodeAffinity": {"addedAffinity": added}})
    assert harness.scores(make_pod("p"), "NodeAffinity") == {"a": 0, "b": 200}
    assert harness.feasible(make_pod("p", affinity=node_affinity(node_term("zone", "NotIn", "x")))) == ["b"]


def port(number=80, ip="", protocol=None):
    return {"containerPort": 1, "hostPort": number, "hostIP": ip} | (
        {"protocol": protocol} if protocol else {}
    )


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        (port(), port(), True),
        (port(), port(81), False),
        (port(80), port(80 + 63), False),
        (port(0), port(0), False),
        (port(), port(protocol="TCP"), True),
        (port(), port(protocol="UDP"), False),
        (port(), port(ip="10.0.0.1"), True),
        (port(ip="0.0.0.0"), port(ip="10.0.0.1"), True),
        (port(ip="10.0.0.1"), port(ip="10.0.0.1"), True),
        (port(ip="10.0.0.1"), port(ip="10.0.0.2"), False),
        (port(ip="::"), port(ip="fd00::1"), False),
    ],
)
def test_host_ports_clash_alike_in_both_directions(first, second, clash):
    for held, wanted in ((first, second), (second, first)):
        harness = Harness(
            [make_node("n"), make_pod("old", node="n", containers=[make_container(ports=[held])])]
        )
        assert harness.feasible(make_pod("p", containers=[make_container(ports=[wanted])])) == ["n"] * (
            not clash
        )


@pytest.mark.parametrize("sidecar", [True, False])
def test_of_init_containers_only_sidecars_hold_ports(sidecar):
    init = [make_container("init", ports=[80], sidecar=sidecar)]
    harness = Harness([make_node("n"), make_pod("old", node="n", init_containers=init)])
    assert harness.feasible(make_pod("p", init_containers=init)) == ["n"] * (not sidecar)


IMAGES = {
    "the size counts by the share of nodes that hold it": ("x:1", [], {"x:1": 1000}, 100 * (500 - 23) // 977),
    "a small image is worth nothing": ("x:1", [], {"x:1": 46}, 0),
    "a huge one is capped": ("x:1", [], {"x:1": 9000}, 100),
    "another tag is another image": ("x:2", [], {"x:1": 9000}, 0),
    "no tag means latest": ("x", [], {"x:latest": 9000}, 100),
    "a registry's port is no tag": ("host:5000/x", [], {"host:5000/x:latest": 9000}, 100),
    "init containers count": ("x:1", ["y:1"], {"x:1": 1000, "y:1": 600}, 100 * (800 - 23) // 1977),
}


@pytest.mark.parametrize(("image", "init", "held", "score"), IMAGES.values(), ids=IMAGES)
def test_a_node_that_holds_the_images_scores_higher(image, init, held, score):
    harness = Harness(
        [make_node("has", images={name: n * MI for name, n in held.items()}), make_node("lacks")]
    )
    pod = make_pod("p", image=image, init_containers=[make_container("i", image=each) for each in init])
    assert harness.scores(pod, "ImageLocality") == {"has": score, "lacks": 0}


def test_a_rare_image_counts_by_its_share_until_its_node_drops_it():
    others = [make_node(f"lacks-{index}") for index in range(9)]
    harness, pod = Harness([*others, make_node("has", images={"x:1": 5000 * MI})]), make_pod("p", image="x:1")
    scores = harness.scores(pod, "ImageLocality")
    assert (scores.pop("has"), set(scores.values())) == (100 * (500 - 23) // 977, {0})
    harness.add(make_node("has"))
    assert set(harness.scores(pod, "ImageLocality").values()) == {0}
