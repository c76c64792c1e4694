import asyncio
import threading

import pytest

from phalanx.testing import make_gang, make_node, make_nodes, make_pod
from phalanx.testing.sandbox import wait_until
from tests.e2e.observing import placements, wait_for_node, wait_for_placements, wait_for_refusal
from tests.kube.extender_server import extender_server

DONGLE = "example.com/dongle"


@pytest.fixture
def server():
    with extender_server() as started:
        yield started


def offered(question):
    return question["NodeNames"] or [node["metadata"]["name"] for node in question["Nodes"]["items"]]


def binding_through(api):
    def bind(question):
        binding = {"metadata": {"name": question["PodName"]}, "target": {"name": question["Node"]}}
        api.connection.request("POST", api.path("Pod", "default", question["PodName"], "binding"), binding)
        return {}

    return bind


def test_an_extender_filters_scores_and_binds_the_pods_that_ask_for_its_resource(api, server, start_phalanx):
    may_answer = threading.Event()

    async def all_but_node_0(question):
        await asyncio.to_thread(may_answer.wait, 60)
        passed = [name for name in offered(question) if name != "node-0"]
        return {"NodeNames": passed, "FailedNodes": {"node-0": "node(s) had no dongle"}}

    server.answers = {
        "filter": all_but_node_0,
        "prioritize": [{"Host": "node-0", "Score": 10}, {"Host": "node-2", "Score": 5}],
        "bind": binding_through(api),
    }
    extender = {f"{verb}Verb": verb for verb in server.answers} | {
        "urlPrefix": server.url,
        "weight": 10,
        "nodeCacheCapable": True,
        "httpTimeout": "1m",
        "managedResources": [{"name": DONGLE, "ignoredByScheduler": True}],
    }
    # No node reports the resource.
    needy = {"requests": {DONGLE: 1}}
    api.create(*make_nodes(4), make_pod("lone", **needy), *make_gang("gang", 2, **needy))
    api.create(make_pod("pinned", nodeSelector={"kubernetes.io/hostname": "node-0"}, **needy))
    start_phalanx(config={"extenders": [extender]})

    wait_until(lambda: server.heard["filter"])
    api.create(make_pod("plain"))
    wait_for_node(api, "plain")
    assert list(placements(api)) == ["plain"]
    may_answer.set()
    placed = wait_for_placements(api, 4)
    assert [placed[name] for name in ("lone", "gang-0", "gang-1")] == ["node-2"] * 3
    assert sorted(each["PodName"] for each in server.heard["bind"]) == ["gang-0", "gang-1", "lone"]
    assert wait_for_refusal(api, "pinned", "1 node(s) had no dongle")["reason"] == "Unschedulable"


def shape(value):
    """Field names and types, down to the Kubernetes objects."""
    if isinstance(value, dict) and "spec" in value:
        return sorted(value.keys() - {"apiVersion", "kind"})
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else type(value)


def test_every_request_has_the_shape_of_kube_schedulers(api, sandbox, server, own, start_phalanx):
    def pass_all(question):
        return {"Nodes": question["Nodes"], "NodeNames": question["NodeNames"]}

    def only_node_1(question):
        if question.get("NodeNameToMetaVictims"):
            return {"NodeNameToMetaVictims": {"node-1": question["NodeNameToMetaVictims"]["node-1"]}}
        victims = question["NodeNameToVictims"]
        uids = {name: [{"UID": pod["metadata"]["uid"]} for pod in victims[name]["Pods"]] for name in victims}
        return {"NodeNameToMetaVictims": {name: {"Pods": each} for name, each in uids.items()}}

    def config(who):
        """Two extenders: the first is sent whole objects, the second only their names."""
        extenders = []
        for form, more in {"whole": {}, "names": {"bind": binding_through(api)}}.items():
            answers = {"filter": pass_all, "prioritize": [], "preempt": only_node_1, **more}
            server.answers |= {f"{who}/{form}/{verb}": answer for verb, answer in answers.items()}
            settings = {"urlPrefix": f"{server.url}/{who}/{form}", "nodeCacheCapable": form == "names"}
            extenders.append(settings | {"weight": 1} | {f"{verb}Verb": verb for verb in answers})
        return {"extenders": extenders}

    api.create(*make_nodes(2, cpu=4), make_pod("cheap", cpu=4, node="node-0"))
    own(sandbox.start_kube_scheduler(config("default-scheduler")))
    start_phalanx(config=config("phalanx"))
    shapes = {}
    for who in ("default-scheduler", "phalanx"):
        api.create(
            make_pod("dear", cpu=4, node="node-1", priority=50), make_pod(f"{who}-free", scheduler=who)
        )
        wait_for_node(api, f"{who}-free")
        api.create(make_pod(who, scheduler=who, cpu=4, priority=100))
        assert wait_for_node(api, who) == "node-1"
        api.delete("Pod", who, grace_seconds=0)
        heard = {
            path.removeprefix(who): each[0] for path, each in server.heard.items() if path.startswith(who)
        }
        shapes[who] = shape(heard)
    assert len(shapes["phalanx"]) == 7
    assert shapes["phalanx"] == shapes["default-scheduler"]


def test_a_failing_extender_keeps_a_pod_pending_until_it_recovers(api, server, start_phalanx):
    server.answers = {"needed": {"Error": "out of order"}, "ignorable": {"Error": "always"}}
    extenders = [
        {
            "urlPrefix": server.url,
            "filterVerb": verb,
            "ignorable": verb == "ignorable",
            "nodeCacheCapable": True,
        }
        for verb in server.answers
    ]
    api.create(make_node("node"), make_pod("pod"))
    start_phalanx(config={"extenders": extenders})
    assert wait_for_refusal(api, "pod", "needed: out of order")["reason"] == "SchedulerError"
    server.answers["needed"] = {"NodeNames": ["node"]}
    assert wait_for_node(api, "pod") == "node"
