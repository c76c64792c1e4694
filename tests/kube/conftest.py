import pytest
import trustme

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


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A key for a server and one for a client. Each .crt is a chain, and so also names its own authority."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        authority = trustme.CA()
        issued = authority.issue_cert(f"{name}.invalid")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
        (folder / f"{name}.crt").write_bytes(issued.cert_chain_pems[0].bytes() + authority.cert_pem.bytes())
    return folder
