"""Where a pod, or a whole gang, fits now."""

from collections.abc import Collection

from phalanx.config import Config
from phalanx.simulate.answers.common import Result, refusal_for
from phalanx.simulate.answers.present import let_gangs_go_first, with_waiting_gangs
from phalanx.simulate.sieve import FilterCount, Sieve
from phalanx.simulate.simulator import Cluster, Simulator, as_objects
from phalanx.simulate.workloads import Copier, Wanted, Workload, group_names, workloads_of


class Fit(Result, frozen=True):
    name: str
    is_gang: bool
    fits: bool
    nodes: list[str]
    """Sorted: every node that would take the pod, or those that the gang would use."""
    placements: dict[str, str]
    """The node that the scheduler would choose for each pod."""
    filters: list[FilterCount]
    """For the pod, or for one member by itself: one that finds no node, if there is such a member."""
    message: str
    """What the pods that stay pending would be told."""


class Fits(Result, frozen=True):
    fits: bool
    nodes: list[str]
    """Those that are in the answer for every workload."""
    workloads: list[Fit]
    notes: list[str]


def fits(
    cluster: Cluster, wanted: Wanted, config: Config | None = None, *, exclude_nodes: Collection[str] = ()
) -> Fits:
    """Each workload is tried alone, after the gangs that wait. Nothing is evicted for it."""
    objects = as_objects(cluster)
    workloads = workloads_of(wanted, objects)
    simulator = with_waiting_gangs(objects, config, exclude_nodes, but_for=group_names(workloads))
    notes = let_gangs_go_first(simulator)
    answers = [_fit(simulator, workload) for workload in workloads]
    common = set(answers[0].nodes).intersection(*(each.nodes for each in answers))
    return Fits(all(each.fits for each in answers), sorted(common), answers, notes)


def _fit(simulator: Simulator, workload: Workload) -> Fit:
    with simulator.fork():
        pods = Copier(simulator, workload).add()
        simulator.sync()
        pods = [simulator.api.latest(pod) or pod for pod in pods]
        shapes = {pod.spec: pod for pod in reversed(pods)}.values()
        counted = [Sieve(simulator.framework_of(pod), pod).counts() for pod in shapes]
        filters, passing = min(counted, key=lambda each: len(each[1]))
        simulator.run()
        placements = {pod.key: node for pod in pods if (node := simulator.node_of(pod))}
        message = refusal_for(simulator, pods)
    is_gang = workload.group is not None
    nodes = passing if placements and not is_gang else sorted(set(placements.values()))
    return Fit(workload.title, is_gang, bool(placements), nodes, placements, filters, message)
