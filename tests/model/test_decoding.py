import pytest

from phalanx.model import NODES
from phalanx.model.quantity import MAX_ALLOCATABLE
from phalanx.testing import Harness, decode, make_node, make_pod, node_affinity, node_term, taint

DEFECTS = {
    "a bad quantity": {"cpu": "lots"},
    "a negative quantity": {"memory": "-1"},
    "an unknown operator": {"affinity": node_affinity(node_term("a", "Near", "b"))},
    "a field of the wrong type": {"nodeSelector": ["a"]},
    "a missing field": {"topologySpreadConstraints": [{"maxSkew": 1}]},
    "a number beyond 64 bits": {"activeDeadlineSeconds": 10**30},
}


def test_replicas_share_a_spec_despite_their_own_labels_token_volumes_and_nodes():
    first, second = (
        decode(make_pod(n, cpu=1, node=n, labels={"index": n}, volumes=[{"name": n, "projected": {}}]))
        for n in "ab"
    )
    assert first.spec is second.spec
    assert (first.node_name, second.node_name) == ("a", "b")


@pytest.mark.parametrize(
    "difference",
    [
        *[{"cpu": 1}, {"priority": 1}, {"image": "x"}, {"scheduler": "x"}, {"nodeSelector": {"a": "b"}}],
        *[{"tolerations": [taint("a")]}, {"volumes": [{"name": "v", "ephemeral": {}}]}],
    ],
    ids=str,
)
def test_pods_that_differ_in_what_scheduling_reads_do_not(difference):
    assert decode(make_pod("a")).spec is not decode(make_pod("a", **difference)).spec


def test_only_a_pod_that_came_unbound_keeps_its_manifest():
    assert decode(make_pod("a", hostname="h")).manifest()["spec"]["hostname"] == "h"
    with pytest.raises(LookupError, match="not kept"):
        decode(make_pod("a", node="n")).manifest()


@pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)
def test_a_malformed_pod_waits_with_a_message_and_stops_no_other(defect):
    harness = Harness([make_node("n"), make_pod("bad", **defect), make_pod("good")])
    assert harness.run() == {"good": "n"}
    assert harness.why("bad").reason == "InvalidPod"
    assert "could not be read" in harness.why("bad").message


def test_a_malformed_pod_closes_its_node_until_it_finishes():
    harness = Harness([make_node("n"), make_pod("bad", cpu="lots", node="n"), make_pod("p", priority=9)])
    assert "p" not in harness.run()
    harness.patch("Pod", "bad", {"status": {"phase": "Failed"}})
    assert harness.run()["p"] == "n"


def test_a_status_write_to_a_malformed_pod_is_seen_and_changes_nothing_else():
    manifest = make_pod("bad", cpu="lots")
    condition = {"type": "PodScheduled", "status": "False", "reason": "InvalidPod"}
    before, after = decode(manifest), decode(manifest | {"status": {"conditions": [condition]}})
    assert after.condition("PodScheduled").reason == "InvalidPod"
    assert after.spec is before.spec


def test_a_heartbeat_leaves_a_node_equal():
    later = make_node("n")
    later["metadata"]["resourceVersion"] = "9"
    later["status"]["conditions"][0]["lastHeartbeatTime"] = "2030-01-01T00:00:00Z"
    assert decode(later, NODES) == decode(make_node("n"), NODES)


def test_a_node_may_have_no_status_unnamed_images_or_absurd_room():
    assert decode({"metadata": {"name": "n"}}, NODES).allocatable == {}
    assert decode(make_node("n") | {"status": {"images": [{"names": None}]}}, NODES).images == {}
    assert decode(make_node("n", memory="1e30"), NODES).allocatable["memory"] == MAX_ALLOCATABLE


@pytest.mark.parametrize("defect", [{"cpu": "lots"}, {"taints": [{"key": "a"}]}])
def test_a_malformed_node_is_refused_with_the_error_that_informers_catch(defect):
    with pytest.raises(ValueError, match=r"not a quantity|missing required field"):
        decode(make_node("n", **defect), NODES)


def test_pods_of_one_workload_share_the_values_that_they_repeat():
    def member(name):
        manifest = make_pod(name, group="g", labels={"app": "trainer"}, annotations={"team": "vision"})
        manifest["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "j", "controller": True}]
        pod = decode(manifest)
        return [pod.controller, pod.group, *pod.labels, *pod.labels.values(), *pod.annotations.values()]

    assert [a is b for a, b in zip(member("a"), member("b"), strict=True)] == [True] * 7
