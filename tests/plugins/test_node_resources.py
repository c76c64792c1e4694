import pytest

from phalanx.testing import GPU, Harness, make_node, make_pod

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"


def cluster(used=None, plugin=FIT, args=None, **node):
    objects = [make_node("n", **{"cpu": 4, "memory": "4000Mi"} | node)]
    objects += [make_pod("old", node="n", requests=used)] if used is not None else []
    return Harness(objects, [plugin], args={plugin: args or {}})


FITS = {
    "exactly what is left": ({"cpu": "3"}, {"cpu": "1000m"}, {}, ""),
    "a millicore more": ({"cpu": "3"}, {"cpu": "1001m"}, {}, "1 Insufficient cpu"),
    "a byte more": ({}, {"memory": 4000 * 2**20 + 1}, {}, "1 Insufficient memory"),
    "more than int64 holds": ({}, {"memory": "1e30"}, {"memory": "1e30"}, "1 Insufficient memory"),
    "nothing, of an overcommitted node": ({"cpu": "9", "memory": "1e30"}, {"cpu": 0}, {}, ""),
    "a slot is always needed": ({}, {}, {"pods": 1}, "1 Too many pods"),
    "a resource that no node has": ({}, {GPU: 1}, {}, f"1 Insufficient {GPU}"),
    "the last GPU": ({GPU: 7}, {GPU: 1}, {"gpus": 8}, ""),
    "disk": ({}, {"ephemeral-storage": "1Gi"}, {}, "1 Insufficient ephemeral-storage"),
    "every shortage is named": (
        {},
        {"cpu": 5, "memory": "1Ti"},
        {},
        "1 Insufficient cpu, 1 Insufficient memory",
    ),
}


@pytest.mark.parametrize(("used", "wanted", "node", "reasons"), FITS.values(), ids=FITS)
def test_a_pod_fits_where_its_requests_do(used, wanted, node, reasons):
    harness = cluster(used, **node)
    harness.add(make_pod("p", requests=wanted))
    assert ("p" in harness.run()) is (not reasons)
    assert not reasons or harness.why("p").message == f"0/1 nodes are available: {reasons}."


@pytest.mark.parametrize(
    ("args", "resource", "fits"),
    [
        ({"ignoredResources": [GPU]}, GPU, True),
        ({"ignoredResources": [GPU]}, "nvidia.com/mig", False),
        ({"ignoredResourceGroups": ["nvidia.com"]}, GPU, True),
        ({"ignoredResourceGroups": ["nvidia"]}, GPU, False),
        ({"ignoredResources": ["cpu"]}, "cpu", False),
        ({"ignoredResources": ["hugepages-2Mi"]}, "hugepages-2Mi", False),
    ],
)
def test_only_extended_resources_can_be_ignored(args, resource, fits):
    assert cluster(args=args).feasible(make_pod("p", requests={resource: 99})) == ["n"] * fits


def strategy(kind, weights=None, shape=None):
    chosen = {"type": kind, "resources": [{"name": name, "weight": n} for name, n in (weights or {}).items()]}
    if shape:
        chosen["requestedToCapacityRatio"] = {"shape": [{"utilization": x, "score": y} for x, y in shape]}
    return {"scoringStrategy": chosen}


LEAST, MOST, RATIO = "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"
QUARTER_AND_HALF = {"cpu": 1, "memory": "2000Mi"}
WITH_GPU = {"cpu": 1, GPU: 3}
SCORES = {
    "least: the mean of what is free, truncated": (strategy(LEAST), QUARTER_AND_HALF, (75 + 50) // 2),
    "most: the mean of what is used": (strategy(MOST), QUARTER_AND_HALF, (25 + 50) // 2),
    "weights": (strategy(LEAST, {"cpu": 3, "memory": 1}), QUARTER_AND_HALF, (3 * 75 + 50) // 4),
    "absent requests count as 100m and 200Mi": (strategy(LEAST), {}, (97 + 95) // 2),
    "zero requests count as zero": (strategy(LEAST), {"cpu": 0, "memory": 0}, 100),
    "an extended resource in use": (strategy(MOST, WITH_GPU), {"cpu": 1, GPU: 4}, (25 + 3 * 50) // 4),
    "one that the pod does not want drops out": (strategy(MOST, WITH_GPU), {"cpu": 1}, 25),
    "so does one that the node lacks": (strategy(LEAST, {"cpu": 1, "ephemeral-storage": 9}), {"cpu": 1}, 75),
    "a shape's mean is rounded": (strategy(RATIO, shape=[(0, 0), (100, 10)]), QUARTER_AND_HALF, 38),
    "a falling shape": (strategy(RATIO, {"cpu": 1}, [(0, 10), (50, 0)]), {"cpu": 1}, 50),
    "a shape is flat past its ends": (strategy(RATIO, shape=[(30, 2), (40, 8)]), QUARTER_AND_HALF, 50),
    "under a shape a zero drops out": (strategy(RATIO, shape=[(25, 0), (50, 8)]), QUARTER_AND_HALF, 80),
}


@pytest.mark.parametrize(("args", "requests", "score"), SCORES.values(), ids=SCORES)
def test_a_strategy_scores_how_full_the_node_would_be(args, requests, score):
    assert cluster(args=args, gpus=8).scores(make_pod("p", requests=requests)) == {"n": score}


@pytest.mark.parametrize(("kind", "score"), [(LEAST, 0), (MOST, 100)])
def test_an_overcommitted_node_scores_as_full(kind, score):
    harness = cluster({"cpu": 9, "memory": "1e30"}, args=strategy(kind))
    assert harness.scores(make_pod("p")) == {"n": score}


THREE = {"resources": [{"name": name} for name in ("cpu", "memory", GPU)]}
BALANCES = {
    "equal shares": ({}, {"cpu": 2, "memory": "2000Mi"}, None, 100),
    "half the difference of two": ({}, QUARTER_AND_HALF, None, 87),
    "running pods count": ({"cpu": 1}, QUARTER_AND_HALF, None, 100),
    "no defaults are assumed": ({}, {"cpu": 2}, None, 75),
    "a share is capped at one": ({"memory": "1Ti"}, {"cpu": 2}, None, 75),
    "a pod that asks for nothing is skipped": ({}, {}, None, 0),
    "the deviation of 1/4, 1/2 and 3/4 is 0.204": ({}, QUARTER_AND_HALF | {GPU: 6}, THREE, 79),
    "an unwanted extended resource drops out": ({GPU: 8}, QUARTER_AND_HALF, THREE, 87),
}


@pytest.mark.parametrize(("used", "requests", "args", "score"), BALANCES.values(), ids=BALANCES)
def test_balance_is_one_minus_the_deviation_of_the_shares(used, requests, args, score):
    assert cluster(used, BALANCED, args, gpus=8).scores(make_pod("p", requests=requests)) == {"n": score}


def test_nodes_that_differ_only_in_assumed_requests_do_not_share_a_score():
    harness = Harness([make_node(name, cpu=1, memory="2000Mi") for name in "ab"], [FIT])
    probe = make_pod("p", cpu=0, memory=0)
    harness.scores(probe)
    harness.add(make_pod("explicit", node="a", cpu=0, memory=0))
    harness.scores(probe)
    harness.add(make_pod("silent", node="b"))
    assert harness.scores(probe) == {"a": 100, "b": 90}
