"""What one running scheduler does with the pods that come its way."""

from collections import Counter

import pytest

from phalanx.testing import make_node, make_nodes, make_pod, make_pods
from tests.e2e.observing import (
    condition,
    events,
    placements,
    wait_for_events,
    wait_for_node,
    wait_for_placements,
    wait_for_refusal,
)

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


@pytest.fixture(scope="module", autouse=True)
def phalanx(sandbox):
    with sandbox.start_phalanx("--scheduler-name", "phalanx", "--scheduler-name", "second") as process:
        yield process
        assert '"level": "error"' not in process.log()


def add_nodes(api, *nodes):
    """Returns once the scheduler has seen them: watches are independent."""
    selector = {HOST: nodes[-1]["metadata"]["name"]}
    api.create(*nodes, make_pod("probe", nodeSelector=selector, tolerations=[{"operator": "Exists"}]))
    wait_for_node(api, "probe")
    api.delete("Pod", "probe", grace_seconds=0)


def test_pods_of_each_served_name_are_bound_and_others_are_left_alone(api):
    add_nodes(api, make_node("node"))
    others = api.create(
        make_pod("default", scheduler="default-scheduler"), make_pod("typo", scheduler="phalan")
    )
    api.create(make_pod("phalanx"), make_pod("second", scheduler="second"))

    for name in ("phalanx", "second"):
        (event,) = wait_for_events(api, name, "Scheduled")
        assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", name)
        assert event["note"] == f"Successfully assigned default/{name} to node"
        assert condition(api, name)["status"] == "True"
    assert placements(api) == {"phalanx": "node", "second": "node"}
    assert [api.get("Pod", name) for name in ("default", "typo")] == others


def test_a_pod_that_fits_nowhere_is_told_why_in_kube_schedulers_words(api, sandbox, own):
    add_nodes(
        api,
        make_node("tainted", taints=[{"key": "key", "effect": "NoSchedule"}]),
        make_node("cordoned", unschedulable=True),
        make_node("small", cpu=1),
        make_node("full", cpu=4),
    )
    api.create(make_pod("running", cpu=4, node="full"))
    api.create(make_pod("ours", cpu=2), make_pod("theirs", cpu=2, scheduler="default-scheduler"))
    own(sandbox.start_kube_scheduler())

    ours, theirs = (wait_for_refusal(api, name) for name in ("ours", "theirs"))
    # kube-scheduler says this of a pod without claims too.
    assert ours["message"] == theirs["message"].replace(" no new claims to deallocate,", "")
    assert ours["message"].startswith("0/4 nodes are available: 1 node(s) had untolerated taint(s), ")
    assert (ours["reason"], ours.keys()) == (theirs["reason"], theirs.keys())
    event, upstream = (wait_for_events(api, name, "FailedScheduling")[0] for name in ("ours", "theirs"))
    assert (event["type"], event["action"], event["note"]) == (
        upstream["type"],
        upstream["action"],
        ours["message"],
    )


def test_a_refusal_is_written_only_when_it_changes(api):
    add_nodes(api, make_node("node", cpu=1))
    api.create(make_pod("pod", nodeSelector={"disk": "ssd"}))
    first = wait_for_refusal(api, "pod", "0/1 nodes")
    wait_for_events(api, "pod", "FailedScheduling")
    version = api.get("Pod", "pod")["metadata"]["resourceVersion"]

    # Each of these wakes the pod, to the same answer.
    for disk in ("floppy", "tape", "hdd"):
        api.patch("Node", "node", {"metadata": {"labels": {"disk": disk}}})
    api.create(make_pod("later", nodeSelector={"disk": "hdd"}))
    wait_for_events(api, "later", "Scheduled")
    assert api.get("Pod", "pod")["metadata"]["resourceVersion"] == version

    api.create(make_node("another", cpu=1))
    second = wait_for_refusal(api, "pod", "0/2 nodes")
    assert second["lastTransitionTime"] == first["lastTransitionTime"]
    notes = [event["note"] for event in wait_for_events(api, "pod", "FailedScheduling", 2)]
    assert notes == [first["message"], second["message"]]


def change_node(patch, **options):
    return lambda api: api.patch("Node", "node", patch, **options)


def tolerate_everything(api):
    tolerations = [*api.get("Pod", "pod")["spec"]["tolerations"], {"operator": "Exists"}]
    api.patch("Pod", "pod", {"spec": {"tolerations": tolerations}})


def beside(app, kind, key=HOST):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


TAINTED = {"taints": [{"key": "key", "effect": "NoSchedule"}]}
WAKE_UPS = {
    "a node is added": ({}, {"gpus": 1}, lambda api: api.create(make_node("new", gpus=1))),
    "a node grows": ({}, {"cpu": 9}, change_node({"status": {"allocatable": {"cpu": "16"}}}, status=True)),
    "a node is uncordoned": ({"unschedulable": True}, {}, change_node({"spec": {"unschedulable": None}})),
    "a taint is removed": (TAINTED, {}, change_node({"spec": {"taints": None}})),
    "a node is labelled": (
        {},
        {"nodeSelector": {"a": "b"}},
        change_node({"metadata": {"labels": {"a": "b"}}}),
    ),
    "a pod is deleted": ({}, {"cpu": 8}, lambda api: api.delete("Pod", "running")),
    "a pod finishes": (
        {},
        {"cpu": 8},
        lambda api: api.patch("Pod", "running", {"status": {"phase": "Succeeded"}}, status=True),
    ),
    "the pod gains a toleration": (
        TAINTED,
        {},
        tolerate_everything,
    ),
    "a pod that it must join is bound": (
        {},
        {"affinity": beside("cache", "podAffinity")},
        lambda api: api.create(make_pod("cache", labels={"app": "cache"})),
    ),
    "a pod that it must avoid is relabelled": (
        {},
        {"affinity": beside("running", "podAntiAffinity")},
        lambda api: api.patch("Pod", "running", {"metadata": {"labels": {"app": "other"}}}),
    ),
}


@pytest.mark.parametrize(("node", "pod", "change"), WAKE_UPS.values(), ids=WAKE_UPS)
def test_a_waiting_pod_is_bound_when(api, node, pod, change):
    add_nodes(api, make_node("node", cpu=8, **node))
    api.create(make_pod("running", cpu=1, node="node", labels={"app": "running"}), make_pod("pod", **pod))
    assert wait_for_refusal(api, "pod")["reason"] == "Unschedulable"
    change(api)
    wait_for_node(api, "pod")


def test_a_gated_pod_is_untouched_until_its_last_gate_goes(api):
    add_nodes(api, make_node("node"))
    api.create(make_pod("gated", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    still_gated = api.patch("Pod", "gated", {"spec": {"schedulingGates": [{"name": "b"}]}})
    api.create(make_pod("later"))
    wait_for_events(api, "later", "Scheduled")
    assert (api.get("Pod", "gated"), events(api, "gated", "FailedScheduling")) == (still_gated, [])
    api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert wait_for_node(api, "gated") == "node"


def test_anti_affinity_leaves_one_pod_on_each_node_and_the_last_waiting(api):
    add_nodes(api, *make_nodes(3))
    api.create(*make_pods(4, labels={"app": "web"}, affinity=beside("web", "podAntiAffinity")))
    wait_for_refusal(api, "pod-3", "3 node(s) didn't match pod anti-affinity rules")
    assert sorted(wait_for_placements(api, 3).values()) == ["node-0", "node-1", "node-2"]


def test_a_hard_spread_evens_out_zones_of_unequal_size(api):
    add_nodes(api, *make_nodes(4, "a", labels={ZONE: "a"}), make_node("b-0", labels={ZONE: "b"}))
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    api.create(*make_pods(10, cpu=4, labels={"app": "web"}, topologySpreadConstraints=[spread]))
    assert Counter(node[0] for node in wait_for_placements(api, 10).values()) == {"a": 5, "b": 5}


def test_a_pod_whose_volume_claim_is_missing_stays_pending_and_is_told_so(api):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "needed"}}
    api.create(make_node("node"), make_pod("pod", volumes=[volume]))
    assert wait_for_refusal(api, "pod", '"needed" not found')["reason"] == "Unschedulable"
    assert not placements(api)


def test_absurd_objects_that_the_api_server_accepts_do_not_stop_good_pods(api):
    add_nodes(api, make_node("vast", cpu="1e30", labels={"size": "x"}, **TAINTED), make_node("node"))
    not_a_number = {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["x"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [not_a_number]}}
    api.create(
        make_pod("vast", memory="1e40"),
        make_pod("vast-and-bound", memory="9Ei", cpu="1e25", node="vast"),
        make_pod("on-no-node", cpu=1, node="missing"),
        make_pod("not-a-number", affinity={"nodeAffinity": required}),
        make_pod("no-group", group="missing"),
        make_pod("good", cpu=1),
    )
    assert wait_for_node(api, "good") == "node"
    wait_for_refusal(api, "vast", "Insufficient memory")
    wait_for_refusal(api, "not-a-number", "didn't match Pod's node affinity")
    assert wait_for_refusal(api, "no-group")["reason"] == "PodGroupNotFound"
