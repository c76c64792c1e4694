"""Which nodes can go once their pods move."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import msgspec

from phalanx.config import Config, default_config
from phalanx.framework import NodeInfo, Point
from phalanx.framework.diagnosis import summarize
from phalanx.framework.filter_step import any_of
from phalanx.manifests import InputError
from phalanx.model import CPU, MEMORY, Amounts, Pod, is_extended
from phalanx.simulate.answers.common import Result, counted, refusal_for
from phalanx.simulate.answers.disruptions import Disruptions
from phalanx.simulate.answers.keeping import Allow, pods_to_move, reason_to_keep
from phalanx.simulate.answers.present import idle_simulator, take_claims, with_waiting_gangs
from phalanx.simulate.helpers import size_of
from phalanx.simulate.sieve import CORDON, Sieve
from phalanx.simulate.simulator import Cluster, Progress, Simulator, as_objects, no_progress


class Move(Result, frozen=True):
    pod: str
    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    has_controller: bool
    """If not, nothing makes the pod again once it is evicted."""


class Compression(Result, frozen=True):
    nodes: list[str]
    """In the order to drain them, which is emptiest first."""
    moves: list[Move]
    """No pod moves twice, or to a node that goes."""
    kept: dict[str, str]
    """Why each other node stays."""
    notes: list[str]


def compress(
    cluster: Cluster,
    config: Config | None = None,
    *,
    allow: Collection[str] = (),
    max_limit: int = 0,
    exclude_nodes: Collection[str] = (),
    progress: Progress = no_progress,
) -> Compression:
    """The plan is to cordon all of `nodes`, and then to drain and delete one after another."""
    if unknown := sorted(set(allow) - set(Allow)):
        raise InputError("allow", f"expected {', '.join(Allow)}, not {unknown[0]!r:.80}")
    objects, config = as_objects(cluster), config or default_config()
    simulator = with_waiting_gangs(objects, config, exclude_nodes)
    claims = take_claims(simulator)
    nodes = sorted(simulator.snapshot.nodes, key=lambda node: (_fullness(node), len(node.pods), node.name))
    kept = {node.name: reason for node in nodes if (reason := reason_to_keep(simulator, node, allow))}
    kept = claims.reasons | kept
    # The first plan opens nodes only as they are needed, which packs them better than the scheduler will
    # when all that stay are open from the start. The second is played that way, and drops what then fails.
    unscored = idle_simulator(objects, _without_scores(config), exclude_nodes)
    for each in (unscored, simulator):
        claims.put_into(each)
    candidates = [node.name for node in nodes if node.name not in kept]
    plan = _Plan(unscored, candidates, claims.anywhere, max_limit, progress)
    if plan.moves:
        kept |= plan.kept
        plan = _Plan(simulator, plan.nodes, claims.anywhere, max_limit, progress)
    notes = claims.notes
    if bare := sum(not move.has_controller for move in plan.moves):
        notes.append(f"no controller would make {counted(bare, 'moved pod')} again")
    return Compression(plan.nodes, plan.moves, dict(sorted((kept | plan.kept).items())), notes)


class _Plan:
    """Cordons the candidates and drains the emptiest. A pod with no room reopens the fullest it fits."""

    def __init__(
        self, simulator: Simulator, candidates: Sequence[str], held: Amounts, limit: int, progress: Progress
    ) -> None:
        self._simulator = simulator
        self.nodes: list[str] = []
        self.moves: list[Move] = []
        self.kept: dict[str, str] = {}
        self._closed = dict.fromkeys(candidates)
        self._cordoned_before = {node.name for node in simulator.snapshot.nodes if node.node.unschedulable}
        disruptions = Disruptions(simulator, held)
        for name in candidates:
            simulator.api.cordon(name, True)
        for name in candidates:
            progress(1)
            if name in self.kept:
                continue
            del self._closed[name]
            node = simulator.snapshot.table.by_name[name]
            pods = pods_to_move(node)
            cost = disruptions.cost(node, pods)
            if 0 < limit == len(self.nodes):
                self._keep(name, f"the limit of {counted(len(self.nodes), 'node')} was reached")
            elif obstacle := disruptions.obstacle(pods, cost) or self._drain(name, pods):
                self._keep(name, obstacle)
            else:
                disruptions.spend(cost)

    def _keep(self, name: str, reason: str) -> None:
        self.kept[name] = reason
        self._closed.pop(name, None)
        self._simulator.api.cordon(name, name in self._cordoned_before)

    def _drain(self, name: str, pods: list[Pod]) -> str:
        """Returns what stands in the way, if anything does."""
        simulator, reopened = self._simulator, set[str]()
        pods.sort(key=lambda pod: size_of(pod.held.amounts), reverse=True)
        with simulator.fork() as fork:
            waiting = moved = [simulator.renew_pod(pod) for pod in pods]
            simulator.remove_node(name)
            simulator.run()
            while waiting := [pod for pod in waiting if not simulator.node_of(pod)]:
                other = next(filter(None, (self._fullest_closed_for(pod, reopened) for pod in waiting)), "")
                if not other:
                    return f"pod {waiting[0].key} has nowhere to go: {self._refusal(waiting[0])}"
                reopened.add(other)
                simulator.api.cordon(other, False)
                simulator.run()
            fork.commit()
        moves = [Move(pod.key, name, simulator.node_of(pod), pod.controller is not None) for pod in moved]
        targets = {move.target for move in moves}
        for unused in reopened - targets:
            simulator.api.cordon(unused, True)
        # A pod that tolerates the cordon may also have gone to a node that was not reopened.
        for target in targets & self._closed.keys():
            self._keep(target, "its room is needed for the pods of other nodes")
        self.nodes.append(name)
        self.moves += moves
        return ""

    def _refusal(self, pod: Pod) -> str:
        """The scheduler's would blame the plan's own cordons, and hide why those nodes were not reopened."""
        simulator = self._simulator
        message = refusal_for(simulator, [pod])
        sieve = Sieve(simulator.framework_of(pod), simulator.api.latest(pod) or pod)
        if sieve.refusal or not self._closed:
            return message
        left, counts = sieve.nodes.full(True), Counter[str]()
        for plugin, reasons, refused in sieve.verdicts():
            if plugin == CORDON:
                refused = refused & sieve.nodes.named(self._cordoned_before)
            counts.update({reason: int((mask & refused & left).sum()) for reason, mask in reasons.items()})
            left = left & ~refused
        return message if left.any() else summarize(len(sieve.nodes), counts)

    def _fullest_closed_for(self, pod: Pod, reopened: Collection[str]) -> str:
        sieve = Sieve(self._simulator.framework_of(pod), self._simulator.api.latest(pod) or pod)
        refusals = (each.refused for each in sieve.verdicts() if each.plugin != CORDON)
        refused, infos = any_of(refusals, sieve.nodes), self._simulator.snapshot.table.by_name
        for name in reversed(self._closed) if not refused.all() else ():
            if not (refused[infos[name].row] or name in reopened or name in self._cordoned_before):
                return name
        return ""


def _without_scores(config: Config) -> Config:
    unscored = {Point.PRE_SCORE: (), Point.SCORE: ()}
    return replace(config, profiles=tuple(replace(p, order={**p.order, **unscored}) for p in config.profiles))


def _fullness(node: NodeInfo) -> float:
    offered = node.node.allocatable.items()
    return max(
        (
            node.requested.get(resource, 0) / amount
            for resource, amount in offered
            if amount and (resource in (CPU, MEMORY) or is_extended(resource))
        ),
        default=0.0,
    )
