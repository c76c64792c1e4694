"""What the dashboard is told about a cluster, and how often that is read."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from phalanx.config import default_config
from phalanx.manifests import InputError, Objects
from phalanx.pictures.board import Board
from phalanx.pictures.forking import Forked
from phalanx.simulate import Simulator, explain
from phalanx.testing import make_gang, make_node, make_pod, make_pods
from tests.dashboard.support import GPU, small_cluster


@pytest.fixture(autouse=True)
def no_collections(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # They are slow beside all the other tests' objects.


def board_on(objects):
    return Board(lambda: Objects.of(objects), default_config(), is_live=False)


def overview_of(*objects):
    return board_on(objects).state()["overview"]


def test_nodes_blocks_and_quotas_show_what_runs_and_not_what_would_be_placed():
    found = overview_of(*small_cluster(), make_pod("next", namespace="team", gpus=1, priority=9))
    assert found.resources == [GPU, "cpu", "memory"]
    assert [(each.name, each.requested[0], each.allocatable[0], each.closed) for each in found.nodes] == [
        ("a", 6, 8, ""),
        ("b", 6, 8, ""),
        ("c", 0, 8, ""),
        ("d", 0, 8, "cordoned"),
    ]
    assert dict(found.labels[place] for place in found.nodes[2].labels)["rack"] == "2"
    assert found.blocks == {GPU: {2: 2, 8: 1}}
    (quota,) = found.quotas
    assert (quota.namespace, quota.used, quota.min, quota.max) == ("team", {GPU: 12}, {GPU: 10}, {GPU: 20})
    assert (found.waiting_gangs, found.waiting_pods) == (1, 3)


@pytest.mark.parametrize(("key", "blocks"), [("node.kubernetes.io/not-ready", {}), (GPU, {8: 1})])
def test_only_a_taint_that_tells_a_nodes_state_closes_it(key, blocks):
    node = make_node("a", gpus=8, taints=[{"key": key, "effect": "NoSchedule"}])
    assert overview_of(node).blocks == {GPU: blocks}


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (make_gang("g", 2, gpus=8), "Unschedulable"),
        (make_gang("g", 2, gpus=8)[1:], "PodGroupNotFound"),
        (make_gang("g", 1, min_member=2), "PodGroupIncomplete"),
        (make_gang("g", 2, gpus=1), "Fits"),
        (make_gang("g", 2, namespace="team", gpus=8, priority=5), "Preempts"),
        ([make_pod("p", namespace="team", gpus=9)], "OverQuota"),
        ([make_pod("p", schedulingGates=[{"name": "g"}])], "SchedulingGated"),
    ],
)
def test_what_waits_has_the_message_that_explain_gives(objects, reason):
    cluster = [each for each in small_cluster() if "train" not in each["metadata"]["name"]] + objects
    (row,) = overview_of(*cluster).waiting
    assert row.reason == reason
    assert row.message in explain(cluster, row.subject).message


def test_a_gang_whose_quorum_fits_says_so_though_a_member_is_left():
    (row,) = overview_of(make_node("a", gpus=8), *make_gang("g", 3, gpus=4, min_member=2)).waiting
    assert row.message.startswith("2 of 3 would be placed now; for the rest: 0/1 nodes are available")


def test_a_gang_preempts_though_its_first_member_is_not_among_the_nominated():
    group, _, *small = make_gang("g", 3, gpus=4, min_member=2, priority=1)
    too_large = make_gang("g", 1, gpus=16, priority=1)[1]
    cluster = [make_node("a", gpus=8), make_pod("victim", gpus=8, node="a"), group, too_large, *small]
    (row,) = overview_of(*cluster).waiting
    assert (row.reason, explain(cluster, row.subject).state) == ("Preempts", "preempts")


def test_replicas_share_a_row_gangs_come_first_and_a_long_list_is_cut():
    replicas = make_pods(3, "a", gpus=1, scheduler="other")
    for each in replicas:
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "u", "controller": True}
        each["metadata"]["ownerReferences"] = [owner]
    found = overview_of(*replicas, *make_pods(203, "b"), *make_gang("z", 2))
    gang, other = found.waiting[:2]
    assert gang.subject == "pg/default/z"
    assert (other.subject, other.reason, other.requests[GPU]) == ("pod/default/a-0", "OtherScheduler", 3)
    assert (len(found.waiting), found.waiting_left_out, found.waiting_pods) == (200, 5, 208)


class Cluster:
    """Each reading takes `cost` seconds."""

    def __init__(self, cost):
        self.cost, self.now, self.readings, self.error = cost, 0, 0, None

    def read(self):
        self.now += self.cost
        self.readings += 1
        if self.error:
            raise self.error
        return Objects.of([make_node(f"reading-{self.readings}")])

    def seen_after(self, seconds, board):
        self.now += seconds
        state = board.state()
        return state["overview"].nodes[0].name, state["problem"]


@pytest.fixture
def board_of():
    return lambda cluster, live: Board(
        cluster.read, default_config(), is_live=live, clock=lambda: cluster.now
    )


@pytest.mark.parametrize(("cost", "rest"), [(0, 10), (6, 60)])
def test_a_live_cluster_is_read_again_only_after_a_rest(board_of, cost, rest):
    board = board_of(cluster := Cluster(cost), True)
    assert cluster.seen_after(rest - 1, board) == ("reading-1", "")
    assert cluster.seen_after(1, board) == ("reading-2", "")


def test_a_snapshot_is_read_once(board_of):
    board = board_of(cluster := Cluster(0), False)
    assert cluster.seen_after(1000, board) == ("reading-1", "")


def test_a_failed_reading_keeps_the_last_picture_and_says_why_until_one_succeeds(board_of):
    board = board_of(cluster := Cluster(0), True)
    cluster.error = InputError("server", "is down")
    assert cluster.seen_after(10, board) == ("reading-1", "server: is down")
    cluster.error = None
    assert cluster.seen_after(9, board) == ("reading-1", "server: is down")
    assert cluster.seen_after(1, board) == ("reading-3", "")


def busy_cluster():
    return [
        *small_cluster(),
        make_pod("fits", cpu=1),
        make_pod("urgent", namespace="team", gpus=8, priority=9, nodeSelector={"rack": "1"}),
        make_pod("foreign", cpu=32, scheduler="other"),
        *make_gang("huge", 9, gpus=2, namespace="team"),
    ]


def test_clicks_in_any_order_get_what_explain_says():
    subjects = ["pg/train", "pg/team/huge", "team/urgent", "fits", "foreign", "team/long"]
    board, alone = board_on(busy_cluster()), {each: explain(busy_cluster(), each) for each in subjects}
    assert {each.state for each in alone.values()} == {"waits", "preempts", "fits", "bound"}
    for subject in [*subjects, *reversed(subjects)]:
        assert board.explain(subject) == alone[subject]


def test_a_click_does_not_copy_the_cluster_or_try_the_queue_again(monkeypatch):
    board = board_on(busy_cluster())
    board.state()
    monkeypatch.delattr(Simulator, "run")
    assert board.explain("team/urgent").state == "preempts"


def test_the_nodes_are_shown_while_the_queue_is_being_tried(monkeypatch):
    def held_run(simulator):
        began.set()
        assert may_end.wait(30)
        run(simulator)

    board, run, began, may_end = (
        board_on(small_cluster()),
        Simulator.run,
        threading.Event(),
        threading.Event(),
    )
    monkeypatch.setattr(Simulator, "run", held_run)
    with ThreadPoolExecutor() as pool:
        state = pool.submit(board.state)
        assert began.wait(30)
        early = board.latest()["overview"]
        may_end.set()
    assert (len(early.nodes), early.waiting, state.result()["overview"].waiting_gangs) == (4, None, 1)


@pytest.mark.parametrize(
    ("work", "told"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "without an answer")]
)
def test_forked_work_that_fails_says_so(work, told):
    with pytest.raises(ChildProcessError, match=told):
        Forked(work).result()
