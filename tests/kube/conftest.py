import pytest

from phalanx.testing.sandbox import Sandbox
from tests.kube.faulty_proxy import faulty_proxy


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(kubelet=False, crds=False) as started:
        yield started


@pytest.fixture
def api(sandbox):
    yield sandbox.client
    for kind in ("Pod", "Node", "ConfigMap", "Lease", "v1/Event"):
        sandbox.client.delete_all(kind)


@pytest.fixture
def proxy(sandbox, tmp_path):
    with faulty_proxy(sandbox, tmp_path) as started:
        yield started
