"""The cluster as new work finds it: waiting gangs have had their turn, and may have started or hold room."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from phalanx.config import Config, default_config
from phalanx.manifests import Objects
from phalanx.model import PODS, Amounts, Pod, Requests
from phalanx.model.requests import sum_of
from phalanx.simulate.answers.common import counted, notes_on
from phalanx.simulate.helpers import is_pending, stand_in
from phalanx.simulate.options import Options
from phalanx.simulate.simulator import Simulator


def idle_simulator(
    objects: Objects,
    config: Config,
    exclude_nodes: Collection[str],
    pending_pods: bool | Callable[[Pod], bool] = False,
) -> Simulator:
    """One that evicts nothing, and by default places only what it is given."""
    options = Options(
        exclude_nodes=exclude_nodes,
        ignore_pods_on_excluded_nodes=True,
        pending_pods=pending_pods,
        preemption="off",
    )
    return Simulator(objects, config, options)


def with_waiting_gangs(
    objects: Objects,
    config: Config | None,
    exclude_nodes: Collection[str],
    but_for: Collection[tuple[str, str]] = (),
) -> Simulator:
    """Of the pending pods it has only the profiles' gangs. `but_for` has namespaces and names."""
    config = config or default_config()
    served = {profile.scheduler_name for profile in config.profiles}

    def may_hold_room(pod: Pod) -> bool:
        is_other_gang = pod.group is not None and pod.group[:2] not in but_for
        return is_other_gang and pod.spec.scheduler_name in served and not pod.nominated_node

    return idle_simulator(objects, config, exclude_nodes, may_hold_room)


def let_gangs_go_first(simulator: Simulator) -> list[str]:
    """Returns notes on what that did, and on what the answer leaves out."""
    simulator.run()
    notes = notes_on(simulator)
    if waiting := sum(not simulator.nominator.node_of(pod) for pod in simulator.left_out):
        notes.append(f"room that {counted(waiting, 'pending pod')} may take is counted as free")
    if simulator.binds:
        notes.append(f"room is taken for {counted(simulator.binds, 'pod')} of gangs that can start now")
    return notes + [f"room is held for {each.gang}, which waits" for each in simulator.holdings().values()]


class Claims(NamedTuple):
    """The room that gangs would take or hold, fixed so that it stays where it is while other pods move."""

    pods: list[Pod]
    """They stand on that room."""
    reasons: dict[str, str]
    """By node."""
    anywhere: Amounts
    """For `minResources`."""
    notes: list[str]

    def put_into(self, simulator: Simulator) -> None:
        for pod in self.pods:
            simulator.engine.put(PODS, pod)
        simulator.sync()


def take_claims(simulator: Simulator) -> Claims:
    """The waiting gangs have their turn, and then leave the cluster."""
    waiting = list(filter(is_pending, simulator.api.pods()))
    pods, reasons, anywhere = [], {}, Counter[str]()
    with simulator.fork():
        notes = let_gangs_go_first(simulator)
        for pod in waiting:
            if node := simulator.node_of(pod):
                pods.append(stand_in(pod, node, pod.held))
                reasons[node] = f"{pod.group} can start on it now"
        for holding in simulator.holdings().values():
            member = next(pod for pod in waiting if pod.group == holding.gang)
            for node, amounts in holding.amounts.items():
                pods.append(stand_in(member, node, Requests(amounts, member.held.scored)))
                reasons[node] = f"its room is held for {holding.gang}"
            gang = simulator.engine.shared.cache.gangs[holding.gang]
            if gang.group and not gang.started:
                anywhere += Counter(gang.group.min_resources) - Counter(sum_of(holding.amounts.values()))
        for framework in simulator.engine.shared.frameworks.values():
            anywhere.update(framework.gang_plugin.held() if framework.gang_plugin else {})
    for pod in waiting:
        simulator.remove_pod(pod)
    return Claims(pods, reasons, anywhere, notes)
