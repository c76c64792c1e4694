import asyncio

import msgspec
import pytest

from phalanx.framework import BindPlugin, PermitPlugin, PostBindPlugin, PreBindPlugin, Status, node_filter
from phalanx.manifests import read_objects
from phalanx.model import NODES, PODS
from phalanx.simulate import (
    ErrorKind,
    Options,
    PluginList,
    PredicateChecker,
    PredicateError,
    Simulator,
    bypassed_schedulers,
    clone_node,
    default_checker,
    pods_by_node,
    resource_list,
)
from phalanx.simulate.store import NODE, POD
from phalanx.testing import decode, make_gang, make_node, make_nodes, make_pod, make_pods, taint
from tests.simulate.support import owned, running


def where(simulator):
    return {pod.name: pod.node_name for pod in simulator.api.pods()}


def ran(cluster, **options):
    simulator = Simulator(cluster, options=Options(**options))
    simulator.run()
    return simulator


def cluster():
    leaving = running("leaving", "b")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    daemon = owned(make_pod("daemon", node="a"), "DaemonSet")
    return [
        make_node("a", cpu=1),
        make_node("b", cpu=64),
        daemon,
        running("web", "a", cpu=1),
        leaving,
        make_pod("new", cpu=1),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"daemon": "a", "web": "a", "leaving": "b", "new": "b"}),
        ({"exclude_nodes": ["a"]}, {"web": "b", "leaving": "b", "new": "b"}),
        ({"exclude_nodes": ["a"], "ignore_pods_on_excluded_nodes": True}, {"leaving": "b", "new": "b"}),
        ({"scheduled_pods": False}, {"daemon": "a", "web": "b", "leaving": "b", "new": "b"}),
        ({"terminating_pods": False}, {"daemon": "a", "web": "a", "new": "b"}),
        ({"pending_pods": False}, {"daemon": "a", "web": "a", "leaving": "b"}),
    ],
)
def test_options_choose_what_is_copied(options, expected):
    assert where(ran(cluster(), **options)) == expected


@pytest.mark.parametrize(("node_images", "node"), [(True, "cached"), (False, "empty")])
def test_images_can_be_left_out(node_images, node):
    nodes = [make_node("cached", cpu=8, images={"app:1": 2**31}), make_node("empty", cpu=16)]
    assert where(ran([*nodes, make_pod("p", cpu=1)], node_images=node_images)) == {"p": node}


def test_custom_plugins_handlers_and_hooks_run_in_order():
    seen = []

    class Traced(PreBindPlugin, BindPlugin, PostBindPlugin):
        async def pre_bind(self, state, pod, node_name):
            await asyncio.sleep(0.001)
            seen.append("pre_bind")

        async def bind(self, state, pod, node_name, annotations):
            seen.append("bind")

        async def post_bind(self, state, pod, node_name):
            seen.append("post_bind")

    def hook(pod, node_name):
        seen.append(f"hook {node_name}")
        raise RuntimeError("only logged")

    simulator = ran(
        [make_node("n"), make_pod("p")],
        pre_bind=PluginList([Traced]),
        bind=PluginList([Traced], ["*"]),
        post_bind=PluginList([Traced]),
        event_handlers=[lambda informer: informer(NODES).on_change(lambda old, new: seen.append(new.name))],
        post_bind_hook=hook,
    )
    assert seen == ["n", "pre_bind", "bind", "hook n", "post_bind"]
    assert (where(simulator), list(map(str, simulator.errors))) == ({"p": "n"}, ["only logged"])


def test_a_run_ends_though_permit_never_allows_a_pod():
    class Never(PermitPlugin):
        def permit(self, state, pod, node_name):
            return Status.wait(600)

    simulator = ran([make_node("n"), make_pod("p")], plugins=[Never])
    assert "timeout after waiting at plugin Never" in simulator.why(simulator.api.pods()[0]).message


def test_a_saved_cluster_replaces_a_longer_file_and_reads_back(tmp_path):
    (path := tmp_path / "after.json").write_text("x" * 100_000)
    ran([make_node("n"), make_pod("p")], save_to=path)
    assert read_objects([path]).decoded(PODS)["default/p"].node_name == "n"


def test_objects_that_are_not_decoded_again_equal_their_manifests():
    simulator = ran(
        [make_node("n"), make_pod("p", annotations={"a": "b"}), running("r", "n", cpu=1), *make_gang("g", 2)]
    )
    simulator.api.cordon("n", True)
    for pod in simulator.api.pods()[1:]:
        simulator.renew_pod(pod)
    for name, kind in ((POD, PODS), (NODE, NODES)):
        for stored in simulator.api.by_kind[name].values():
            kept, fresh = map(
                msgspec.structs.asdict,
                (stored.decoded(kind), kind.decode(msgspec.json.encode(stored.manifest))),
            )
            assert kept | {"raw": b""} == fresh | {"raw": b""}


def test_a_fork_is_undone_unless_it_is_committed():
    simulator = Simulator([make_node("n", cpu=2), running("old", "n", cpu=2)])
    with simulator.fork() as outer:
        simulator.add(make_node("kept", cpu=1))
        with simulator.fork():
            simulator.remove_node("n")
            simulator.add(make_pod("new", cpu=1))
            simulator.run()
            assert where(simulator) == {"new": "kept"}
        outer.commit()
    assert where(simulator) == {"old": "n"}
    assert {node.name: node.free("cpu") for node in simulator.snapshot.nodes} == {"n": 0, "kept": 1000}


def refusal(call, *args):
    with pytest.raises(PredicateError) as caught:
        call(*args)
    return caught.value


def test_a_check_names_the_plugin_and_its_reasons():
    checker = default_checker([make_node("n", cpu=1, memory="1Gi"), make_node("t", taints=[taint("k", "v")])])
    checker.check(make_pod("p", cpu=1), "n")
    error = refusal(checker.check, make_pod("p", limits={"cpu": 2, "memory": "2Gi"}), "n")
    assert (error.kind, error.plugin) == (ErrorKind.DOES_NOT_FIT, "NodeResourcesFit")
    assert error.reasons == ("Insufficient cpu", "Insufficient memory")
    assert refusal(checker.check, make_pod("p"), "t").verbose.endswith("the node's taints are k=v:NoSchedule")
    assert checker.cluster.api.pods() == []


def test_what_prevents_a_check_is_an_internal_error():
    @node_filter()
    def broken(pod, node):
        raise RuntimeError("oops")

    faulty = PredicateChecker(Simulator([make_node("n")], options=Options(plugins=[broken])))
    errors = [
        refusal(each.check, make_pod("p"), "n") for each in (PredicateChecker(), default_checker(), faulty)
    ]
    assert [(each.kind, each.plugin) for each in errors] == [
        (ErrorKind.INTERNAL, name) for name in ("", "", "broken")
    ]


def test_the_search_goes_round_from_the_last_node_found():
    checker, pod = default_checker([*make_nodes(3), make_node("z", unschedulable=True)]), make_pod("p")
    assert [checker.find_node(pod) for _ in range(4)] == ["node-0", "node-1", "node-2", "node-0"]
    assert checker.find_node(pod, lambda node: node.name != "node-1") == "node-2"
    assert refusal(checker.find_node, pod, lambda node: node.name == "z").reasons == (
        "node(s) were unschedulable",
        "node(s) were not among those asked about",
    )


def test_the_verbose_text_is_built_only_when_it_is_read():
    built = []
    error = PredicateError(ErrorKind.INTERNAL, details=lambda: built.append(1) or "more")
    assert (error.message, built) == ("unknown error", [])
    assert (error.verbose, built) == ("unknown error; details: more", [1])
    assert (PredicateError.generic().kind, PredicateError.generic().plugin) == (ErrorKind.DOES_NOT_FIT, "")


def test_pods_are_grouped_by_their_node_or_else_their_nomination():
    nominated = make_pod("nominated") | {"status": {"nominatedNodeName": "n"}}
    pods = map(
        decode, [make_pod("bound", node="n"), nominated, make_pod("lost", node="gone"), make_pod("waiting")]
    )
    grouped = pods_by_node(pods, [decode(make_node(name), NODES) for name in "nm"])
    assert {name: [pod.name for pod in each.pods] for name, each in grouped.items()} == {
        "n": ["bound", "nominated"],
        "m": [],
    }


def test_a_clone_has_names_and_uids_of_its_own():
    template, pods = make_node("n"), make_pods(2, node="n")
    node, copies = clone_node(template, pods, "1")
    assert node["metadata"]["labels"]["kubernetes.io/hostname"] == "n-1"
    assert [(pod["metadata"]["name"], pod["spec"]["nodeName"]) for pod in copies] == [
        ("pod-0-1", "n-1"),
        ("pod-1-1", "n-1"),
    ]
    assert len({each["metadata"]["uid"] for each in (node, *copies, clone_node(template, [], "2")[0])}) == 4
    assert (template, pods) == (make_node("n"), make_pods(2, node="n"))


def test_the_default_scheduler_brings_the_empty_name():
    assert (bypassed_schedulers(["a"]), bypassed_schedulers(["default-scheduler"])) == (
        {"a"},
        {"default-scheduler", ""},
    )


def test_amounts_are_spelt_exactly():
    assert resource_list(
        {"cpu": 1500, "memory": 3 * 2**30, "hugepages-2Mi": 2**21, "example.com/x": 2000}
    ) == {
        "cpu": "1500m",
        "memory": "3Gi",
        "pods": "0",
        "ephemeral-storage": "0",
        "hugepages-2Mi": "2Mi",
        "example.com/x": "2k",
    }


def test_a_simulator_works_inside_a_running_event_loop_as_in_a_notebook():
    class Slow(PreBindPlugin):
        async def pre_bind(self, state, pod, node_name):
            await asyncio.sleep(0.01)

    async def cell():
        simulator = Simulator([make_node("a")], options=Options(plugins=[Slow]))
        with simulator.fork():
            (pod,) = simulator.add(make_pod("p"))
            simulator.run()
            return simulator.node_of(pod), simulator.errors

    assert asyncio.run(cell()) == ("a", [])
