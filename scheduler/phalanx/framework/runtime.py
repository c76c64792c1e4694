"""One profile's plugins, built and ready to run."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from phalanx.cluster.changes import Change, Wake
from phalanx.cluster.gangs import Gang
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.framework import plugin as points
from phalanx.framework.answers import as_status, call, call_in_steps, with_remedy
from phalanx.framework.binding_cycle import BindingCycle
from phalanx.framework.concerns import Concerns, Lineups
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.extender import Advice
from phalanx.framework.filtering import Filtering
from phalanx.framework.handle import Handle
from phalanx.framework.layout import Layout, LayoutPlugin
from phalanx.framework.plugin import GangPlugin, Plugin, Remedy, Steps
from phalanx.framework.points import Point
from phalanx.framework.profile import Profile
from phalanx.framework.scoring import Scoring
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import PluginError, Status
from phalanx.framework.unsupported import Guard
from phalanx.framework.waiting import MAX_PERMIT_WAIT
from phalanx.model import Pod


class Framework(BindingCycle):
    """Adds the points that find a pod's node. What a plugin raises comes out as a PluginError."""

    def __init__(self, profile: Profile, shared: Shared) -> None:
        self.name = profile.scheduler_name
        self.shared = shared
        self._snapshot, self._nominator = shared.cache.snapshot, shared.nominator
        shared.frameworks[self.name] = self
        self.handle = Handle(self)
        self.plugins: dict[str, Plugin] = {}
        for name, setup in profile.plugins.items():
            try:
                self.plugins[name] = setup.plugin(name, self.handle, setup.args)
                self.plugins[name].wakes_on = frozenset(self.plugins[name].wakes_on)
            except Exception as error:
                raise PluginError(name, "setup of", error) from error
        self.at: dict[Point, list[Any]] = {
            point: [self.plugins[name] for name in profile.order.get(point, ())] for point in Point
        }
        at = self.at
        pre_filters = [each for each in at[Point.PRE_FILTER] if isinstance(each, points.PreFilterPlugin)]
        self.filtering = Filtering(pre_filters, at[Point.FILTER], shared)
        weighted = [(plugin, profile.plugins[plugin.name].weight) for plugin in at[Point.SCORE]]
        self.scoring = Scoring(at[Point.PRE_SCORE], weighted, shared)
        self.gang_plugin = next(
            (plugin for plugin in at[Point.PERMIT] if isinstance(plugin, GangPlugin)), None
        )
        self._layout_plugins = [plugin for plugin in at[Point.PRE_FILTER] if isinstance(plugin, LayoutPlugin)]
        self._unsupported = Guard(profile.order.get(Point.FILTER, ()), self.gang_plugin is not None).refusal
        self._unconcerned_by = Concerns(self.plugins.values()).unconcerned_by
        self._gates = Lineups[points.PreEnqueuePlugin](at[Point.PRE_ENQUEUE])
        self._sorters: list[points.QueueSortPlugin] = at[Point.QUEUE_SORT]
        self._post_filters = Lineups[points.PostFilterPlugin](at[Point.POST_FILTER])
        super().__init__(at, shared)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        for plugin in self._gates[self._unconcerned_by(pod.spec)]:
            if status := as_status(plugin, "PreEnqueue", call(plugin, "PreEnqueue", plugin.pre_enqueue, pod)):
                return status
        return None

    def sort_key(self, pod: Pod) -> tuple[float, ...]:
        for plugin in self._sorters:
            try:
                key = tuple(map(float, plugin.sort_key(pod)))
                if any(map(math.isnan, key)):
                    raise ValueError("a sort key cannot hold NaN")
                return key
            except Exception as error:
                raise PluginError(plugin.name, "QueueSort", error) from error
        return ()

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        state.unconcerned = self._unconcerned_by(pod.spec)
        state.refusal = self._unsupported(pod)
        return state.refusal or self.filtering.pre_filter(state, pod)

    def pre_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Status | None:
        for plugin in self.at[Point.PRE_FILTER]:
            answer = call(plugin, "PreFilter", plugin.pre_filter_gang, gang, pods, needed)
            if status := as_status(plugin, "PreFilter", answer):
                return status
        return None

    def layout(self, gang: Gang) -> Layout | Status | None:
        """The rule for where the gang's members go, if it has one, or why that cannot be followed."""
        if gang.group is None:
            return None
        for plugin in self._layout_plugins:
            answer = call(plugin, "PreFilter", plugin.layout, gang)
            if answer is not None:
                return answer if isinstance(answer, Layout) else as_status(plugin, "PreFilter", answer)
        if gang.group.required_topology:
            message = f"{gang.ref} requires a topology, but profile {self.name} has GangTopology turned off"
            return Status.blocked("UnsupportedConstraint", message)
        return None

    def choose(
        self,
        state: CycleState,
        pod: Pod,
        avoid: Collection[str] = (),
        steer: Callable[[Pod, Nodes], Nodes] | None = None,
    ) -> NodeInfo | None:
        """The node for a pod, from PreFilter to Score. One in `avoid` is taken only if no other will do.

        `steer` picks the nodes to score from those that pass.
        """
        if self.pre_filter(state, pod):
            return None
        advice = self.shared.advice.get(pod.uid)
        if self._nominator.by_node and (node := self._snapshot.node(self._nominator.node_of(pod))):
            lists = [names for _, names in state.only_nodes] + ([advice.passed] if advice else [])
            allowed = node.name not in avoid and all(node.name in names for names in lists)
            allowed = allowed and (state.within is None or bool(state.within.nodes[node.row]))
            if allowed and not self.filtering.check_with_nominated(state, pod, node):
                return node
        nodes = _advised(self.filtering.feasible(state, pod), advice)
        if avoid and len(others := nodes.without(nodes.named(avoid))):
            nodes = others
        if not len(nodes):
            return None
        nodes = steer(pod, nodes) if steer else nodes
        best, nominator = self.scoring.best(state, pod, nodes, advice), self._nominator
        # A nominee that lost its room would have evicted for nothing, and evict again.
        if nominator.by_node and nominator.is_crowded_out(best, pod):
            contested = nodes[nodes.named(nominator.by_node)]
            crowded = [node.name for node in contested if nominator.is_crowded_out(node, pod)]
            if len(others := nodes.without(nodes.named(crowded))):
                return self.scoring.best(state, pod, others, advice)
        return best

    def feasible(self, state: CycleState, pod: Pod, *, local_only: bool = False) -> Nodes:
        """Every node for a pod, from PreFilter on."""
        if self.pre_filter(state, pod):
            return self._snapshot.view()
        nodes = self.filtering.feasible(state, pod, local_only=local_only)
        return _advised(nodes, self.shared.advice.get(pod.uid))

    def diagnose(self, state: CycleState, pod: Pod) -> Diagnosis:
        diagnosis = self.filtering.diagnose(state, pod, self.shared.advice.get(pod.uid))
        if state.refusal is None:
            diagnosis.wakes |= {Change.NODE_ADDED, *self.wakes_of(name for name, _ in state.only_nodes)}
        else:
            own = state.refusal.wakes
            diagnosis.wakes |= self.wakes_of(diagnosis.plugins) if own is None else own
        return diagnosis

    def wakes_of(self, plugins: Iterable[str]) -> set[Wake]:
        return {change for name in plugins if name in self.plugins for change in self.plugins[name].wakes_on}

    def quorum(self, gang: Gang, queued: int) -> tuple[int | Status, float]:
        """How many members must be placed together or why none may be, and the gang's time-out."""
        plugin = self.gang_plugin
        if plugin is None:
            raise LookupError(f"profile {self.name} has no gang plugin")
        answer = call(plugin, "Permit", plugin.quorum, gang, queued)
        timeout = call(plugin, "Permit", plugin.timeout, gang.group) if gang.group else MAX_PERMIT_WAIT
        return answer.by(plugin.name) if isinstance(answer, Status) else answer, timeout

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        remedy = Remedy()
        for plugin in self._post_filters[state.unconcerned]:
            answer = call(plugin, "PostFilter", plugin.post_filter, state, pod, diagnosis)
            if (remedy := with_remedy(remedy, plugin, answer)).nominate:
                break
        return remedy

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Steps[Remedy]:
        remedy = Remedy()
        for plugin in self._post_filters.everyone:
            answer = yield from call_in_steps(
                plugin, "PostFilter", plugin.post_filter_gang, gang, pods, needed
            )
            if (remedy := with_remedy(remedy, plugin, answer)).nominate:
                break
        return remedy

    def admit(self, gang: Gang, placed: Sequence[Pod]) -> Status | None:
        plugin = self.gang_plugin
        return (
            as_status(plugin, "Permit", call(plugin, "Permit", plugin.admit, gang, placed))
            if plugin
            else None
        )


def _advised(nodes: Nodes, advice: Advice | None) -> Nodes:
    return nodes if advice is None else nodes[nodes.named(advice.passed)]
