"""No pod is bound only to be evicted, and none is evicted for work that would lose its room."""

import pytest

from phalanx.engine import precedence
from phalanx.testing import make_gang, make_node, make_quota
from phalanx.testing.constraints import taint
from tests.quota.support import bound, cluster, settled, team_pods

ON_NODE_0 = {"nodeSelector": {"kubernetes.io/hostname": "node-0"}}
SMALL = pytest.mark.parametrize(
    "small",
    [
        team_pods("b", 2, "small"),
        make_gang("small", 2, namespace="b", gpus=1),
        make_gang("small", 2, min_member=1, namespace="b", gpus=1),
    ],
    ids=["pods", "a gang", "spare members"],
)


def names(harness):
    return sorted(harness.placements())


@SMALL
def test_guaranteed_work_that_has_passed_its_teams_higher_priority_gives_way_before_it_is_bound(small):
    large, other = team_pods("b", 1, "large", gpus=4, priority=5), team_pods("a", 1, gpus=8, priority=9)
    harness = settled(cluster(make_quota("a", 0), make_quota("b", 2), *other, *large, *small, gpus=4))
    assert (names(harness), harness.evicted()) == (["large-0"], [])


@SMALL
def test_it_is_bound_at_once_if_the_higher_priority_cannot_use_its_room(small):
    large, others = team_pods("b", 1, "large", gpus=8, priority=5), team_pods("a", 4, priority=9)
    harness = cluster(make_quota("a", 0), make_quota("b", 2), *others, *large, *small, gpus=4)
    assert (bound(harness), harness.evicted()) == ({"a": 2, "b": 2}, [])


def test_it_is_bound_in_the_end_if_the_higher_priority_never_gets_its_turn(monkeypatch):
    monkeypatch.setattr(precedence, "_HELD_AT_MOST", 0.0)
    large, others = team_pods("b", 1, "large", gpus=8, priority=5), team_pods("a", 4, priority=9)
    harness = cluster(make_quota("a", 0), make_quota("b", 1), *others, *large, *team_pods("b", 1), gpus=4)
    assert next(write.name for write in harness.client.writes if write.verb == "bind") == "b-0"


@SMALL
def test_a_reclaimer_gives_way_to_its_teams_higher_priority_before_it_is_bound(small):
    harness = cluster(make_quota("a", 0), make_quota("b", 2), *team_pods("a", 1, gpus=4, priority=9), gpus=4)
    harness.add(*small, *team_pods("b", 1, "large", gpus=4, priority=5))
    harness.run()
    settled(harness)
    assert (names(harness), harness.evicted()) == (["large-0"], ["a-0"])


def test_nothing_passes_a_gang_whose_evictions_do_not_show_yet():
    gang = make_gang("g", 2, min_member=1, namespace="free", gpus=2, priority=5)
    harness = cluster(*team_pods("free", 1, "first", gpus=2, priority=9), *gang, gpus=4)
    settled(harness, *team_pods("free", 1, "low"))
    harness.add(make_node("idle", gpus=2), *team_pods("free", 1, "top", gpus=2, priority=9, **ON_NODE_0))
    settled(harness)
    assert (names(harness), harness.evicted()) == (["first-0", "g-1", "top-0"], ["g-0"])


def test_nothing_passes_the_spare_member_of_a_gang_that_is_starting():
    gang = make_gang("g", 2, min_member=1, namespace="free", gpus=2, priority=5)
    harness = settled(cluster(*team_pods("free", 1, "old"), gpus=4), *gang, *team_pods("free", 1, "low"))
    assert (names(harness), harness.evicted()) == (["g-0", "g-1"], ["old-0"])


def with_a_claimant(*claimant):
    """It can reclaim nothing, since the room is held by a namespace with no quota."""
    harness = cluster(make_quota("a", 0), make_quota("b", 2), *team_pods("free", 2), gpus=2)
    return settled(harness, *claimant)


@SMALL
@pytest.mark.parametrize("restarts", [False, True])
def test_a_borrower_does_not_evict_for_room_that_guaranteed_work_would_take(small, restarts):
    harness = with_a_claimant(*small)
    harness.add(*team_pods("a", 1, gpus=2, priority=5))
    if restarts:
        harness.restart()
    assert settled(harness).evicted() == []


@pytest.mark.parametrize(
    "claimant",
    [
        pytest.param(team_pods("b", 1, preemptionPolicy="Never"), id="never preempts"),
        pytest.param(team_pods("b", 1, nodeSelector={"no": "where"}), id="could not run there"),
        pytest.param(make_gang("g", 3, namespace="b", gpus=1), id="would borrow too"),
    ],
)
def test_it_does_evict_if_the_waiting_work(claimant):
    harness = settled(with_a_claimant(*claimant), *team_pods("a", 1, gpus=2, priority=5))
    assert names(harness) == ["a-0"]


def test_it_evicts_as_soon_as_the_guaranteed_pod_is_deleted():
    harness = settled(with_a_claimant(*team_pods("b", 1)), *team_pods("a", 1, gpus=2, priority=5))
    assert harness.evicted() == []
    harness.delete("Pod", "b-0")
    assert names(settled(harness)) == ["a-0"]


def test_a_pod_keeps_the_room_of_its_own_quotas_victim_which_still_counts():
    harness = cluster(make_quota("a", 4), make_quota("b", 4), *team_pods("b", 1, "low", gpus=4), gpus=4)
    settled(harness, *team_pods("a", 1, gpus=4, priority=1))
    harness.add(*team_pods("b", 1, "high", gpus=4, priority=5))
    harness.run()
    harness.restart()
    harness.run()
    assert names(settled(harness)) == ["high-0"]


def test_a_preemptor_that_a_loan_lets_in_goes_before_the_next_borrower():
    """The gang lies across the min, and may go only once a's other pods fill that."""
    gang = make_gang("g", 2, namespace="a", gpus=1, **ON_NODE_0)
    harness = cluster(make_quota("a", 1), *gang, gpus=3)
    settled(harness, *team_pods("free", 1, "urgent", gpus=3, priority=5, **ON_NODE_0))
    elsewhere = team_pods("a", 2, nodeSelector={"kubernetes.io/hostname": "other"})
    harness.add(make_node("other", gpus=2), *elsewhere, *team_pods("a", 1, "late", **ON_NODE_0))
    assert (names(settled(harness)), harness.evicted()) == (["a-0", "a-1", "urgent-0"], ["g-0", "g-1"])


def test_a_borrower_is_bound_at_once_if_the_preemptor_that_it_woke_still_cannot_start():
    harness = with_a_claimant(*team_pods("b", 1))
    harness.add(make_node("other", gpus=1, taints=[taint("a")]), *team_pods("a", 1, tolerations=[taint("a")]))
    assert harness.run()["a-0"] == "other"


def test_a_borrower_does_not_evict_for_a_large_guaranteed_pod_that_is_ahead_of_a_small_one():
    """Only one of them is within the min, and the small one would fit beside the borrower."""
    harness = cluster(make_quota("a", 0), make_quota("b", 4), *team_pods("free", 1, gpus=4), gpus=4)
    settled(harness, *team_pods("b", 1, "large", gpus=4), *team_pods("b", 1, "small"))
    assert settled(harness, *team_pods("a", 1, gpus=2, priority=5)).evicted() == []


@pytest.mark.parametrize(("taken_elsewhere", "node"), [(4, "node-1"), (7, "node-0")])
def test_guaranteed_work_takes_a_borrowers_freed_room_only_if_it_has_no_other(taken_elsewhere, node):
    harness = cluster(
        make_quota("a", 0, 99),
        make_quota("b", 2, 99),
        *team_pods("free", 1, "victim", gpus=2, node="node-0"),
        *team_pods("free", 1, "stays", gpus=6, node="node-0", priority=100),
        *team_pods("free", 1, "lasts", gpus=taken_elsewhere, node="node-1", priority=100),
        *team_pods("a", 1, gpus=2, priority=10, **ON_NODE_0),
        nodes=2,
    )
    assert harness.nominated_node("a-0") == "node-0"
    harness.finish_deletions()
    harness.add(*team_pods("b", 1, gpus=2))
    assert harness.run()["b-0"] == node
    assert bound(harness)["a"] == (node == "node-1")
