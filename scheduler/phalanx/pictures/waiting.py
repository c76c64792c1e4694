"""The gangs and pods that wait, and what the scheduler would tell each."""

from collections import defaultdict
from collections.abc import Hashable

from phalanx.model import Pod
from phalanx.model.requests import sum_of
from phalanx.simulate.answers.common import Result
from phalanx.simulate.answers.explain import QueueTurn
from phalanx.simulate.helpers import is_pending


class Waiting(Result, frozen=True):
    """A gang, or the lone pods of one controller that wait for one reason."""

    subject: str
    """As `explain` takes it."""
    is_gang: bool
    pods: int
    requests: dict[str, int]
    since: float
    reason: str
    message: str


def waiting_work(turn: QueueTurn) -> list[Waiting]:
    """Gangs first, and then the oldest first. It takes the turn."""
    simulator = turn.simulator
    pending = [*filter(is_pending, simulator.api.pods()), *simulator.left_out]
    others = {pod.uid for pod in simulator.left_out}
    turn.take()

    def verdict(pod: Pod) -> tuple[str, str]:
        if pod.uid in others:
            told = pod.condition("PodScheduled")
            return "OtherScheduler", f"{pod.spec.scheduler_name}: {told.message if told else 'no word yet'}"
        if simulator.node_of(pod):
            return "Fits", "the scheduler would place it now"
        status = simulator.why(pod)
        return "Preempts" if simulator.nominator.node_of(pod) else status.reason, status.message

    def verdict_on_all(pods: list[Pod]) -> tuple[str, str]:
        """A gang's members can fare differently, as those above its quorum do."""
        rest = [pod for pod in pods if not simulator.node_of(pod)] or pods
        reason, message = verdict(next(filter(simulator.nominator.node_of, rest), rest[0]))
        if placed := len(pods) - len(rest):
            message = f"{placed} of {len(pods)} would be placed now; for the rest: {message}"
        return reason, message

    units: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in sorted(pending, key=lambda pod: (pod.created, pod.key)):
        units[pod.group or (pod.controller.uid if pod.controller else pod.uid, verdict(pod))].append(pod)
    rows = []
    for pods in units.values():
        first = pods[0]
        rows.append(
            Waiting(
                f"pg/{first.namespace}/{first.group.name}" if first.group else f"pod/{first.key}",
                first.group is not None,
                len(pods),
                dict(sum_of(pod.spec.requests.amounts for pod in pods)),
                first.created,
                *verdict_on_all(pods),
            )
        )
    return sorted(rows, key=lambda row: not row.is_gang)
