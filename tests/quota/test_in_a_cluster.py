"""Through the real API server, under the chart's ServiceAccount."""

import pytest

from phalanx.testing import GPU, make_gang, make_namespace, make_node, make_quota
from phalanx.testing.sandbox import ApiError, Sandbox, wait_until
from tests.deploy.helm import install, service_account_kubeconfig
from tests.quota.support import team_pods


@pytest.fixture(scope="module")
def api():
    """The CRDs come from the chart."""
    with Sandbox(crds=False) as sandbox:
        install(sandbox, "phalanx", "kube-system", {"replicaCount": 0})
        sandbox.scheduler_kubeconfig = service_account_kubeconfig(sandbox, "phalanx", "kube-system")
        with sandbox.start_phalanx() as phalanx:
            yield sandbox.client
            assert "forbidden" not in phalanx.log()


def add_team(api, quota):
    api.create(make_namespace(quota["metadata"]["namespace"]))
    api.create(quota)


def wait_for_used(api, namespace, used):
    def shown():
        quota = api.get("ElasticQuota", "quota", namespace=namespace)
        return quota.get("status", {}).get("used") == used and quota

    return wait_until(shown, f"{namespace} to show {used}")


def priority_class(name, value):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**kind, "metadata": {"name": name}, "value": value}


def notes(api, namespace, reason):
    found = api.list("events.k8s.io/v1/Event", namespace=namespace, fields=f"reason={reason}")
    return [event["note"] for event in found]


def test_a_gang_borrows_is_reclaimed_whole_and_the_status_follows(api):
    add_team(api, make_quota("vision", 4, {GPU: 8, "memory": "1Ti"}))
    add_team(api, make_quota("speech", 4, 4))
    wait_for_used(api, "speech", {GPU: "0"})
    size = {"gpus": 1, "memory": "1Gi", "terminationGracePeriodSeconds": 0}
    api.create(make_node("n", gpus=8), *make_gang("train", 8, namespace="vision", **size))
    wait_for_used(api, "vision", {GPU: "8", "memory": "8Gi"})

    api.create(*team_pods("speech", 5, **size))
    wait_for_used(api, "speech", {GPU: "4"})
    wait_for_used(api, "vision", {GPU: "0", "memory": "0"})

    def reasons():
        held = api.list("Pod", namespace="speech", fields="spec.nodeName=")
        return [each["reason"] for pod in held for each in pod["status"].get("conditions", [])]

    wait_until(lambda: reasons() == ["OverQuota"], "the fifth pod to be told of its quota")


def test_a_guaranteed_pod_is_not_bound_only_for_its_own_teams_priority_to_evict_it(api):
    add_team(api, make_quota("search", 1))
    add_team(api, make_quota("ads", 0))
    api.create(priority_class("urgent", 5), priority_class("top", 9))
    wait_for_used(api, "ads", {GPU: "0"})
    pool = {"nodeSelector": {"pool": "new"}, "terminationGracePeriodSeconds": 0}
    api.create(
        *team_pods("search", 1, "small", **pool),
        *team_pods("search", 1, "large", gpus=2, priorityClassName="urgent", **pool),
        *team_pods("ads", 1, gpus=4, priorityClassName="top", **pool),
    )
    wait_until(lambda: notes(api, "ads", "FailedScheduling"), "the last pod to be refused")
    api.create(make_node("new", gpus=2, labels={"pool": "new"}))
    wait_for_used(api, "search", {GPU: "2"})
    nodes = {
        pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in api.list("Pod", namespace="search")
    }
    assert nodes == {"small-0": None, "large-0": "new"}


def test_the_status_drops_what_the_spec_no_longer_names_and_does_not_fight_another_writer(api):
    add_team(api, make_quota("other", {"cpu": 1, GPU: 1}))
    wait_for_used(api, "other", {"cpu": "0", GPU: "0"})
    api.patch("ElasticQuota", "quota", {"spec": {"min": {"cpu": None}}}, namespace="other")
    wait_for_used(api, "other", {GPU: "0"})

    def overwrite():
        patch = {"status": {"used": {GPU: "7"}}}
        return api.patch("ElasticQuota", "quota", patch, namespace="other", status=True)

    overwrite()
    wait_for_used(api, "other", {GPU: "0"})
    theirs = overwrite()
    # Writes go in order, so by the time this one shows, the other would have been made.
    add_team(api, make_quota("later", 1))
    wait_for_used(api, "later", {GPU: "0"})
    assert api.get("ElasticQuota", "quota", namespace="other") == theirs


def test_a_bad_weight_and_a_second_quota_get_warnings(api):
    add_team(api, make_quota("typo", 1))
    api.create(make_quota("typo", 2, name="second"))
    weight = {"metadata": {"annotations": {"phalanx.scheduling/weight": "heavy"}}}
    api.patch("ElasticQuota", "quota", weight, namespace="typo")
    assert "weight is 'heavy'" in wait_until(lambda: notes(api, "typo", "InvalidSpec"), "a warning")[0]
    assert "that is quota" in wait_until(lambda: notes(api, "typo", "Duplicate"), "a warning")[0]


@pytest.mark.parametrize("amount", [-1, "-1", "lots"])
def test_the_crd_refuses_what_is_no_amount(api, amount):
    with pytest.raises(ApiError, match=r"spec\.max"):
        api.create(make_quota("default") | {"spec": {"max": {GPU: amount}}})
