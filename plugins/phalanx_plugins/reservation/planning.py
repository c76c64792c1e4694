"""Finds the room for a gang that will drain soonest.

Amounts put the pods in the order in which their leaving helps. A trial then takes the fewest of them, from
the front, after which the real search places the gang. Each `yield` stands for about one placement of work.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from functools import reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from phalanx.framework import CycleState, Handle, Mask, Nodes, Steps, Transaction
from phalanx.model import Amounts, Pod, Requests
from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.bounds import NEVER
from phalanx_plugins.reservation.openings import Delay, openings
from phalanx_plugins.reservation.rivalry import Reach, Rivalry, within

_MOST_SPECS_SCREENED = 8
_NODES_A_STEP = 2
_PODS_A_STEP = 8


class Plan(NamedTuple):
    amounts: dict[str, Amounts]
    """What the members would take of each node."""
    awaited: dict[str, list[Pod]]
    """By node, the pods that must end first."""
    rivalry: Rivalry


class _Departure(NamedTuple):
    order: tuple[Delay, bool]
    pods: list[Pod]
    shape: Requests | None = None
    seats: int = 0


def plan_hold(applicant: Applicant, held: Collection[str]) -> Steps[Plan | None]:
    """Of nodes that drain alike, those already `held` are preferred."""
    handle, rivalry = applicant.handle, Rivalry(applicant.pods)
    departures = yield from _survey(applicant, rivalry, held)
    fewest = _fewest_by_amounts(applicant, departures)
    if fewest is None:
        return None
    with handle.transaction() as trial:
        _seat_weaker_nominees(applicant, trial)
        seats, gone = yield from _fewest_on_trial(applicant, trial, departures, fewest)
        yield from _roll_back(trial, 0)
    return (yield from _plan_from(applicant, rivalry, seats, gone)) if seats else None


def _survey(applicant: Applicant, rivalry: Rivalry, held: Collection[str]) -> Steps[list[_Departure]]:
    handle, forecast, shapes = applicant.handle, applicant.forecast, applicant.shapes
    everywhere = handle.snapshot.nodes
    # A gang that no node could ever serve is refused before any filter is asked.
    if not _could_take(applicant.needed, shapes, dict.fromkeys(shapes, everywhere)):
        return []
    usable = {}
    for shape, pods in shapes.items():
        usable[shape] = everywhere[_usable(handle, pods)]
        yield
    if not _could_take(applicant.needed, shapes, usable):
        return []
    departures = []
    for shape, nodes in usable.items():
        for index, node in enumerate(nodes):
            is_new = node.name not in held
            for delay, pods, seats in openings(node, shape.amounts, len(shapes[shape]), forecast):
                departures.append(_Departure((delay, is_new), pods, shape, seats))
            if not index % _NODES_A_STEP:
                yield
    for index, node in enumerate(everywhere):
        delay = Delay()
        rivals = [(forecast.end_of(pod), pod) for pod in node.pods.values() if rivalry.reach(pod)]
        for end, pod in sorted(rivals, key=itemgetter(0)):
            if end != NEVER:
                delay = delay.plus(end)
                departures.append(_Departure((delay, node.name not in held), [pod]))
        if not index % (4 * _NODES_A_STEP):
            yield
    return sorted(departures, key=itemgetter(0))


def _usable(handle: Handle, pods: Sequence[Pod]) -> Mask:
    """Spares the trial most nodes that no departure would open to these pods."""
    everywhere = handle.snapshot.nodes
    samples = {pod.spec: pod for pod in pods}.values()
    usable = everywhere.full(len(samples) > _MOST_SPECS_SCREENED)
    for pod in samples if len(samples) <= _MOST_SPECS_SCREENED else ():
        serving, state = handle.serving(pod), CycleState()
        if serving.run_pre_filters(state, pod):
            return everywhere.full(True)
        usable |= serving.diagnose(state, pod).resolvable
        with serving.dry_run(state, pod, everywhere) as run:
            usable |= run.passing()
    return usable


def _could_take(needed: int, shapes: Mapping[Requests, Sized], nodes: Mapping[Requests, Nodes]) -> bool:
    """Whether the nodes for each shape would take enough members if they were empty."""
    for shape, pods in shapes.items():
        counts = (nodes[shape].allocatable(name) // amount for name, amount in shape.amounts.items())
        needed -= min(int(np.minimum(reduce(np.minimum, counts), len(pods)).sum()), len(pods))
    return needed <= 0


def _fewest_by_amounts(applicant: Applicant, departures: Sequence[_Departure]) -> int | None:
    unseated = {shape: len(pods) for shape, pods in applicant.shapes.items()}
    missing = applicant.needed
    for count, departure in enumerate(departures, 1):
        if departure.shape is not None:
            seats = min(departure.seats, unseated[departure.shape])
            unseated[departure.shape] -= seats
            missing -= seats
            if missing <= 0:
                return count
    return None


def _seat_weaker_nominees(applicant: Applicant, trial: Transaction) -> None:
    """The filters ignore them, but to hold their room would waste the evictions that made it."""
    nominator = applicant.handle.nominator
    for name, nominees in nominator.by_node.items():
        for pod in nominees.values():
            if not nominator.keeps_out(pod, applicant.leader):
                trial.place(pod, name)


def _fewest_on_trial(
    applicant: Applicant, trial: Transaction, departures: Sequence[_Departure], fewest: int
) -> Steps[tuple[dict[str, str], set[str]]]:
    """The members' nodes and the UIDs of the pods that went, by doubling and then halving."""
    handle, snapshot, sweep = applicant.handle, applicant.handle.snapshot, applicant.sweep
    checkpoints = [trial.checkpoint()]

    def attempt(count: int) -> Steps[dict[str, str]]:
        del checkpoints[count + 1 :]
        yield from _roll_back(trial, checkpoints[-1])
        for departure in departures[len(checkpoints) - 1 : count]:
            for pod in departure.pods:
                if snapshot.pod(pod.uid):
                    trial.remove(pod)
                    if not trial.checkpoint() % _PODS_A_STEP:
                        yield
            checkpoints.append(trial.checkpoint())
        return (yield from handle.search_gang(applicant.gang, applicant.pods, applicant.needed, sweep))

    too_few, enough = fewest - 1, fewest
    while not (seats := (yield from attempt(enough))):
        if enough == len(departures):
            return {}, set()
        # Where so many domains have failed, the trials are costly and most likely in vain.
        too_few, enough = enough, len(departures) if sweep.is_turn_over else min(2 * enough, len(departures))
    while too_few + 1 < enough:
        middle = (too_few + enough) // 2
        if sooner := (yield from attempt(middle)):
            seats, enough = sooner, middle
        else:
            too_few = middle
    return seats, {pod.uid for departure in departures[:enough] for pod in departure.pods}


def _roll_back(trial: Transaction, checkpoint: int) -> Iterator[None]:
    while trial.checkpoint() > checkpoint:
        trial.roll_back(max(trial.checkpoint() - _PODS_A_STEP, checkpoint))
        yield


def _plan_from(applicant: Applicant, rivalry: Rivalry, seats: dict[str, str], gone: set[str]) -> Steps[Plan]:
    """Keeps just the quorum's room, and just the departures that bear on it."""
    snapshot, forecast = applicant.handle.snapshot, applicant.forecast
    members = {pod.uid: pod for pod in applicant.pods}
    amounts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for uid, name in list(seats.items())[: applicant.needed]:
        amounts[name].update(members[uid].spec.requests.amounts)
    awaited: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
    for node in filter(None, map(snapshot.node, amounts)):
        leaving = [pod for pod in node.pods.values() if pod.uid in gone]
        first = next(openings(node, amounts[node.name], 1, forecast, leaving), None)
        awaited[node.name] = {pod.uid: pod for pod in (first.pods if first else leaving)}
        yield
    seated = snapshot.nodes.named(amounts)
    near: dict[Reach, Mask] = {}
    for pod in filter(None, map(snapshot.pod, sorted(gone))):
        if (reach := rivalry.reach(pod)) and (home := snapshot.node(pod.node_name)):
            if reach not in near:
                near[reach] = within(reach, seated, snapshot.nodes)
            if near[reach][home.row]:
                awaited[home.name][pod.uid] = pod
    return Plan(dict(amounts), {name: list(pods.values()) for name, pods in awaited.items()}, rivalry)
