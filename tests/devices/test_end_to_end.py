"""A real API server and claim controller, with Phalanx under the chart's ServiceAccount."""

import pytest

from phalanx.testing.sandbox import Sandbox, wait_until
from tests.deploy.helm import install, service_account_kubeconfig
from tests.devices.support import BASICS, CLAIM, gpu_gang, gpu_node, gpu_pod, results

pytestmark = pytest.mark.timeout(300)

REFUSAL = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-binds"}}
BINDS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
NO_BINDS = [
    REFUSAL
    | {
        "kind": "ValidatingAdmissionPolicy",
        "spec": {
            "matchConstraints": {"resourceRules": [BINDS]},
            "validations": [{"expression": "!object.metadata.name.startsWith('unbindable')"}],
        },
    },
    REFUSAL
    | {
        "kind": "ValidatingAdmissionPolicyBinding",
        "spec": {"policyName": "no-binds", "validationActions": ["Deny"]},
    },
]


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as started:
        started.client.create(*NO_BINDS, *BASICS, *gpu_node("a", 4), *gpu_node("b", 4))
        started.start_controller_manager(["resourceclaim-controller"])
        install(started, "phalanx", "kube-system", {"replicaCount": 0})
        started.scheduler_kubeconfig = service_account_kubeconfig(started, "phalanx", "kube-system")
        started.start_phalanx()
        yield started


@pytest.fixture
def api(sandbox):
    yield sandbox.client
    sandbox.client.delete_all("Pod")
    wait_until(lambda: not held(sandbox.client), "the claim controller to free every device", timeout=100)


def held(api):
    return sorted((each["pool"], each["device"]) for claim in api.list(CLAIM) for each in results(claim))


def placed(api):
    return {
        pod["metadata"]["name"]: pod["spec"]["nodeName"]
        for pod in api.list("Pod")
        if "nodeName" in pod["spec"]
    }


def wait_placed(api, *names):
    wait_until(lambda: placed(api).keys() == set(names), f"just {names} to be bound", timeout=100)


def wait_told(api, name, text):
    def is_told():
        conditions = api.get("Pod", name)["status"].get("conditions", ())
        return any(text in each.get("message", "") for each in conditions)

    wait_until(is_told, f"{name} to be told {text!r}", timeout=100)


def test_a_gang_gets_its_devices_and_a_waiting_pod_inherits_them(api):
    api.create(*gpu_gang("g", 2, 3))
    wait_placed(api, "g-0", "g-1")
    nodes = placed(api)
    for claim in filter(results, api.list(CLAIM)):
        (consumer,) = claim["status"]["reservedFor"]
        assert [each["pool"] for each in results(claim)] == [nodes[consumer["name"]]] * 3
    api.create(gpu_pod("next", 2))
    why = "0/2 nodes are available: 2 cannot allocate all claims. still not schedulable, preemption: "
    wait_told(api, "next", why)
    api.delete("Pod", "g-0", grace_seconds=0)
    wait_placed(api, "g-1", "next")
    assert len(held(api)) == len(set(held(api))) == 5


def test_an_urgent_gang_evicts_just_the_holders_that_it_needs(api):
    api.create(*(gpu_pod(f"low-{i}", 4, priority=i + 1) for i in range(2)))
    wait_placed(api, "low-0", "low-1")
    api.create(*gpu_gang("urgent", 2, 2, priority=100))
    wait_placed(api, "low-1", "urgent-0", "urgent-1")
    assert len(held(api)) == len(set(held(api))) == 8


def test_a_refused_bind_gives_the_devices_back(api):
    api.create(gpu_pod("unbindable", 4))
    wait_told(api, "unbindable", "no-binds")
    api.create(gpu_pod("p", 4), gpu_pod("q", 4))
    wait_placed(api, "p", "q")
    assert len(held(api)) == len(set(held(api))) == 8


def test_it_leaves_alone_what_kube_scheduler_has_allocated(api, sandbox):
    other = sandbox.start_kube_scheduler()
    api.create(*(gpu_pod(f"theirs-{i}", 3, scheduler="default-scheduler") for i in range(2)))
    wait_placed(api, "theirs-0", "theirs-1")
    other.kill()
    api.create(gpu_pod("large", 2), gpu_pod("p"), gpu_pod("q"))
    wait_placed(api, "theirs-0", "theirs-1", "p", "q")
    assert len(held(api)) == len(set(held(api))) == 8
