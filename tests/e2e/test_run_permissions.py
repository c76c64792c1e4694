"""The chart's permissions are enough, and no more than that."""

import pytest

from phalanx.testing import make_gang, make_node, make_pod, make_pod_group
from phalanx.testing.sandbox import Client, wait_until
from tests.e2e.observing import log_lines, wait_for_events, wait_for_node, wait_for_refusal
from tests.kube.kubeconfigs import token_in


@pytest.mark.parametrize(
    ("verb", "group", "resource", "name"),
    [
        ("list", "", "secrets", ""),
        ("list", "", "configmaps", ""),
        ("create", "", "pods", ""),
        ("patch", "", "pods", "any"),
        ("patch", "", "nodes", "any"),
        ("delete", "scheduling.x-k8s.io", "podgroups", "any"),
        ("update", "coordination.k8s.io", "leases", "kube-scheduler"),
    ],
)
def test_what_scheduling_does_not_need_is_denied(sandbox, verb, group, resource, name):
    limited = Client(sandbox.scheduler_kubeconfig)
    asked = {"verb": verb, "group": group, "resource": resource, "name": name, "namespace": "kube-system"}
    review = limited.connection.request(
        "POST", limited.path("SelfSubjectAccessReview"), {"spec": {"resourceAttributes": asked}}
    )
    assert not review["status"]["allowed"]


def test_all_the_work_is_done_without_one_refusal(api, sandbox, start_phalanx):
    api.create(make_node("node", cpu=4), make_pod("victim", cpu=4, node="node"), make_pod("large", cpu=8))
    api.create(*make_gang("gang", 2, cpu=2, priority=100), make_pod_group("empty", 2))
    phalanx = start_phalanx(leader_elect=True)
    wait_for_events(api, "victim", "Preempted")
    wait_for_node(api, "gang-1")
    wait_for_refusal(api, "large")
    for name, phase in {"gang": "Running", "empty": "Pending"}.items():
        wait_until(lambda: api.get("PodGroup", name).get("status", {}).get("phase") == phase)  # noqa: B023

    assert phalanx.stop() == 0
    assert not api.get("Lease", "phalanx", namespace="kube-system")["spec"]["holderIdentity"]
    assert [line for line in log_lines(phalanx) if line["level"] != "info"] == []
    assert token_in(sandbox.scheduler_kubeconfig) not in phalanx.log()
