"""One sandbox serves every test. A module that needs another kind overrides `sandbox`."""

from contextlib import ExitStack

import pytest

from phalanx.testing.sandbox import Sandbox
from tests.deploy.helm import install, service_account_kubeconfig

_CLEARED_KINDS = (
    "Deployment",
    "ReplicaSet",
    "Job",
    "Pod",
    "PodGroup",
    "PodDisruptionBudget",
    "Node",
    "ConfigMap",
    "v1/Event",
)


@pytest.fixture(scope="session")
def sandbox():
    """Phalanx runs under the chart's ServiceAccount, so that a permission missing from the chart fails."""
    with Sandbox() as started:
        install(started, "phalanx", "kube-system", {"replicaCount": 0})
        started.scheduler_kubeconfig = service_account_kubeconfig(started, "phalanx", "kube-system")
        yield started


@pytest.fixture
def api(sandbox):
    """The sandbox's client. Nodes, and what is in the default namespace, are deleted after the test."""
    yield sandbox.client
    for kind in _CLEARED_KINDS:
        sandbox.client.delete_all(kind)
    sandbox.client.delete_all("Lease", namespace="kube-system")
    sandbox.check_running()


@pytest.fixture
def own(api):
    """`own(process)` returns the process, and kills it after the test."""
    with ExitStack() as cleanup:

        def adopt(process):
            cleanup.callback(lambda: print(f"--- {process.name}\n{process.log()[-4000:]}"))
            cleanup.callback(process.kill)
            return process

        yield adopt


@pytest.fixture
def start_phalanx(sandbox, own):
    """Like `Sandbox.start_phalanx`, for the length of one test."""

    def start(*args, wait=True, **options):
        process = own(sandbox.start_phalanx(*args, wait=False, **options))
        return process.wait_ready() if wait else process

    return start
