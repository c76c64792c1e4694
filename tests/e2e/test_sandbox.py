import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from typer.testing import CliRunner

from phalanx.cli.main import app
from phalanx.testing.builders import (
    make_container,
    make_namespace,
    make_node,
    make_pod,
    make_pod_group,
    make_pods,
)
from phalanx.testing.sandbox import (
    RUN_SECONDS,
    ApiError,
    Client,
    Sandbox,
    SandboxError,
    ensure_binaries,
    wait_until,
)

GANG_JOB = Path(__file__).parents[2] / "examples" / "gang-job.yaml"


@pytest.fixture(scope="module")
def cluster():
    with Sandbox() as sandbox:
        sandbox.client.create(make_node("node", gpus=8))
        yield sandbox


@pytest.fixture
def api(cluster):
    return cluster.client


def wait_for_phase(api, name, phase):
    def pod_in_phase():
        pod = api.get("Pod", name)
        return pod["status"]["phase"] == phase and pod

    return wait_until(pod_in_phase, f"{name} to be {phase}")


def test_only_bound_pods_start_running(api):
    api.create(make_pod("unbound"), make_pod("bound", node="node"))
    assert "startTime" in wait_for_phase(api, "bound", "Running")["status"]
    assert api.get("Pod", "unbound")["status"]["phase"] == "Pending"


def test_a_pod_succeeds_after_its_run_time_and_a_bad_run_time_is_ignored(api):
    run_times = {"garbled": "soon", "long": "600", "short": "0.3"}
    api.create(*(make_pod(name, node="node", annotations={RUN_SECONDS: t}) for name, t in run_times.items()))
    wait_for_phase(api, "short", "Succeeded")
    assert [api.get("Pod", name)["status"]["phase"] for name in ("garbled", "long")] == ["Running", "Running"]


def test_a_phase_given_at_creation_stays(api):
    api.create(make_pod("failed", node="node", phase="Failed"), make_pod("later", node="node"))
    wait_for_phase(api, "later", "Running")
    assert api.get("Pod", "failed")["status"]["phase"] == "Failed"


def test_a_graceful_deletion_finishes_once_finalizers_allow(api):
    pod = make_pod("doomed", node="node", terminationGracePeriodSeconds=600)
    pod["metadata"]["finalizers"] = ["example.com/hold"]
    api.create(pod)
    api.delete("Pod", "doomed")
    wait_until(lambda: api.get("Pod", "doomed")["metadata"]["deletionGracePeriodSeconds"] == 0)
    api.patch("Pod", "doomed", {"metadata": {"finalizers": None}})
    assert not api.exists("Pod", "doomed")


def test_the_kubelet_keeps_up_with_a_burst(api):
    api.create(make_namespace("burst"), *make_pods(500, namespace="burst", node="elsewhere"))
    wait_until(lambda: not api.list("Pod", namespace="burst", fields="status.phase=Pending"), interval=0.3)
    assert len(api.list("Pod", namespace="burst", fields="status.phase=Running")) == 500


def test_the_server_accepts_what_the_builders_make(api):
    sidecar = make_container("proxy", requests={"cpu": "100m"}, sidecar=True, ports=[8080])
    pod, group = api.create(
        make_pod("elaborate", cpu=1, memory="1Gi", gpus=2, priority=-7, init_containers=[sidecar]),
        make_pod_group("valid", 2, min_resources={"cpu": "1.5", "memory": "1e9"}, status={"running": 1}),
    )
    assert (pod["spec"]["priority"], group["status"]) == (-7, {"running": 1})


def test_a_group_needs_no_fields(api):
    (group,) = api.create(make_pod_group("empty", None))
    assert group["spec"] == {}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("minMember", 0),
        ("scheduleTimeoutSeconds", -1),
        ("minResources", {"cpu": "lots"}),
        ("minResources", {"cpu": "-1"}),
        ("minResources", {"cpu": -1}),
    ],
)
def test_an_invalid_group_is_refused(api, field, value):
    with pytest.raises(ApiError, match=rf"422: .*spec\.{field}"):
        api.create(make_pod_group("invalid", 1) | {"spec": {field: value}})


def test_the_real_controller_manager_and_scheduler_run_a_job(cluster, api):
    template = make_pod(
        "unused", scheduler="default-scheduler", annotations={RUN_SECONDS: "0"}, restartPolicy="Never"
    )
    spec = {"template": {"metadata": template["metadata"], "spec": template["spec"]}}
    api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec})
    with cluster.start_controller_manager(["job"]), cluster.start_kube_scheduler():
        assert wait_until(lambda: api.get("Job", "job")["status"].get("succeeded"), "the Job") == 1


def test_the_kubeconfig_is_private(cluster):
    assert stat.S_IMODE(cluster.kubeconfig.stat().st_mode) == 0o600


def test_a_program_that_dies_is_reported_with_its_log(cluster):
    process = cluster.start_controller_manager(["no-such-controller"])
    with pytest.raises(SandboxError, match=r"(?s)exited with code 1.*no-such-controller"):
        process.wait_for(lambda: False, "nothing")


def test_kubebuilder_assets_replace_the_download(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch()
    with pytest.raises(SandboxError, match="has no kube-apiserver"):
        ensure_binaries()
    (tmp_path / "kube-apiserver").touch()
    assert ensure_binaries() == tmp_path


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=re.escape("pip install '.[sandbox]'")):
        ensure_binaries()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("ending", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_command_makes_a_jobs_pods_and_leaves_nothing_behind(ending, exit_code):
    command = [sys.executable, "-m", "phalanx", "sandbox", "--nodes", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as owner:
        try:
            line = next(line for line in owner.stdout if line.startswith("kubeconfig: "))
            kubeconfig = Path(line.removeprefix("kubeconfig: ").strip())
            client = Client(kubeconfig)
            assert len(client.list("Node")) == 3
            client.create(*yaml.safe_load_all(GANG_JOB.read_text()))
            wait_until(lambda: len(client.list("Pod")) == 4, "the Job's pods")
            children = psutil.Process(owner.pid).children()
            assert {"etcd", "kube-apiserver"} <= {child.name() for child in children}
        finally:
            owner.send_signal(ending)
        assert owner.wait(30) == exit_code
    wait_until(lambda: all(map(has_ended, children)), "the children to end")
    wait_until(lambda: not kubeconfig.parent.exists(), "the folder to go")


def test_the_command_names_the_flag_whose_amount_is_no_quantity():
    result = CliRunner().invoke(app, ["sandbox", "--memory", "16GB"])
    assert result.exit_code == 2
    assert "'--memory': '16GB' is not a quantity" in result.output
