"""What a quota admits."""

import pytest

from phalanx.model import ELASTIC_QUOTAS, as_quantity
from phalanx.testing import GPU, decode, make_gang, make_pod, make_pod_group, make_quota
from tests.quota.support import bound, cluster, settled, team_pods

POOLED = {"CapacityScheduling": {"limitToSumOfMins": True}}


@pytest.mark.parametrize(
    ("least", "most", "admitted"),
    [
        pytest.param(2, 6, 6, id="borrows up to its max"),
        pytest.param(2, None, 8, id="no max"),
        pytest.param(None, 3, 3, id="no min"),
        pytest.param(None, 0, 0, id="a max of zero"),
        pytest.param(None, None, 8, id="names nothing"),
        pytest.param({"cpu": 1}, {"cpu": "2500m"}, 2, id="cpu"),
        pytest.param(None, {"memory": "5Gi"}, 5, id="memory"),
        pytest.param(None, {"pods": 4}, 4, id="pods"),
        pytest.param(None, {"example.com/other": 0}, 8, id="only what the pods do not ask for"),
        pytest.param(6, 3, 3, id="a min above the max"),
    ],
)
def test_a_quota_limits_just_the_resources_that_it_names(least, most, admitted):
    harness = cluster(make_quota("a", least, most), *team_pods("a", 9, cpu=1, memory="1Gi"))
    assert bound(harness)["a"] == admitted


def test_a_pod_held_by_its_quota_is_told_so_with_a_reason_that_adds_no_nodes():
    why = cluster(make_quota("a", 1, 2), *team_pods("a", 3)).why("a-2")
    message = f"ElasticQuota a/quota has no room: 1 {GPU} on top of 2 would exceed its max of 2"
    assert (why.reason, why.message) == ("OverQuota", message)


def test_pods_that_ran_before_the_quota_and_other_schedulers_pods_count():
    harness = cluster(*team_pods("a", 2, "old"), *team_pods("a", 1, "other", scheduler="x", node="node-0"))
    assert bound(settled(harness, make_quota("a", 0, 4), *team_pods("a", 3))) == {"a": 4}


def test_a_quota_that_is_over_its_max_of_gpus_still_admits_pods_that_need_none():
    harness = cluster(*team_pods("a", 4))
    assert bound(settled(harness, make_quota("a", 0, 2), *team_pods("a", 1, "cpu", gpus=0))) == {"a": 5}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda harness: harness.delete("Pod", "a-0"), id="a pod goes"),
        pytest.param(lambda harness: harness.patch("Pod", "a-0", {"status": {"phase": "Failed"}}), id="ends"),
        pytest.param(lambda harness: harness.add(make_quota("a", 0, 2)), id="the max is raised"),
        pytest.param(lambda harness: harness.delete("ElasticQuota", "quota"), id="the quota goes"),
    ],
)
def test_a_held_pod_starts_as_soon_as_its_quota_has_room(change):
    harness = cluster(make_quota("a", 0, 1), *team_pods("a", 2))
    change(harness)
    assert "a-1" in harness.run()


def test_neither_a_status_write_nor_another_namespaces_pod_wakes_a_held_pod():
    harness = cluster(make_quota("a", 0, 1), *team_pods("a", 2), *team_pods("b", 1))
    harness.patch("ElasticQuota", "quota", {"status": {"used": {GPU: 1}}})
    harness.delete("Pod", "b-0")
    harness.sync()
    assert harness.queued() == {"unschedulable": 1}


@pytest.mark.parametrize(
    ("size", "min_member", "admitted"), [(4, 4, 4), (5, 5, 0), (6, 3, 4), (6, 5, 0)], ids=str
)
def test_a_gang_is_admitted_whole(size, min_member, admitted):
    harness = cluster(
        make_quota("a", 0, 4), *make_gang("g", size, min_member=min_member, namespace="a", gpus=1)
    )
    assert bound(harness)["a"] == admitted
    if admitted < size:
        assert harness.why(f"g-{size - 1}").reason == "OverQuota"


def test_a_gang_whose_smaller_members_are_a_quorum_within_the_max_starts():
    members = [*team_pods("a", 1, "big", gpus=6, group="g"), *team_pods("a", 2, group="g")]
    harness = cluster(make_quota("a", 0, 4), make_pod_group("g", 2, namespace="a"), *members)
    assert sorted(harness.placements()) == ["a-0", "a-1"]


def test_a_driver_waits_until_the_quota_has_room_for_its_groups_min_resources():
    group = make_pod_group("g", 1, namespace="a", min_resources={GPU: 5})
    harness = cluster(make_quota("a", 0, 4), group, make_pod("driver", namespace="a", group="g"))
    assert harness.why("driver").reason == "OverQuota"
    assert bound(settled(harness, make_quota("a", 0, 5))) == {"a": 1}


@pytest.mark.parametrize(("priority", "is_admitted"), [(5, False), (6, True)])
def test_a_nominated_pod_counts_against_the_same_or_a_lower_priority(priority, is_admitted):
    harness = cluster(make_quota("a", 0, 8), *team_pods("b", 1, gpus=8), *team_pods("b", 1, "s"), nodes=2)
    harness.add(*team_pods("a", 1, "nominee", gpus=8, priority=5))
    harness.run()
    harness.add(*team_pods("a", 1, priority=priority))
    assert ("a-0" in harness.run()) == is_admitted


def test_of_two_quotas_in_a_namespace_the_older_counts_until_it_goes():
    harness = cluster(make_quota("a", 0, 1, name="z-old"))
    harness.advance(5)
    assert bound(settled(harness, make_quota("a", 0, 3, name="new"), *team_pods("a", 5))) == {"a": 1}
    harness.delete("ElasticQuota", "z-old")
    assert bound(settled(harness)) == {"a": 3}


def test_a_quota_that_cannot_be_read_admits_nothing():
    why = cluster(make_quota("a", 0, -1), *team_pods("a", 1)).why("a-0")
    assert (why.reason, "'-1' is not a quantity" in why.message) == ("InvalidElasticQuota", True)


@pytest.mark.parametrize("weight", ["heavy", "0", "-2", "nan", "inf", "1e9", ""])
def test_a_bad_weight_is_named_and_leaves_the_limits_in_force(weight):
    quota = decode(make_quota("a", 1, 2, weight=weight), ELASTIC_QUOTAS)
    assert (quota.terms.weight, quota.terms.max) == (1, {GPU: 2})
    assert quota.complaints[0].startswith(f"phalanx.scheduling/weight is {weight!r}")


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 1500, "1500m"),
        ("cpu", 0, "0"),
        ("memory", 3 << 30, "3Gi"),
        ("memory", 1025, "1025"),
        (GPU, 1024, "1024"),
    ],
)
def test_amounts_are_written_as_people_write_them(resource, amount, text):
    assert as_quantity(resource, amount) == text


def test_limited_to_the_sum_of_mins_a_quota_borrows_only_what_others_leave_unused():
    harness = cluster(
        make_quota("a", 2), make_quota("b", 3), *team_pods("b", 1), *team_pods("a", 8), args=POOLED
    )
    assert bound(harness) == {"a": 4, "b": 1}
    assert "would exceed all quotas' min of 5" in harness.why("a-7").message
    harness.delete("Pod", "b-0")
    assert bound(settled(harness)) == {"a": 5}
    assert bound(settled(harness, *team_pods("b", 4))) == {"a": 5, "b": 3}


def test_nothing_is_kept_or_counted_once_the_last_quota_has_gone():
    harness = cluster(*team_pods("a", 2))
    watchers = len(harness.snapshot.watchers)
    assert len(settled(harness, make_quota("a", 1)).snapshot.watchers) == watchers + 1
    harness.delete("ElasticQuota", "quota")
    assert (len(settled(harness).snapshot.watchers), harness.handle.shares.by_namespace) == (watchers, {})
