"""Work that could not preempt is tried again as soon as it could."""

import pytest

from phalanx.testing import make_gang, make_pod, make_quota
from phalanx.testing.constraints import pod_affinity, pod_term
from phalanx.testing.storage import make_bound_claim, mounting
from tests.quota.support import cluster, settled, team_pods

NEAR_THE_CACHE = {"affinity": pod_affinity(near=[pod_term("kubernetes.io/hostname", {"app": "cache"})])}


@pytest.mark.parametrize(
    "high",
    [
        team_pods("a", 1, "high", priority=5, **NEAR_THE_CACHE),
        make_gang("high", 1, namespace="a", gpus=1, priority=5, **NEAR_THE_CACHE),
    ],
    ids=["a pod", "a gang"],
)
def test_work_at_its_max_preempts_once_a_filter_lets_it_onto_a_node(high):
    harness = settled(cluster(make_quota("a", 1, 1), *team_pods("a", 1, "low")), *high)
    assert harness.evicted() == []
    settled(harness, make_pod("cache", namespace="a", labels={"app": "cache"}, priority=9))
    assert harness.placements().keys() == {"cache", "high-0"}


def test_a_pod_that_nominees_kept_out_takes_the_room_of_one_that_borrows_before_that_is_bound():
    harness = cluster(make_quota("a", 2), *team_pods("free", 2, "low", gpus=2), nodes=2, gpus=2)
    harness.add(*team_pods("a", 2, gpus=2, priority=5))
    harness.run()
    hopeless = team_pods("free", 3, "hopeless", gpus=4, priority=10)
    harness.add(*hopeless, *team_pods("free", 1, "urgent", gpus=2, priority=9))
    harness.run()
    settled(settled(harness))
    assert "urgent-0" in harness.placements()
    assert harness.evicted() == ["low-0", "low-1"]


@pytest.mark.parametrize("group", [False, True], ids=["a pod", "a gang"])
def test_guaranteed_work_reclaims_once_a_filter_that_no_node_got_as_far_as_would_pass(group):
    harness = cluster(make_quota("a", 1), make_quota("b", 0), *team_pods("b", 1), gpus=1)
    gang = make_gang("a", 1, namespace="a", gpus=1, **NEAR_THE_CACHE)
    settled(harness, *(gang if group else team_pods("a", 1, **NEAR_THE_CACHE)))
    assert harness.evicted() == []
    settled(harness, make_pod("cache", namespace="a", labels={"app": "cache"}))
    assert harness.placements().keys() == {"cache", "a-0"}


def test_a_pod_preempts_once_a_full_node_comes_within_reach_of_its_volume():
    harness = cluster(*team_pods("a", 1, "low"), gpus=1)
    volume = make_bound_claim("data", namespace="a", topology={"zone": ["x"]})
    settled(harness, *volume, *team_pods("a", 1, "high", priority=5, volumes=mounting("data")))
    assert harness.evicted() == []
    harness.patch("Node", "node-0", {"metadata": {"labels": {"zone": "x"}}})
    assert settled(harness).placements().keys() == {"high-0"}
