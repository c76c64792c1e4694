import pytest
import yaml

from phalanx.config import config_from
from phalanx.testing import make_gang, make_namespace, make_node, make_pods
from phalanx.testing.sandbox import Sandbox, wait_until
from tests.deploy.helm import CHART, HelmError, helm, install, rendered, service_account_kubeconfig

EVERYTHING_ON = {
    "metrics": {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")},
    "networkPolicy": {"enabled": True, "from": [{"podSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
}


@pytest.fixture(scope="module")
def bare_sandbox():
    with Sandbox(kubelet=False, crds=False) as started:
        yield started


@pytest.fixture
def sandbox(bare_sandbox):
    yield bare_sandbox
    for release in yaml.safe_load(helm(bare_sandbox, "list", "--all-namespaces", "--output", "yaml")):
        helm(bare_sandbox, "uninstall", release["name"], "--namespace", release["namespace"])
    client = bare_sandbox.client
    client.delete_all("Pod")
    client.delete_all("Node")
    client.delete_all("CustomResourceDefinition")
    wait_until(lambda: not client.list("CustomResourceDefinition"), "the CRDs to go")


def config_map_of(pod_spec):
    return next(volume["configMap"]["name"] for volume in pod_spec["volumes"] if volume["name"] == "config")


def configuration(objects):
    name = config_map_of(objects["Deployment", "phalanx"]["spec"]["template"]["spec"])
    return yaml.safe_load(objects["ConfigMap", name]["data"]["config.yaml"])


def run_release(sandbox, name, namespace):
    """Plays the kubelet: runs the Deployment's configuration under its ServiceAccount."""
    account = sandbox.client.get("Deployment", name, namespace=namespace)["spec"]["template"]["spec"]
    config_map = sandbox.client.get("ConfigMap", config_map_of(account), namespace=namespace)
    config = yaml.safe_load(config_map["data"]["config.yaml"])
    kubeconfig = service_account_kubeconfig(sandbox, account["serviceAccountName"], namespace)
    return sandbox.start_phalanx("--kubeconfig", str(kubeconfig), config=config, leader_elect=True)


@pytest.mark.parametrize("values", [{}, EVERYTHING_ON], ids=["defaults", "everything on"])
def test_the_chart_passes_a_strict_lint(bare_sandbox, values):
    assert "0 chart(s) failed" in helm(bare_sandbox, "lint", "--strict", CHART, values=values)


def test_monitoring_objects_and_the_network_policy_come_only_when_asked_for(bare_sandbox):
    assert rendered(bare_sandbox, EVERYTHING_ON).keys() - rendered(bare_sandbox).keys() == {
        ("ServiceMonitor", "phalanx"),
        ("PrometheusRule", "phalanx"),
        ("ConfigMap", "phalanx-dashboard"),
        ("NetworkPolicy", "phalanx"),
    }


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"schedulerNames": []}, "schedulerNames"),
        ({"schedulerNames": ["Not A Name"]}, "schedulerNames"),
        ({"nodePool": {"gpu": True}}, "nodePool"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        (
            {"nodePool": {"a": "b"}, "config": {"profiles": [{"pluginConfig": [{"name": "NodeAffinity"}]}]}},
            "nodePool",
        ),
    ],
)
def test_bad_values_are_refused_by_name(bare_sandbox, values, named):
    with pytest.raises(HelmError, match=named):
        rendered(bare_sandbox, values)


def test_a_configuration_taken_from_kube_scheduler_is_made_safe_for_two_replicas(bare_sandbox):
    given = {
        "leaderElection": {"leaderElect": False, "resourceName": "kube-scheduler", "leaseDuration": "30s"},
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf", "qps": 1_000_000},
        "profiles": [{"schedulerName": "batch"}],
    }
    config = config_from(configuration(rendered(bare_sandbox, {"config": given})))
    election = config.leader_election
    assert (election.leader_elect, election.resource_name, election.lease_duration) == (True, "phalanx", 30)
    assert (config.client_connection.kubeconfig, config.client_connection.qps) == ("", 1_000_000)
    assert [profile.scheduler_name for profile in config.profiles] == ["batch"]


def test_the_role_has_the_permission_that_newer_servers_ask_for_to_allocate_devices(bare_sandbox):
    (role,) = (each for (kind, _), each in rendered(bare_sandbox, {}).items() if kind == "ClusterRole")
    assert [rule["verbs"] for rule in role["rules"] if "resourceclaims/binding" in rule["resources"]] == [
        ["patch"]
    ]


def test_the_pods_are_admitted_at_the_restricted_security_level(sandbox):
    client = sandbox.client
    client.create(make_namespace("strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    install(sandbox, "phalanx", "strict", {"networkPolicy": EVERYTHING_ON["networkPolicy"]})
    deployment = client.get("Deployment", "phalanx", namespace="strict")["spec"]
    spec = deployment["template"]["spec"]

    def admits(spec):
        pod = {"metadata": {"name": "probe"}, "spec": spec}
        return client.accepts("POST", client.path("Pod", "strict") + "?dryRun=All", pod)

    wait_until(lambda: admits(spec), "the pod to be admitted")
    assert not admits(spec | {"securityContext": {}})
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert deployment["replicas"] == 2


def test_an_upgrade_rolls_the_pods_only_if_the_configuration_changed(sandbox):
    def generation_after(values):
        install(sandbox, "phalanx", "rollout", values)
        return sandbox.client.get("Deployment", "phalanx", namespace="rollout")["metadata"]["generation"]

    assert [generation_after(each) for each in ({}, {}, {"config": {"podMaxBackoffSeconds": 20}})] == [
        1,
        1,
        2,
    ]


@pytest.mark.parametrize("plural", ["podgroups", "elasticquotas"])
def test_a_crd_that_is_already_there_is_left_as_it_is_and_the_other_is_installed(sandbox, plural):
    theirs = yaml.safe_load((CHART / f"files/crds/{plural}.yaml").read_text())
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    theirs["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    (before,) = sandbox.client.create(theirs)
    install(sandbox, "phalanx", "beside")
    after = sandbox.client.get("CustomResourceDefinition", theirs["metadata"]["name"])
    assert (after["spec"], len(sandbox.client.list("CustomResourceDefinition"))) == (before["spec"], 2)


def test_a_second_release_cannot_serve_a_name_that_one_serves_already(sandbox):
    install(sandbox, "first", "names", {"schedulerNames": ["training", "phalanx"]})
    with pytest.raises(HelmError, match='release first in namespace names already serves "phalanx"'):
        install(sandbox, "second", "names")
    install(sandbox, "second", "names", {"schedulerNames": ["serving"]})
    with pytest.raises(HelmError, match='already serves "training"'):
        install(sandbox, "second", "names", {"schedulerNames": ["serving", "training"]})


def test_a_release_from_before_names_were_listed_can_be_upgraded_despite_a_clash(sandbox):
    install(sandbox, "old", "names")
    unlisted = {"metadata": {"annotations": {"phalanx.scheduling/scheduler-names": None}}}
    sandbox.client.patch("ClusterRole", "old-phalanx.names", unlisted)
    install(sandbox, "new", "names")
    assert "REVISION: 2" in install(sandbox, "old", "names")
    assert "REVISION: 2" in install(sandbox, "new", "names")


def test_two_releases_keep_to_their_pools_and_uninstalling_deletes_nothing_of_the_users(sandbox):
    client = sandbox.client
    for pool in "ab":
        install(sandbox, pool, "pools", {"schedulerNames": [f"pool-{pool}"], "nodePool": {"pool": pool}})
        client.create(make_node(f"node-{pool}", labels={"pool": pool}))
    client.create(
        *make_gang("a", 3, scheduler="pool-a", cpu=1), *make_pods(3, "b", scheduler="pool-b", cpu=1)
    )

    def nodes():
        return [pod["spec"].get("nodeName") for pod in client.list("Pod")]

    with run_release(sandbox, "a-phalanx", "pools") as a, run_release(sandbox, "b-phalanx", "pools") as b:
        wait_until(lambda: all(nodes()), "every pod to be bound")
        assert "forbidden" not in a.log() + b.log()
    assert nodes() == ["node-a"] * 3 + ["node-b"] * 3

    for pool in "ab":
        helm(sandbox, "uninstall", pool, "--namespace", "pools")
    assert not client.list("Deployment")
    assert client.exists("PodGroup", "a")
    assert len(nodes()) == 6
