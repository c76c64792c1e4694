import asyncio

import pytest

from phalanx.framework import ApiError, node_filter
from phalanx.framework.status import PluginError
from phalanx.model import NODES, POD_GROUPS, PODS
from phalanx.testing import Harness, make_node, make_nodes_and_pods, make_pod, make_pod_group


def test_it_is_seeded_with_objects_that_the_snapshot_the_informers_and_the_client_all_show():
    harness = Harness([*make_nodes_and_pods(2, 3), make_pod_group("g", 2, status={"phase": "Running"})])
    assert [len(node.pods) for node in harness.snapshot.nodes] == [3, 3]
    assert harness.handle.informer(POD_GROUPS).get("g", "default").status.phase == "Running"
    assert len(asyncio.run(harness.client.list(PODS))) == 6
    assert harness.client.writes == []


def test_pods_are_listed_and_found_by_namespace():
    harness = Harness([make_pod("p", namespace="a"), make_pod("p", namespace="b")])
    harness.delete("Pod", "p", "b")
    assert [len(harness.pods(namespace)) for namespace in (None, "a", "b")] == [1, 1, 0]
    assert [harness.is_gone("p", namespace) for namespace in ("a", "b")] == [False, True]


def test_a_name_that_two_namespaces_use_is_not_guessed_at():
    harness = Harness([make_node("n"), make_pod("p", namespace="a"), make_pod("p", namespace="b")])
    with pytest.raises(KeyError, match="several namespaces"):
        harness.pod("p")
    assert harness.run() == {"a/p": "n", "b/p": "n"}


def test_the_client_records_writes_and_fails_like_an_api_server():
    client = Harness().client
    asyncio.run(client.create(NODES, make_node("n")))
    with pytest.raises(ApiError, match="already exists"):
        asyncio.run(client.create(NODES, make_node("n")))
    asyncio.run(client.delete(NODES, "n"))
    with pytest.raises(ApiError, match="not found"):
        asyncio.run(client.get(NODES, "n"))
    assert [write.verb for write in client.writes] == ["create", "create", "delete"]


def test_a_plugins_exception_fails_the_test_unless_strict_is_off():
    @node_filter()
    def broken(pod, node):
        return 1 / 0

    objects = [make_node("n"), make_pod("p")]
    with pytest.raises(PluginError, match="division by zero"):
        Harness(objects, [broken]).run()
    assert Harness(objects, [broken], strict=False).run() == {}


def test_a_misspelt_scorer_is_an_error_and_not_a_row_of_zeros():
    with pytest.raises(KeyError, match="not a Score plugin"):
        Harness([make_node("n")]).scores(make_pod("p"), "ImageLocalty")
