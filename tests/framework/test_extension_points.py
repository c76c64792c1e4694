import pytest

from phalanx.framework import (
    SKIP,
    BindPlugin,
    Change,
    CycleState,
    PermitPlugin,
    PerNodeFilter,
    PerNodeScore,
    PostBindPlugin,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    QueueSortPlugin,
    Remedy,
    ReservePlugin,
    Status,
    node_score,
    scale_to_max,
)
from phalanx.testing import Harness, make_node, make_pod

POINTS = (
    "pre_enqueue sort_key pre_filter filter pre_score score normalize reserve permit pre_bind bind post_bind"
)
NODES = [make_node("a"), make_node("b")]


class Everywhere(
    PreEnqueuePlugin,
    QueueSortPlugin,
    PreFilterPlugin,
    PerNodeFilter,
    PostFilterPlugin,
    PreScorePlugin,
    PerNodeScore,
    ReservePlugin,
    PermitPlugin,
    PreBindPlugin,
    BindPlugin,
    PostBindPlugin,
):
    """Notes each point that it reaches, and answers as told."""

    def setup(self):
        self.visited, self.states, self.answers = {}, [], {}

    def visit(self, point, *states, default=None):
        self.visited[point] = None
        self.states += states
        return self.answers.get(point, default)

    def pre_enqueue(self, pod):
        return self.visit("pre_enqueue")

    def sort_key(self, pod):
        return self.visit("sort_key", default=())

    def pre_filter(self, state, pod):
        return self.visit("pre_filter", state)

    def filter_node(self, state, pod, node):
        return self.visit("filter", state)

    def post_filter(self, state, pod, diagnosis):
        return self.visit("post_filter", state)

    def pre_score(self, state, pod, nodes):
        return self.visit("pre_score", state)

    def score_node(self, state, pod, node):
        return self.visit("score", state, default=1000 * (node.name == "b"))

    def normalize(self, state, pod, scores):
        return self.visit("normalize", state, default=scale_to_max(scores))

    def reserve(self, state, pod, node_name):
        return self.visit("reserve", state)

    def unreserve(self, state, pod, node_name):
        self.visit("unreserve", state)

    def permit(self, state, pod, node_name):
        return self.visit("permit", state)

    async def pre_bind(self, state, pod, node_name):
        return self.visit("pre_bind", state)

    async def bind(self, state, pod, node_name, annotations):
        return self.visit("bind", state) or await self.handle.client.bind(pod, node_name, annotations)

    async def post_bind(self, state, pod, node_name):
        self.visit("post_bind", state)


def run(*others, **answers):
    harness = Harness(NODES, [Everywhere, *others])
    plugin = harness.plugin("Everywhere")
    plugin.answers = answers
    harness.add(make_pod("p"))
    harness.run()
    return harness, plugin


def test_a_pod_passes_every_point_in_order_with_one_state():
    harness, plugin = run()
    assert harness.placements() == {"p": "b"}
    assert list(plugin.visited) == POINTS.split()
    assert all(state is plugin.states[0] for state in plugin.states)


@pytest.mark.parametrize(
    ("point", "then", "message"),
    [
        ("pre_filter", "post_filter", "0/2 nodes are available: no."),
        ("filter", "post_filter", "0/2 nodes are available: 2 no."),
        *[(point, "unreserve", "no") for point in ("reserve", "permit", "pre_bind", "bind")],
    ],
)
def test_a_refusal_ends_the_try_frees_the_room_and_is_told_to_the_pod(point, then, message):
    harness, plugin = run(**{point: Status.unschedulable("no")})
    assert list(plugin.visited) == [*POINTS.partition(f" {point} ")[0].split(), point, then]
    assert (harness.why("p").message, harness.node("b").pods) == (message, {})
    plugin.answers = {}
    assert list(harness.advance(301)) == ["p"]


@pytest.mark.parametrize(
    ("point", "left_out"), [("pre_filter", {"filter"}), ("pre_score", {"score", "normalize"})]
)
def test_skip_leaves_out_the_plugins_next_point(point, left_out):
    _, plugin = run(**{point: SKIP})
    assert set(POINTS.split()) - set(plugin.visited) == left_out


def test_pre_filter_can_name_the_only_nodes_and_a_single_one_is_not_scored():
    harness, plugin = run(pre_filter=frozenset({"a", "absent"}))
    assert harness.placements() == {"p": "a"}
    assert "pre_score" not in plugin.visited


def test_a_blocked_pod_has_its_own_reason_and_sets_off_no_post_filter():
    harness, plugin = run(pre_filter=Status.blocked("NoLicence", "buy one"))
    assert (harness.why("p").reason, harness.why("p").message) == ("NoLicence", "buy one")
    assert "post_filter" not in plugin.visited


def test_a_post_filter_nominates_explains_and_sets_the_next_try():
    harness, plugin = run(filter=Status.unschedulable("no"))
    plugin.answers["post_filter"] = Remedy({harness.pod("p").uid: "a"}, message="soon", retry_after=7)
    harness.advance(300)
    assert (harness.nominated_node("p"), harness.why("p").message[-8:]) == ("a", "no. soon")
    plugin.answers = {}
    assert harness.advance(6) == {}
    assert harness.advance(1) == {"p": "a"}, "a nominated node is taken unscored"


def test_a_skipped_bind_goes_to_the_next_binder_and_fails_if_there_is_none():
    assert run("DefaultBinder", bind=SKIP)[0].placements() == {"p": "b"}
    assert run(bind=SKIP)[0].why("p").message == "every Bind plugin skipped the pod"


def test_a_gate_is_asked_again_after_the_changes_that_it_names():
    class TwoNodes(PreEnqueuePlugin):
        wakes_on = frozenset({Change.NODE_ADDED})

        def pre_enqueue(self, pod):
            return Status.unresolvable("too few") if len(self.handle.snapshot.nodes) < 2 else None

    harness = Harness([NODES[0], make_pod("p")], [TwoNodes])
    assert (harness.run(), harness.queued()) == ({}, {"gated": 1})
    harness.add(NODES[1])
    assert list(harness.run()) == ["p"]


def test_a_queue_sort_plugin_replaces_the_order():
    class SmallFirst(QueueSortPlugin):
        def sort_key(self, pod):
            return (pod.spec.requests.amounts["cpu"],)

    harness = Harness([*NODES, make_pod("big", cpu=2, priority=9), make_pod("small", cpu=1)], [SmallFirst])
    harness.run()
    assert [write.name for write in harness.client.writes] == ["small", "big"]


@pytest.mark.parametrize(("weight", "winner"), [(1, "a"), (2, "b")])
def test_weighted_scores_add_up(weight, winner):
    @node_score()
    def likes_a(pod, node):
        return 90 * (node.name == "a")

    @node_score()
    def likes_b(pod, node):
        return 50 * (node.name == "b")

    harness = Harness([*NODES, make_pod("p")], [likes_a, likes_b], weights={"likes_b": weight})
    assert harness.run() == {"p": winner}


def test_ties_fall_on_every_best_node_and_repeat_with_the_seed():
    def winners():
        return [Harness([*NODES, make_pod("p")], seed=seed).run()["p"] for seed in range(16)]

    assert winners() == winners()
    assert set(winners()) == {"a", "b"}


def test_every_plugin_is_unreserved_in_reverse_even_if_it_was_never_reached():
    undone = []

    class First(ReservePlugin):
        def reserve(self, state, pod, node_name):
            return Status.unschedulable("no")

        def unreserve(self, state, pod, node_name):
            undone.append(self.name)

    class Second(First):
        pass

    Harness([*NODES, make_pod("p")], [First, Second]).run()
    assert undone == ["Second", "First"]


def test_a_cloned_state_clones_the_values_that_can_be_and_shares_the_rest():
    state = CycleState(inner=CycleState(n=1), plain=[])
    twin = state.clone()
    twin["inner"]["n"] = 2
    assert (state["inner"]["n"], twin["plain"] is state["plain"]) == (1, True)
