"""One Filter plugin, with its cache and the checks on what it returns."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from phalanx.cluster.arrays import Mask
from phalanx.cluster.changes import Wake
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.table import NodeTable
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.per_node import PerNodeFilter
from phalanx.framework.plugin import Depends, FilterPlugin
from phalanx.framework.results import results_for
from phalanx.framework.state import CycleState
from phalanx.framework.status import PluginError
from phalanx.model import Pod


class FilterStep:
    def __init__(self, plugin: FilterPlugin, table: NodeTable) -> None:
        self.plugin = plugin
        self.name = plugin.name
        self.is_local = plugin.depends_on is not Depends.EVERYTHING
        """Whether the pods on one node have no bearing on its answer for another."""
        is_per_node = isinstance(plugin, PerNodeFilter) and not plugin.depends_on.is_static
        self.reads_pods = is_per_node or plugin.depends_on in (Depends.NODE_AND_PODS, Depends.EVERYTHING)
        """Whether a trial must change the snapshot for it to notice, and not just the columns of amounts."""
        self._results = results_for(table, plugin.depends_on, self.refused)

    def reasons(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mapping[str, Mask]:
        try:
            reasons = self.plugin.filter(state, pod, nodes)
            for mask in reasons.values():
                _checked(mask, nodes)
        except Exception as error:
            raise PluginError(self.name, "Filter", error) from error
        return reasons

    def refused(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        return any_of(self.reasons(state, pod, nodes).values(), nodes)

    def cached(self, state: CycleState, pod: Pod) -> Mask | bool:
        """The refused nodes of the cluster; True if that is none of them, False if it is not cached."""
        try:
            key = self.plugin.filter_key(pod) if self.is_local else None
            if key is None:
                return False
            result = self._results.get(key, state, pod)
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(self.name, "Filter", error) from error
        return True if result.uniform and not result.values[0] else result.values

    def wakes(self, pod: Pod, reasons: Collection[str]) -> set[Wake]:
        try:
            return set(self.plugin.wakes_for(pod, reasons))
        except Exception as error:
            raise PluginError(self.name, "Filter", error) from error

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        try:
            return _checked(self.plugin.unresolvable(state, pod, nodes), nodes)
        except Exception as error:
            raise PluginError(self.name, "Filter", error) from error

    def reads_pods_on(self, state: CycleState, nodes: Nodes) -> Mask:
        try:
            return _checked(self.plugin.reads_pods_on(state, nodes), nodes)
        except Exception as error:
            raise PluginError(self.name, "Filter", error) from error


def _checked(mask: Mask, nodes: Nodes) -> Mask:
    if mask.shape != (len(nodes),) or mask.dtype.kind != "b":
        raise TypeError("a mask must be a boolean array with one element a node")
    return mask


def any_of(masks: Iterable[Mask], nodes: Nodes) -> Mask:
    combined = None
    for mask in masks:
        combined = mask if combined is None else combined | mask
    return nodes.full(False) if combined is None else combined


def explain(
    steps: Iterable[FilterStep], diagnosis: Diagnosis, state: CycleState, pod: Pod, nodes: Nodes
) -> Nodes:
    """Counts each node under the first filter that refuses it, and returns those that none refuses."""
    for step in steps:
        if not len(nodes):
            break
        reasons = step.reasons(state, pod, nodes)
        refused = any_of(reasons.values(), nodes)
        if np.count_nonzero(refused):
            diagnosis.plugins.add(step.name)
            counts = {
                reason: count for reason, mask in reasons.items() if (count := int(np.count_nonzero(mask)))
            }
            diagnosis.reasons.update(counts)
            diagnosis.wakes |= step.wakes(pod, counts)
            diagnosis.resolvable[nodes.rows] |= refused & ~step.unresolvable(state, pod, nodes)
            nodes = nodes[~refused]
    return nodes
