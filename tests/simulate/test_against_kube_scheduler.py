"""Each answer is read from a live cluster by the command, and then carried out there."""

import json
import re

import pytest
from typer.testing import CliRunner

from phalanx.cli.main import app
from phalanx.simulate import clone_node
from phalanx.testing import (
    make_gang,
    make_node,
    make_nodes,
    make_pod,
    make_pods,
    pod_affinity,
    pod_term,
    spread,
    taint,
)
from phalanx.testing.sandbox import Sandbox, wait_until

DEFAULT = {"scheduler": "default-scheduler"}
WEB = {"app": "web"}
HOST = "kubernetes.io/hostname"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(kubelet=False) as started:
        started.start_kube_scheduler()
        yield started


@pytest.fixture
def api(sandbox):
    yield sandbox.client
    for kind in ("Pod", "PodGroup", "Node"):
        sandbox.client.delete_all(kind)
    # Its watches are independent, so kube-scheduler could bind the next test's pods to these nodes.
    wait_until(lambda: knows_no_node(sandbox.client), "kube-scheduler to see that the nodes have gone")


def knows_no_node(api):
    api.create(make_pod("probe", nodeSelector={"no": "node"}, **DEFAULT))
    (probe,) = pending_once(api, 1)
    api.delete_all("Pod")
    return "no nodes available" in refusal(probe)["message"]


@pytest.fixture
def ask(sandbox, tmp_path):
    def ask(*arguments, template=None):
        if template:
            (tmp_path / "template.json").write_text(json.dumps(template))
            arguments += (str(tmp_path / "template.json"),)
        result = CliRunner().invoke(app, [*arguments, "--kubeconfig", str(sandbox.kubeconfig), "-o", "json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return ask


def refusal(pod):
    conditions = pod["status"].get("conditions", ())
    return next(
        (each for each in conditions if (each["type"], each["status"]) == ("PodScheduled", "False")), None
    )


def pending_once(api, count):
    """The pods without a node, once there are just that many and each has been refused."""

    def settled():
        pending = [pod for pod in api.list("Pod") if not pod["spec"].get("nodeName")]
        return len(pending) == count and all(map(refusal, pending)) and [pending]

    return wait_until(settled, f"exactly {count} pods to be pending")[0]


@pytest.mark.parametrize(
    ("pod", "replicas"),
    [
        ({"limits": {"cpu": "700m", "memory": "1Gi"}}, 4 + 3 + 2),
        ({"cpu": "500m", "labels": WEB, "topologySpreadConstraints": [spread("zone", WEB)]}, 4 + 5),
    ],
)
def test_one_more_replica_than_the_capacity_stays_pending(api, ask, pod, replicas):
    api.create(
        make_node("a", cpu=4, labels={"zone": "x"}),
        make_node("b", cpu=8, memory="3Gi", labels={"zone": "x"}),
        make_node("c", cpu=2, labels={"zone": "y"}),
        make_node("d", taints=[taint("team")], labels={"zone": "x"}),
        make_pod("hog", cpu=1, node="a"),
    )
    assert ask("capacity", "--pod", template=make_pod("p", **DEFAULT, **pod))["replicas"] == replicas
    api.create(*make_pods(replicas + 1, **DEFAULT, **pod))
    pending_once(api, 1)


def test_the_pods_of_drained_nodes_all_find_room(api, ask):
    apart = {"labels": WEB, "affinity": pod_affinity(apart=[pod_term(HOST, WEB)])}
    pods = {f"p{i}": {"cpu": 1 + i % 2, **(apart if i < 3 else {})} for i in range(9)}
    api.create(*make_nodes(6, cpu=8))
    api.create(*(make_pod(name, node=f"node-{i % 6}", **pod) for i, (name, pod) in enumerate(pods.items())))
    plan = ask("compress")
    assert len(plan["nodes"]) == 3
    for node in plan["nodes"]:
        api.patch("Node", node, {"spec": {"unschedulable": True}})
    for node in plan["nodes"]:
        names = [move["pod"].removeprefix("default/") for move in plan["moves"] if move["from"] == node]
        for name in names:
            api.delete("Pod", name, grace_seconds=0)
        api.delete("Node", node)
        api.create(*(make_pod(name, **DEFAULT, **pods[name]) for name in names))
        pending_once(api, 0)
    assert {pod["spec"]["nodeName"] for pod in api.list("Pod")} == plan["kept"].keys()


def test_the_last_of_the_new_nodes_is_needed_and_is_enough(api, ask):
    api.create(make_node("old", cpu=4), *make_pods(10, cpu="1500m", **DEFAULT))
    pending_once(api, 8)
    template = make_node("new", cpu=5)
    assert ask("scale-up", "--node", template=template)["newNodes"] == 3
    nodes = [clone_node(template, [], str(number))[0] for number in range(3)]
    api.create(*nodes[:2])
    pending_once(api, 2)
    api.create(nodes[2])
    pending_once(api, 0)


def test_explain_says_what_the_live_schedulers_say_and_its_change_starts_a_pod(sandbox, api, ask):
    def first_sentence(message):
        """The rest changes with time, and which of two equal members is named depends on arrival."""
        return re.sub(r"g-\d", "a member", message.partition(". ")[0])

    def told(name):
        return first_sentence(refusal(api.get("Pod", name))["message"])

    api.create(
        make_node("cordoned", unschedulable=True),
        make_node("tainted", taints=[taint("team")]),
        *make_nodes(2, cpu=4),
        make_pod("large", cpu=3, node="node-0"),
        make_pod("small", cpu=2, node="node-1"),
    )
    phalanx = sandbox.start_phalanx()
    api.create(make_pod("theirs", cpu=3, **DEFAULT), *make_gang("g", 2, cpu=2))
    pending_once(api, 3)
    wait_until(lambda: "after 1 there is no node" in told("g-0"), "the whole gang to be tried")
    assert first_sentence(ask("explain", "pg/g")["message"]) == told("g-0")
    phalanx.kill()
    for name in ("g-0", "g-1"):
        api.delete("Pod", name)
    found = ask("explain", "theirs")
    assert first_sentence(found["message"]) == told("theirs")
    assert [each["text"] for each in found["smallestChange"]] == ["free 1 cpu on node-1"]
    api.delete("Pod", "small", grace_seconds=0)
    pending_once(api, 0)
