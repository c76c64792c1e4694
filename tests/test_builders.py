from phalanx.testing.builders import (
    GPU,
    GROUP_LABEL,
    make_container,
    make_gang,
    make_node,
    make_nodes_and_pods,
    make_pod,
    make_pod_group,
    make_pods,
    make_priority_class,
)


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def test_a_node_offers_its_resources_with_extras_and_overrides():
    node = make_node("a", gpus=8, allocatable={"cpu": 4, "example.com/fpga": 2})
    assert node["status"]["allocatable"] == {
        "cpu": "4",
        "memory": "128Gi",
        "pods": "110",
        GPU: "8",
        "example.com/fpga": "2",
    }


def test_a_node_has_a_hostname_label_and_lists_its_images():
    node = make_node("a", labels={"zone": "b"}, images={"app:1": 5}, unschedulable=True)
    assert node["metadata"]["labels"] == {"kubernetes.io/hostname": "a", "zone": "b"}
    assert node["status"]["images"] == [{"names": ["app:1"], "sizeBytes": 5}]
    assert node["spec"] == {"unschedulable": True}


def test_a_plain_pod_holds_nothing_that_was_not_asked_for():
    assert make_pod("p") == {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "default"},
        "spec": {"schedulerName": "phalanx", "containers": [{"name": "main", "image": "app:1"}]},
    }


def test_only_resources_that_cannot_be_overcommitted_get_equal_limits():
    pod = make_pod("p", cpu=0, gpus=2, requests={"hugepages-2Mi": "4Mi"}, limits={"memory": "1Gi"})
    assert pod["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", GPU: "2", "hugepages-2Mi": "4Mi"},
        "limits": {"memory": "1Gi", GPU: "2", "hugepages-2Mi": "4Mi"},
    }


def test_raw_spec_fields_replace_the_defaults():
    containers = [make_container("a"), make_container("b")]
    spec = make_pod("p", containers=containers, nodeSelector={"zone": "a"})["spec"]
    assert (spec["containers"], spec["nodeSelector"]) == (containers, {"zone": "a"})


def test_a_sidecar_always_restarts_and_a_bare_port_is_a_host_port():
    container = make_container(sidecar=True, ports=[80, {"containerPort": 53}])
    assert container["restartPolicy"] == "Always"
    assert container["ports"] == [{"containerPort": 80, "hostPort": 80}, {"containerPort": 53}]


def test_a_priority_names_the_class_that_grants_it():
    spec = make_pod("p", priority=0)["spec"]
    assert (spec["priority"], [spec["priorityClassName"]]) == (0, names([make_priority_class(0)]))


def test_a_group_keeps_a_zero_timeout_and_its_status():
    group = make_pod_group("g", 2, min_resources={"cpu": 4}, timeout=0, status={"phase": "Running"})
    assert group["spec"] == {"minMember": 2, "minResources": {"cpu": "4"}, "scheduleTimeoutSeconds": 0}
    assert group["status"] == {"phase": "Running"}


def test_a_gang_is_a_group_and_its_labelled_members_in_one_namespace():
    group, *pods = gang = make_gang("g", 3, min_member=2, namespace="team", labels={"app": "x"})
    assert names(gang) == ["g", "g-0", "g-1", "g-2"]
    assert group["spec"] == {"minMember": 2}
    assert {each["metadata"]["namespace"] for each in gang} == {"team"}
    assert [pod["metadata"]["labels"] for pod in pods] == 3 * [{"app": "x", GROUP_LABEL: "g"}]


def test_editing_one_manifest_leaves_its_siblings_alone():
    first, second = make_pods(2, nodeSelector={"zone": "a"})
    first["spec"]["nodeSelector"]["zone"] = "b"
    assert second["spec"]["nodeSelector"] == {"zone": "a"}


def test_bulk_pods_run_on_the_bulk_nodes():
    manifests = make_nodes_and_pods(2, 2, node={"gpus": 4}, pod={"gpus": 1})
    nodes, pods = manifests[:2], manifests[2:]
    assert names(nodes) == ["node-0", "node-1"]
    assert [pod["spec"]["nodeName"] for pod in pods] == ["node-0", "node-0", "node-1", "node-1"]
    assert {pod["status"]["phase"] for pod in pods} == {"Running"}
