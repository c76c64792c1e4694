import pytest

from phalanx.config import config_from
from phalanx.framework import BindPlugin, PostBindPlugin, node_filter
from phalanx.framework.status import PluginError
from phalanx.simulate import fits
from phalanx.testing import make_gang, make_node, make_nodes, make_pod, make_pod_group, taint
from tests.simulate.support import config_with, running, with_a_hold, workload

CLUSTER = [
    make_node("roomy", cpu=8),
    make_node("full", cpu=4),
    make_node("cordoned", unschedulable=True),
    make_node("tainted", taints=[taint("team", "vision")]),
    make_node("also", cpu=2),
    running("hog", "full", cpu=3),
]


@pytest.mark.parametrize("scheduler", ["phalanx", "default-scheduler", "volcano", None])
def test_a_pod_fits_where_no_filter_refuses_it_whichever_scheduler_it_names(scheduler):
    found = fits(CLUSTER, [make_pod("p", cpu=2, scheduler=scheduler)])
    assert (found.fits, found.nodes) == (True, ["also", "roomy"])
    (fit,) = found.workloads
    assert list(fit.placements.values()) == ["roomy"]
    assert [(each.plugin, each.nodes_left, each.refused) for each in fit.filters if each.refused] == [
        ("NodeUnschedulable", 4, ["cordoned"]),
        ("TaintToleration", 3, ["tainted"]),
        ("NodeResourcesFit", 2, ["full"]),
    ]


def test_nothing_is_evicted_for_a_pod_that_does_not_fit():
    found = fits([make_node("n", cpu=4), running("low", "n", cpu=3)], [make_pod("p", cpu=2, priority=9)])
    assert (found.fits, found.nodes) == (False, [])
    assert found.workloads[0].message == "0/1 nodes are available: 1 Insufficient cpu."


def test_an_excluded_node_takes_its_pods_with_it():
    assert fits(CLUSTER, [make_pod("p", cpu=2)], exclude_nodes=["roomy", "full"]).nodes == ["also"]


def test_pending_pods_take_no_room_unless_it_was_promised_to_them():
    promised = make_pod("promised", cpu=4) | {"status": {"nominatedNodeName": "node-0"}}
    found = fits([*make_nodes(2, cpu=4), promised, make_pod("waiting", cpu=4)], [make_pod("p", cpu=1)])
    assert found.nodes == ["node-1"]
    assert found.workloads[0].filters[-1].refused == ["node-0"]
    assert found.notes == ["room that 1 pending pod may take is counted as free"]


@pytest.mark.parametrize(("size", "nodes"), [(2, ["node-0", "node-1"]), (3, [])])
@pytest.mark.parametrize(
    "written",
    [
        lambda size: make_gang("g", size, cpu=3),
        lambda size: [make_pod_group("g", size), make_pod("one", cpu=3, group="g")],
        lambda size: [workload("Job", "train", size, cpu=3, group="g"), make_pod_group("g", size)],
    ],
)
def test_a_gang_fits_whole_or_not_at_all(written, size, nodes):
    found = fits(make_nodes(2, cpu=4), written(size))
    assert (found.fits, found.nodes) == (bool(nodes), nodes)


def test_the_members_of_a_running_gang_do_not_count_for_its_copy():
    cluster = [*make_nodes(2, cpu=4), *make_gang("g", 2, cpu=2, node="node-0")]
    assert not fits(cluster, [make_pod("more", cpu=3, group="g")]).fits


def test_each_of_several_workloads_is_tried_alone():
    found = fits(CLUSTER, [make_pod("a", cpu=8), make_pod("b", cpu=1)])
    assert [each.nodes for each in found.workloads] == [["roomy"], ["also", "full", "roomy"]]
    assert found.nodes == ["roomy"]


def test_pods_on_a_node_that_the_input_lacks_are_pointed_out():
    found = fits([*CLUSTER, running("lost", "typo")], [make_pod("p")])
    assert found.notes == ["pods are on 1 node that the input lacks, such as typo"]


def test_a_gated_pod_does_not_fit():
    found = fits(CLUSTER, [make_pod("p", schedulingGates=[{"name": "quota"}])])
    assert (found.nodes, found.workloads[0].message) == ([], "waiting for scheduling gates: [quota]")


def test_a_broken_plugin_is_an_error_and_not_a_refusal():
    @node_filter()
    def broken(pod, node):
        raise RuntimeError("oops")

    with pytest.raises(PluginError, match="oops"):
        fits(CLUSTER, [make_pod("p")], config_with(broken))


def test_configured_binders_and_extenders_are_never_called():
    called = []

    class Outside(BindPlugin, PostBindPlugin):
        async def bind(self, *_):
            called.append("bind")

        async def post_bind(self, *_):
            called.append("post_bind")

    assert fits(CLUSTER, [make_pod("p")], config_with(Outside)).fits
    assert called == []
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter", "bindVerb": "bind"}
    found = fits(CLUSTER, [make_pod("p")], config_from({"extenders": [extender]}))
    assert found.fits
    assert "extenders are not called" in found.notes[0]


def test_room_that_is_held_for_a_gang_is_free_only_for_a_higher_priority():
    refused = fits(with_a_hold(), [make_pod("p", cpu=1)])
    assert (refused.fits, refused.notes) == (False, ["room is held for PodGroup default/g, which waits"])
    assert fits(with_a_hold(), [make_pod("p", cpu=1, priority=1)]).nodes == ["node-0", "node-1"]


def test_a_gang_that_is_asked_about_does_not_wait_behind_itself():
    gang = make_gang("g", 2, cpu=8)
    assert fits([*make_nodes(2, cpu=8), *gang], gang).fits
