"""Spares a run of like pods that fit nowhere the work of finding out why, while the cluster stands still."""

from collections.abc import Sequence

from phalanx.cluster.snapshot import Snapshot
from phalanx.framework.answers import call
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.filter_step import FilterStep, explain
from phalanx.framework.state import CycleState
from phalanx.model import Pod


class LastExplanation:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._question: object = None
        self._answer = Diagnosis(snapshot.nodes.full(False))

    def of_all_nodes(self, steps: Sequence[FilterStep], state: CycleState, pod: Pod) -> Diagnosis:
        keys = [
            call(step.plugin, "Filter", step.plugin.filter_key, pod) if step.is_local else None
            for step in steps
        ]
        question = self._snapshot.table.row_journal.version, steps, keys
        if question != self._question or None in keys:
            nodes = self._snapshot.nodes
            answer = Diagnosis(nodes.full(False))
            explain(steps, answer, state, pod, nodes)
            self._question, self._answer = question, answer
            wakes = set(answer.wakes)
        else:
            # A key stands for what the filter reads, and not for what could help the pod.
            answer = self._answer
            wakes = {
                wake
                for step in steps
                if step.name in answer.plugins
                for wake in step.wakes(pod, answer.reasons)
            }
        return Diagnosis(answer.resolvable.copy(), answer.reasons.copy(), set(answer.plugins), wakes)
