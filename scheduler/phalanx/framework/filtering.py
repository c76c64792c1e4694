"""Runs PreFilter and Filter."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from phalanx.cluster.arrays import Mask
from phalanx.cluster.changes import Change, Wake
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.framework.concerns import Lineups
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.dry_run import DryRun
from phalanx.framework.extender import Advice
from phalanx.framework.filter_step import FilterStep, any_of, explain
from phalanx.framework.last_explanation import LastExplanation
from phalanx.framework.plugin import FilterPlugin, PreFilterPlugin
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import SKIP, Code, PluginError, Status
from phalanx.model import Pod


class Filtering:
    def __init__(
        self, pre_filters: Sequence[PreFilterPlugin], filters: Sequence[FilterPlugin], shared: Shared
    ) -> None:
        self._snapshot = shared.cache.snapshot
        self._nominator, self._shares = shared.nominator, shared.shares
        self._last_explanation = LastExplanation(self._snapshot)
        self._pre_filters = Lineups(pre_filters)
        self._steps = Lineups([FilterStep(plugin, self._snapshot.table) for plugin in filters])
        # The other plugins read the snapshot, which a trial changes under them.
        stateless = PreFilterPlugin.add_pod, PreFilterPlugin.remove_pod
        self._stateful = Lineups(
            [each for each in pre_filters if (type(each).add_pod, type(each).remove_pod) != stateless]
        )

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        skipped = []
        refusal = None
        for plugin in self._pre_filters[state.unconcerned]:
            try:
                answer = plugin.pre_filter(state, pod)
            except Exception as error:
                raise PluginError(plugin.name, "PreFilter", error) from error
            if answer is SKIP:
                skipped.append(plugin.name)
            elif answer is None:
                continue
            elif isinstance(answer, frozenset):
                state.only_nodes += ((plugin.name, answer),)
            elif not isinstance(answer, Status) or answer.code is Code.WAIT:
                raise PluginError(plugin.name, "PreFilter", f"it returned {answer!r:.80}")
            elif answer.code is Code.UNSCHEDULABLE:
                # Preemption may cure this, and then needs the state of the later plugins too.
                refusal = refusal or answer.by(plugin.name)
            else:
                refusal = answer.by(plugin.name)
                break
        state.skipped_filters = tuple(skipped)
        state.refusal = refusal
        return refusal

    def extend(self, method: str, state: CycleState, pod: Pod, other: Pod, node: NodeInfo) -> None:
        """Runs the `add_pod` or `remove_pod` extensions."""
        for plugin in self._stateful[state.unconcerned]:
            if plugin.name not in state.skipped_filters:
                try:
                    getattr(plugin, method)(state, pod, other, node)
                except Exception as error:
                    raise PluginError(plugin.name, "PreFilter", error) from error

    def feasible(self, state: CycleState, pod: Pod, *, local_only: bool = False) -> Nodes:
        """The nodes of the cluster that pass, with nominated pods counted."""
        nodes = self._snapshot.nodes
        refusals, uncached = [], []
        for step in self._steps[state.unconcerned]:
            if step.name not in state.skipped_filters:
                refused = step.cached(state, pod)
                if refused is False:
                    uncached.append(step)
                elif refused is not True:
                    refusals.append(refused)
        if state.only_nodes:
            refusals.append(_left_out(state, nodes))
        if state.within:
            refusals.append(~state.within.nodes)
        nodes = nodes.without(any_of(refusals, nodes))
        if local_only:
            return nodes
        for step in uncached:
            if len(nodes):
                nodes = nodes.without(step.refused(state, pod, nodes))
        if self._nominator.by_node and len(nodes):
            nodes = nodes.without(self._taken(state, pod, nodes))
        return nodes

    def check(
        self, state: CycleState, pod: Pod, node: NodeInfo, *, local_only: bool = False
    ) -> Status | None:
        """Why one node does not pass, with no regard to nominations."""
        diagnosis = Diagnosis(self._snapshot.nodes.full(False))
        steps = [step for step in self.active(state) if step.is_local or not local_only]
        explain(steps, diagnosis, state, pod, self._snapshot.view(node))
        return diagnosis.status_of(node)

    def check_with_nominated(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        diagnosis = Diagnosis(self._snapshot.nodes.full(False))
        with self.dry_run(state, pod, self._snapshot.view(node)) as run:
            run.explain(diagnosis)
        return diagnosis.status_of(node)

    def is_local(self, state: CycleState) -> bool:
        """Whether, for this pod, the pods on one node have no bearing on the answer for another."""
        return not self._has_state(state) and all(step.is_local for step in self.active(state))

    def batches(self, state: CycleState, nodes: Nodes) -> list[Nodes]:
        """Splits nodes into sets that can share a dry run."""
        if len(nodes) and self.is_local(state):
            return [nodes]
        return [self._snapshot.view(node) for node in nodes]

    def dry_run(self, state: CycleState, pod: Pod, nodes: Nodes) -> DryRun:
        return self._dry_run(self._telling(state, pod), state, pod, nodes)

    def _dry_run(self, steps: list[FilterStep], state: CycleState, pod: Pod, nodes: Nodes) -> DryRun:
        def extend(method: str, trial_state: CycleState, other: Pod) -> None:
            self.extend(method, trial_state, pod, other, self._snapshot.table.by_name[other.node_name])

        rivals = [
            other
            for node in self._contested(nodes)
            for other in self._nominator.by_node[node.name].values()
            if self._nominator.keeps_out(other, pod)
        ]
        return DryRun(
            self._snapshot, steps, extend if self._has_state(state) else None, state, pod, nodes, rivals
        )

    def diagnose(self, state: CycleState, pod: Pod, advice: Advice | None) -> Diagnosis:
        nodes = self._snapshot.nodes
        if refusal := state.refusal:
            resolvable = nodes.full(refusal.code is Code.UNSCHEDULABLE)
            return Diagnosis(resolvable, plugins={refusal.plugin}, pre_filter=refusal)
        diagnosis = Diagnosis(nodes.full(False))
        if state.only_nodes:
            left_out = _left_out(state, nodes)
            names = sorted(name for name, _ in state.only_nodes)
            diagnosis.reasons[f"node(s) didn't satisfy plugin(s) [{' '.join(names)}]"] = int(left_out.sum())
            diagnosis.plugins.update(names)
            nodes = nodes.without(left_out)
        if state.within:
            inside = nodes[state.within.nodes[nodes.rows]]
            diagnosis.reasons[f"node(s) were outside {state.within.name}"] = len(nodes) - len(inside)
            diagnosis.wakes.add(Change.NODE_LABELS)
            nodes = inside
        if advice is not None:
            advice.explain(diagnosis, self.feasible(state, pod))
        # As by kube-scheduler, a node is judged with its nominated pods first.
        if self._nominator.by_node:
            self._judge_nominated(state, pod, nodes, lambda run: run.explain(diagnosis))
            nodes = nodes.without(nodes.named(self._nominator.by_node))
        if len(nodes) == len(diagnosis.resolvable) and not (diagnosis.reasons or diagnosis.plugins):
            diagnosis = self._last_explanation.of_all_nodes(self._telling(state, pod), state, pod)
        else:
            explain(self._telling(state, pod), diagnosis, state, pod, nodes)
        if self._snapshot.has_pods_below(pod.priority) or self._shares.is_guaranteed(pod):
            diagnosis.wakes.update(self.hidden_cures(state, pod))
        return diagnosis

    def hidden_cures(self, state: CycleState, pod: Pod) -> Iterator[Wake]:
        """Evictions may be of no use only because of a filter that no node got as far as."""
        for step in self.active(state):
            if step.reads_pods:
                yield from step.plugin.wakes_on
            elif step.plugin.depends_on.is_static and step.cached(state, pod) is not True:
                yield from step.wakes(pod, ())

    def _taken(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        """Those of the nodes that do not pass once their nominated pods are counted."""
        taken = self._snapshot.nodes.full(False)

        def note(run: DryRun) -> None:
            taken[run.nodes.rows] = ~run.passing()

        self._judge_nominated(state, pod, nodes, note)
        return taken[nodes.rows]

    def _judge_nominated(
        self, state: CycleState, pod: Pod, nodes: Nodes, judge: Callable[[DryRun], None]
    ) -> None:
        """In dry runs of the nodes that have nominations. One comes again only if it has passed so far."""
        contested = self._contested(nodes)
        steps = self._telling(state, pod) if len(contested) else []
        looks_across = len(contested) > 1 and not self.is_local(state) and not self._has_state(state)
        if looks_across:
            # Most have no room once their nominees are counted, which one run can tell for them all.
            leading = list(takewhile(lambda step: not step.reads_pods, steps))
            with self._dry_run(leading, state, pod, contested) as run:
                judge(run)
                contested = contested[run.passing()]
        if looks_across and len(contested) > 1:
            with self._dry_run(steps, state, pod, contested) as run:
                batches = run.batches()
        else:
            batches = self.batches(state, contested)
        for batch in batches:
            with self._dry_run(steps, state, pod, batch) as run:
                judge(run)

    def _contested(self, nodes: Nodes) -> Nodes:
        by_node = self._nominator.by_node
        if len(nodes) < len(by_node):
            return nodes[nodes.each(lambda node: node.name in by_node)]
        return nodes[nodes.named(by_node) if by_node else nodes.full(False)]

    def active(self, state: CycleState) -> list[FilterStep]:
        return [step for step in self._steps[state.unconcerned] if step.name not in state.skipped_filters]

    def _telling(self, state: CycleState, pod: Pod) -> list[FilterStep]:
        """The active filters, less those known to pass every node whatever runs on it."""
        return [
            step
            for step in self.active(state)
            if not step.plugin.depends_on.is_static or step.cached(state, pod) is not True
        ]

    def _has_state(self, state: CycleState) -> bool:
        return any(plugin.name not in state.skipped_filters for plugin in self._stateful[state.unconcerned])


def _left_out(state: CycleState, nodes: Nodes) -> Mask:
    return ~nodes.named(frozenset.intersection(*(names for _, names in state.only_nodes)))
