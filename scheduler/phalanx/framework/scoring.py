"""Runs PreScore and Score, and picks the best node."""

from collections.abc import Sequence

import numpy as np

from phalanx.cluster.arrays import Ints
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.framework.concerns import Lineups
from phalanx.framework.extender import Advice
from phalanx.framework.plugin import MAX_SCORE, Depends, PreScorePlugin, ScorePlugin
from phalanx.framework.results import results_for
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import SKIP, PluginError
from phalanx.model import Pod

# More than any sum of weighted scores that only break ties.
_PRECEDENCE = 2**24


def scale_to_max(scores: Ints) -> Ints:
    """The usual normalisation: the highest score becomes 100, and zero stays zero."""
    return scores * MAX_SCORE // max(int(scores.max()), 1)


class _Scorer:
    def __init__(self, plugin: ScorePlugin, weight: int, shared: Shared) -> None:
        self.plugin = plugin
        self.name = plugin.name
        self.weight = weight
        self._cacheable = plugin.depends_on is not Depends.EVERYTHING
        self._reads_pods = not plugin.depends_on.is_static
        self._normalizes = type(plugin).normalize is not ScorePlugin.normalize
        self._results = results_for(shared.cache.snapshot.table, plugin.depends_on, self._raw)

    def scores(
        self, state: CycleState, pod: Pod, nodes: Nodes, are_few: bool, unless_uniform: bool = True
    ) -> Ints | None:
        try:
            key = self.plugin.score_key(pod) if self._cacheable else None
            if key is None or (are_few and self._reads_pods and self._results.is_new(key)):
                scores = self._raw(state, pod, nodes)
            else:
                result = self._results.get(key, state, pod)
                if unless_uniform and result.uniform:
                    return None
                scores = result.values[nodes.rows]
            if self._normalizes:
                scores = _checked(self.plugin.normalize(state, pod, scores.copy()), nodes)
        except Exception as error:
            raise PluginError(self.name, "Score", error) from error
        return scores

    def _raw(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        return _checked(self.plugin.score(state, pod, nodes), nodes)


def _checked(scores: Ints, nodes: Nodes) -> Ints:
    if scores.shape != (len(nodes),):
        raise TypeError("scores must be an array with one element a node")
    return scores.astype(np.int64, copy=False)


class Scoring:
    def __init__(
        self,
        pre_scorers: Sequence[PreScorePlugin],
        scorers: Sequence[tuple[ScorePlugin, int]],
        shared: Shared,
    ) -> None:
        self._pre_scorers = Lineups(pre_scorers)
        self._scorers = Lineups([_Scorer(plugin, weight, shared) for plugin, weight in scorers])
        self._everywhere = shared.cache.snapshot.table.infos
        self._random = shared.random.random

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        state.skipped_scorers = state.tie_breakers = ()
        for plugin in self._pre_scorers[state.unconcerned]:
            try:
                status = plugin.pre_score(state, pod, nodes)
                if status is SKIP:
                    state.skipped_scorers += (plugin.name,)
                elif status is not None:
                    raise RuntimeError(status.message)
            except Exception as error:
                raise PluginError(plugin.name, "PreScore", error) from error

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Ints]:
        """Each plugin's normalised and weighted scores."""
        return {
            scorer.name: scores * scorer.weight
            for scorer in (self._scorers[state.unconcerned] if len(nodes) else ())
            if scorer.name not in state.skipped_scorers
            and (scores := scorer.scores(state, pod, nodes, are_few=False, unless_uniform=False)) is not None
        }

    def best(self, state: CycleState, pod: Pod, nodes: Nodes, advice: Advice | None) -> NodeInfo:
        count = len(nodes)
        if count == 1:
            return nodes.at(0)
        self.pre_score(state, pod, nodes)
        skipped, minor, parts = state.skipped_scorers, state.tie_breakers, []
        scale = _PRECEDENCE if minor else 1
        total = advice.scores_of(nodes) * scale if advice and advice.scores else None
        # Picking out most of the nodes costs more than scoring them all.
        are_few = 2 * count <= len(self._everywhere)
        for scorer in self._scorers[state.unconcerned]:
            if scorer.name in skipped or (scores := scorer.scores(state, pod, nodes, are_few)) is None:
                continue
            parts.append((scorer, scores))
            weight = scorer.weight if scorer.name in minor else scorer.weight * scale
            if weight == 1:
                total = scores if total is None else total + scores
            else:
                # Adding in place keeps a large cluster's arrays in the processor's cache.
                weighted = scores * weight
                total = weighted if total is None else np.add(weighted, total, weighted)
        # Ties go to the first best node after a random one, which costs less than listing them.
        index = int(self._random() * count)
        if total is not None:
            first = int(total.argmax())
            if first < index:
                later = index + int(total[index:].argmax())
                first = later if total.item(later) == total.item(first) else first
            index = first
        for scorer, scores in parts:
            if not 0 <= scores.item(index) <= MAX_SCORE:
                raise PluginError(scorer.name, "Score", f"{scores[index]} is outside 0 to {MAX_SCORE}")
        return nodes.at(index)
