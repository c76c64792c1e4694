"""The permissions that docs/operations.md lists are enough."""

import re
from pathlib import Path

import yaml

from phalanx.testing import make_gang, make_node, make_pod, make_pod_group
from phalanx.testing.sandbox import Client, wait_until
from tests.e2e.observing import log_lines, wait_for_events, wait_for_node, wait_for_refusal
from tests.kube.kubeconfigs import write_kubeconfig

MANUAL = Path(__file__).parents[2] / "docs/operations.md"


def test_a_service_account_with_just_the_documented_roles_can_do_all_the_work(
    api, sandbox, start_phalanx, tmp_path
):
    api.create(*yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]))
    request = api.path("ServiceAccount", "kube-system", "phalanx", "token")
    token = api.connection.request("POST", request, {"spec": {}})["status"]["token"]
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", sandbox, user={"token": token})
    limited = Client(kubeconfig)
    wait_until(lambda: limited.accepts("GET", "/api/v1/nodes"), "the roles to take effect")
    assert not limited.accepts("GET", "/api/v1/secrets")

    api.create(make_node("node", cpu=4), make_pod("victim", cpu=4, node="node"), make_pod("large", cpu=8))
    api.create(*make_gang("gang", 2, cpu=2, priority=100), make_pod_group("empty", 2))
    phalanx = start_phalanx("--kubeconfig", str(kubeconfig), leader_elect=True)
    wait_for_events(api, "victim", "Preempted")
    wait_for_node(api, "gang-1")
    wait_for_refusal(api, "large")
    for name, phase in {"gang": "Running", "empty": "Pending"}.items():
        wait_until(lambda: api.get("PodGroup", name).get("status", {}).get("phase") == phase)  # noqa: B023

    assert phalanx.stop() == 0
    assert not api.get("Lease", "phalanx", namespace="kube-system")["spec"]["holderIdentity"]
    assert [line for line in log_lines(phalanx) if line["level"] != "info"] == []
    assert token not in phalanx.log()
