"""Reading a real API server, and what the real kubectl prints."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from phalanx.kube.reader import Reader
from phalanx.manifests import InputError, read_objects
from phalanx.manifests.kinds import JOBS
from phalanx.model import NODES, POD_GROUPS, PODS
from phalanx.testing import make_gang, make_namespace, make_nodes, make_pod, make_priority_class, make_quota
from phalanx.testing.devices import (
    make_device_class,
    make_resource_claim_template,
    make_resource_slice,
    resource_claims,
)
from phalanx.testing.storage import make_bound_claim, make_storage_class, mounting
from tests.deploy.helm import service_account_kubeconfig
from tests.kube.kubeconfigs import write_kubeconfig
from tests.kube.serving import serving
from tests.manifests.support import phalanx, workload

SPEC = "containers: [{name: c, image: i, env: [{name: A, value: hunter2}], resources: {limits: {cpu: 1}}}]"
NAMES = ["node-0", "node-1", "node-2"]


@pytest.fixture(scope="module")
def api(sandbox):
    client = sandbox.client
    client.create(make_namespace("team"), make_priority_class(3), *make_nodes(3, cpu=4))
    client.create(make_pod("running", cpu=3, node="node-0"), make_pod("small", cpu=1, node="node-1"))
    client.create(make_pod("large", cpu=6), *make_gang("gang", 2, cpu=3))
    web_servers = workload("Deployment", SPEC)
    client.create(web_servers | {"metadata": {"name": "web", "namespace": "team"}})
    yield client
    client.delete_all("Node")


def kubectl(sandbox, *args):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "KUBECONFIG": str(sandbox.kubeconfig)}
    command = [sandbox.binary("kubectl"), *args, *([f"--cache-dir={sandbox.directory}"] * (args[0] == "get"))]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def as_read(objects):
    pods = {key: (each.uid, each.spec, each.node_name) for key, each in objects.decoded(PODS).items()}
    return objects.decoded(NODES), pods, objects.decoded(POD_GROUPS)


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_kubectls_output_equals_the_cluster_read_in_pages(api, sandbox, tmp_path, monkeypatch, form):
    monkeypatch.setattr("phalanx.kube.listing._PAGE_SIZE", 2)
    live = Reader(str(sandbox.kubeconfig)).read([NODES, PODS, POD_GROUPS])
    assert list(live.raw(NODES)) == NAMES
    (tmp_path / "dump").write_bytes(kubectl(sandbox, "get", "nodes,pods,podgroups", "-A", "-o", form))
    assert as_read(read_objects([tmp_path / "dump"])) == as_read(live)


def test_kubectl_runs_it_as_a_plugin(api, sandbox):
    printed = kubectl(sandbox, "phalanx", "snapshot")
    assert [
        each["metadata"]["name"] for each in json.loads(printed)["items"] if each["kind"] == "Node"
    ] == NAMES
    assert b"hunter2" not in printed
    assert b"managedFields" not in printed


LIKE_WEB = ["--like", "deploy/web", "-n", "team"]
# The gang can start, and leaves 1 cpu on each of node-0 and node-2.
QUESTIONS = {
    "fits": (LIKE_WEB, lambda answer: answer["nodes"] == ["node-0", "node-2"]),
    "capacity": (LIKE_WEB, lambda answer: answer["replicas"] == 2),
    "compress": ([], lambda answer: answer["kept"]["node-2"].endswith("gang can start on it now")),
    "scale-up": (["--like", "node-2"], lambda answer: answer["fitExistingNodes"] == 2),
    "simulate": ([], lambda answer: sorted(answer["placements"].values()) == ["node-1", "node-2"]),
    "explain": (["large"], lambda answer: "3 Insufficient cpu" in answer["message"]),
}


@pytest.mark.parametrize("command", QUESTIONS)
def test_a_snapshot_gives_the_answer_that_the_live_cluster_does(api, sandbox, tmp_path, command):
    args, is_right = QUESTIONS[command]
    assert phalanx("snapshot", "--kubeconfig", sandbox.kubeconfig, tmp_path / "saved").exit_code == 0
    live = phalanx(command, *args, "-o", "json", "--kubeconfig", sandbox.kubeconfig)
    saved = phalanx(command, *args, "-o", "json", "--from", tmp_path / "saved")
    assert (saved.exit_code, saved.stdout) == (live.exit_code, live.stdout)
    assert is_right(json.loads(live.stdout))


def test_a_snapshot_keeps_what_volumes_devices_and_quotas_need(api, sandbox, tmp_path):
    api.create(make_namespace("lab"), make_quota("lab", most={"cpu": "1250m"}))
    api.create(make_storage_class(), *make_bound_claim("data", node="node-2"))
    api.create(make_device_class(), make_resource_slice("node-1", 2), make_resource_claim_template("gpu"))
    pods = [
        make_pod("quota", cpu="250m", namespace="lab"),
        make_pod("volume", cpu="250m", volumes=mounting("data")),
        make_pod("device", resourceClaims=resource_claims(templates=["gpu"])),
    ]
    assert phalanx("snapshot", "--kubeconfig", sandbox.kubeconfig, tmp_path / "saved").exit_code == 0
    live, saved = (
        phalanx("capacity", "--pod", "-", "-o", "json", *source, stdin=json.dumps(pods)).stdout
        for source in (("--kubeconfig", sandbox.kubeconfig), ("--from", tmp_path / "saved"))
    )
    assert saved == live
    assert [each["replicas"] for each in json.loads(live)["counts"]] == [5, 4, 2]


def test_the_context_gives_the_cluster_and_the_namespace(api, sandbox, tmp_path):
    document = yaml.safe_load(sandbox.kubeconfig.read_text())
    usual = document["contexts"][0]["context"]
    document["contexts"].append({"name": "team", "context": usual | {"namespace": "team"}})
    path = tmp_path / "kubeconfig"
    path.write_text(yaml.safe_dump(document))
    assert (Reader(str(path)).namespace, Reader(str(path), "team").namespace) == ("default", "team")
    refused = phalanx("snapshot", "--kubeconfig", path, "--context", "other")
    assert refused.exit_code == 2
    assert f"{path}: there is no context other" in refused.stderr


def test_every_missing_permission_is_named(api, sandbox):
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    kubeconfig = service_account_kubeconfig(sandbox, "nobody", "default")
    refused = phalanx("snapshot", "--kubeconfig", kubeconfig)
    _, _, missing = refused.stderr.partition("you need permission to list, in all namespaces: ")
    assert (refused.exit_code, refused.stdout) == (2, "")
    needed = {
        "pods",
        "nodes",
        "daemonsets.apps",
        "elasticquotas.scheduling.x-k8s.io",
        "csinodes.storage.k8s.io",
    }
    assert needed <= set(missing.strip().split(", "))
    assert "volcano" not in missing  # It is not served.
    limited = Reader(str(kubeconfig)).read([], if_allowed=[JOBS])
    assert limited.notes == ["taken as empty, since you may not list them: jobs.batch"]


def test_a_wrong_token_is_named(sandbox, tmp_path):
    path = write_kubeconfig(tmp_path / "kubeconfig", sandbox, user={"token": "wrong"})
    with pytest.raises(InputError, match="does not accept your credentials"):
        Reader(str(path)).read([NODES])


def reader_of(port, sandbox, folder):
    cluster = {"server": f"http://127.0.0.1:{port}"}
    return Reader(str(write_kubeconfig(folder / "kubeconfig", sandbox, cluster=cluster, user={})))


def test_a_server_that_is_not_there_is_named(sandbox, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        with pytest.raises(InputError, match=f"^http://127.0.0.1:{port}: no answer from the API server"):
            reader_of(port, sandbox, tmp_path).read([NODES])


def test_a_listing_that_expires_starts_again(sandbox, tmp_path):
    def page(name, token):
        return web.json_response({"metadata": {"continue": token}, "items": [{"metadata": {"name": name}}]})

    answers, methods = [page("gone", "next"), web.Response(status=410), page("kept", "")], []

    async def answer(request):
        methods.append(request.method)
        return answers.pop(0)

    with serving(answer) as port:
        assert list(reader_of(port, sandbox, tmp_path).read([NODES]).raw(NODES)) == ["kept"]
    assert methods == ["GET"] * 3
