import json
import ssl
import sys
from base64 import b64encode

import pytest
import yaml
from aiohttp import web

from phalanx.framework import ApiError
from phalanx.kube.credentials import Credentials, CredentialsError
from phalanx.kube.proxies import proxy_for
from tests.kube.kubeconfigs import admin_token, write_kubeconfig
from tests.kube.running import connected, on_a_loop
from tests.kube.serving import serving

NODES = "/api/v1/nodes"


@pytest.fixture
def kubeconfig(sandbox, tmp_path):
    return lambda **changes: write_kubeconfig(tmp_path / "kubeconfig", sandbox, **changes)


def token_file(folder, token):
    (folder / "token").write_text(f"{token}\n")
    return {"tokenFile": "token"}


def exec_plugin(folder, token, expiry="2100-01-01T00:00:00Z"):
    version = "client.authentication.k8s.io/v1"
    status = {"token": token, "expirationTimestamp": expiry}
    (folder / "answer").write_text(
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    )
    return {"exec": {"apiVersion": version, "command": "cat", "args": [str(folder / "answer")]}}


def expired_exec_plugin(folder, token):
    return exec_plugin(folder, token, "2000-01-01T00:00:00Z")


@pytest.mark.parametrize("source", [token_file, exec_plugin])
@on_a_loop
async def test_a_token_that_is_refused_is_fetched_again(sandbox, kubeconfig, tmp_path, source):
    async with connected(kubeconfig(user=source(tmp_path, "revoked"))) as connection:
        source(tmp_path, admin_token(sandbox))
        with pytest.raises(ApiError) as refusal:
            await connection.request("GET", NODES)
        assert (refusal.value.status, refusal.value.transient) == (401, True)
        assert b"NodeList" in await connection.request("GET", NODES)


@pytest.mark.parametrize(
    ("source", "used"), [(token_file, "new"), (expired_exec_plugin, "new"), (exec_plugin, "old")]
)
def test_a_refresh_rereads_a_file_and_reruns_only_a_plugin_whose_token_expires(
    kubeconfig, tmp_path, source, used
):
    credentials = Credentials(str(kubeconfig(user=source(tmp_path, "old"))))
    source(tmp_path, "new")
    credentials.refresh()
    assert credentials.authorization == f"Bearer {used}"


@on_a_loop
async def test_a_blank_field_counts_as_absent(sandbox, kubeconfig, tmp_path):
    user = token_file(tmp_path, admin_token(sandbox)) | {"token": "", "client-key": "", "exec": None}
    cluster = {"certificate-authority-data": None, "proxy-url": "", "insecure-skip-tls-verify": None}
    async with connected(kubeconfig(user=user, cluster=cluster)) as connection:
        assert b"NodeList" in await connection.request("GET", NODES)


@on_a_loop
async def test_in_a_pod_the_service_account_is_used_and_its_token_reread(sandbox, tmp_path, monkeypatch):
    outside = Credentials(str(sandbox.kubeconfig)).config
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", outside.server.rpartition(":")[2])
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", outside.ca_file)
    token_file(tmp_path, "revoked")
    async with connected("") as connection:
        assert connection.credentials.config.server == outside.server
        token_file(tmp_path, admin_token(sandbox))
        with pytest.raises(ApiError, match="Unauthorized"):
            await connection.request("GET", NODES)
        assert b"NodeList" in await connection.request("GET", NODES)


def test_switching_the_context_does_not_move_a_running_scheduler(kubeconfig):
    path = kubeconfig(user={"token": "first"})
    credentials, document = Credentials(str(path)), yaml.safe_load(path.read_text())
    document["users"].append({"name": "other", "user": {"token": "second"}})
    document["contexts"].append({"name": "other", "context": {"cluster": "sandbox", "user": "other"}})
    path.write_text(yaml.safe_dump(document | {"current-context": "other"}))
    credentials.reload()
    assert credentials.authorization == "Bearer first"


def test_a_kubeconfig_rewritten_for_another_server_is_not_followed(kubeconfig):
    credentials = Credentials(str(kubeconfig()))
    before = credentials.config, credentials.authorization
    kubeconfig(cluster={"server": f"{credentials.config.server}/other"}, user={"token": "other"})
    with pytest.raises(CredentialsError, match="now names another server"):
        credentials.reload()
    assert (credentials.config, credentials.authorization) == before


FAILING_PLUGIN = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", "exit(1)"]}
FAULTS = {
    "needs a server": {"cluster": {"server": ""}},
    "needs a server such as https://": {"cluster": {"server": "127.0.0.1"}},
    "without quotes": {"cluster": {"insecure-skip-tls-verify": "false"}},
    "does not exist": {"cluster": {"certificate-authority": "missing.crt"}},
    "authority could not be loaded: it is not PEM": {"cluster": {"certificate-authority": "kubeconfig"}},
    "client certificate could not be loaded": {"user": {"client-certificate": "kubeconfig"}},
    "exec plugin of user admin gave no credentials": {"user": {"exec": FAILING_PLUGIN}},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_kubeconfig_that_cannot_work_is_refused_with_the_cause(kubeconfig, message):
    path = kubeconfig(**FAULTS[message])
    with pytest.raises(CredentialsError, match=f"{path}: .*{message}"):
        Credentials(str(path))


def test_a_context_whose_user_is_missing_is_refused(kubeconfig):
    path = kubeconfig()
    path.write_text(path.read_text().replace("user: admin", "user: amdin"))
    with pytest.raises(CredentialsError, match="amdin"):
        Credentials(str(path))


def test_a_syntax_error_does_not_quote_the_token(tmp_path):
    (path := tmp_path / "kubeconfig").write_text("users:\n- token: secret: [")
    with pytest.raises(CredentialsError) as refusal:
        Credentials(str(path))
    assert str(refusal.value) == f"{path}: not valid YAML at line 2, column 16"


@pytest.fixture
def environment(monkeypatch):
    """Nothing connects to this proxy: only the choice is looked at."""

    def with_exceptions(no_proxy):
        monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
        monkeypatch.setenv("no_proxy", no_proxy)

    return with_exceptions


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("api.cluster.invalid", "", True),
        ("api.cluster.invalid", "other.invalid, .cluster.invalid", False),
        ("api.cluster.invalid", "*", False),
        ("192.0.2.1", "other.invalid,192.0.2.0/24", False),
        ("192.0.2.1", "198.51.100.0/24", True),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("127.0.0.1", "", False),
        ("localhost", "", False),
    ],
)
def test_the_environments_proxy_is_chosen_unless_the_server_is_exempt(
    environment, host, no_proxy, is_proxied
):
    environment(no_proxy)
    assert proxy_for(f"https://{host}:6443") == ("http://proxy.invalid:3128" if is_proxied else None)


@pytest.mark.parametrize("own", [None, "http://own.invalid"])
def test_a_sandbox_is_given_a_proxy_only_by_its_kubeconfig(environment, kubeconfig, own):
    environment("")
    assert Credentials(str(kubeconfig(cluster=own and {"proxy-url": own}))).config.proxy == own


@on_a_loop
async def test_a_kubeconfigs_client_certificate_is_presented(kubeconfig, keys):
    async def name_the_caller(request):
        return web.Response(text=request.transport.get_extra_info("peercert")["subjectAltName"][0][1])

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "client.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    user = {
        "client-certificate": str(keys / "client.crt"),
        "client-key-data": b64encode((keys / "client.key").read_bytes()).decode(),
    }
    with serving(name_the_caller, tls) as port:
        cluster = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(keys / "server.crt"),
            "tls-server-name": "server.invalid",
        }
        async with connected(kubeconfig(user=user, cluster=cluster)) as connection:
            assert await connection.request("GET", "/") == b"client.invalid"
