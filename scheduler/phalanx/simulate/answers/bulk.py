"""Counts copies of a pod on all nodes at once, where that must give what the scheduler would reach.

Where each node takes copies whatever the others hold, the scheduler's own filters are asked about sums that
grow by one copy a round. A gang of equal pods needs only that many places, wherever they are.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phalanx.cluster.columns import Overlay
from phalanx.framework import CycleState, Depends, Ints, Nodes
from phalanx.framework.filter_step import any_of
from phalanx.framework.runtime import Framework
from phalanx.model import PODS, Pod, Requests
from phalanx.simulate.answers.independence import SPREAD, can_count_apart, sole_spread, steps_by_node
from phalanx.simulate.helpers import stand_in
from phalanx.simulate.sieve import Sieve
from phalanx.simulate.simulator import Simulator

# So few pods are placed by the scheduler if room is left over, since scores decide which part they use.
_ALWAYS_SCORED = 2000


class Filling(NamedTuple):
    pods: dict[str, int]
    """By node."""
    leaves_room: bool
    """Whether a limit, a quota or a spread stopped it, so that scores might have chosen other nodes."""


_NOTHING = Filling({}, False)


def fill_in_bulk(simulator: Simulator, first: Sequence[Pod], second: Sequence[Pod], limit: int) -> Filling:
    """Charges the room of up to `limit` more whole copies, given the pods of two that have been placed.

    The pods must all be of one template. Whatever it cannot prove, it leaves free.
    """
    pod, size = second[0], len(second)
    sieve = Sieve(simulator.framework_of(pod), pod)
    if not can_count_apart(simulator, sieve, first, second):
        return _NOTHING
    nodes = _open_nodes(simulator, sieve)
    if spread := sole_spread(sieve):
        return _fill_domains(sieve, nodes, spread.topology_key, limit)
    copies = _fill(sieve, nodes, (limit + 1) * size)
    room = int(copies.sum()) // size
    wanted = min(room, limit, _within_quota(sieve, room * size) // size)
    if wanted < room and wanted * size <= _ALWAYS_SCORED:
        return _NOTHING
    if wanted * size < copies.sum():
        copies = _fill(sieve, nodes, wanted * size)
    taken = _by_name(sieve, copies)
    for name, number in taken.items():
        simulator.engine.put(PODS, _standing_for(pod, number, name))
    return Filling(taken, wanted < room)


def _open_nodes(simulator: Simulator, sieve: Sieve) -> Nodes:
    """Those that take one copy, and have nothing promised or held on them."""
    nodes, pod = sieve.nodes, sieve.pod
    held = [name for each in simulator.holdings().values() for name in each.amounts]
    masks = [~nodes.named(names) for _, names in sieve.state.only_nodes]
    masks += [step.refused(sieve.state, pod, nodes) for step in steps_by_node(sieve)]
    return nodes.without(any_of([*masks, nodes.named([*held, *simulator.nominator.by_node])], nodes))


def _fill(sieve: Sieve, nodes: Nodes, limit: int) -> Ints:
    """How many pods each node of the cluster takes, if they go round these nodes."""
    pod, table = sieve.pod, sieve.framework.handle.snapshot.table
    requested = Overlay(table.requested, table.by_name)
    nodes, copies = nodes.under(requested), np.zeros(len(sieve.nodes), np.int64)
    steps = [step for step in steps_by_node(sieve) if step.plugin.depends_on is Depends.AMOUNTS]
    while len(nodes) and limit:
        rows = np.arange(len(copies))[nodes.rows][:limit]
        copies[rows] += 1
        limit -= len(rows)
        for resource, amount in pod.held.amounts.items():
            requested[resource][rows] += amount
        nodes = nodes.without(any_of((step.refused(sieve.state, pod, nodes) for step in steps), nodes))
    return copies


def _fill_domains(sieve: Sieve, nodes: Nodes, topology_key: str, limit: int) -> Filling:
    """Gives each domain as many copies as the smallest takes, if the spread filter accepts the outcome.

    Under one constraint no copy makes another domain worse off, so the order does not change the count.
    """
    pod, handle = sieve.pod, sieve.framework.handle
    nodes = nodes.without(nodes.domains(topology_key) == 0)
    domains = sieve.nodes.domains(topology_key)
    room = _fill(sieve, nodes, limit + len(nodes))
    rows_by_domain: dict[int, list[int]] = {}
    for row in np.flatnonzero(room).tolist():
        rows_by_domain.setdefault(domains[row], []).append(row)
    if not rows_by_domain:
        return _NOTHING
    least = min(int(room[rows].sum()) for rows in rows_by_domain.values())
    share = min(least, _within_quota(sieve, min(limit, int(room.sum()))) // len(rows_by_domain))
    if share * len(rows_by_domain) <= _ALWAYS_SCORED:
        return _NOTHING
    copies, lasts = np.zeros_like(room), []
    with handle.transaction() as trial:
        # Spread counts pods, so here each copy needs a stand-in of its own.
        for rows in rows_by_domain.values():
            turns = sorted((turn, row) for row in rows for turn in range(min(room[row], share)))
            for turn, row in turns[:share]:
                name = sieve.nodes.at(row).name
                last = trial.place(stand_in(pod, name, pod.held, turn), name)
                copies[row] += 1
            lasts.append(last)
        if not all(_could_come_last(sieve.framework, each) for each in lasts):
            return _NOTHING
        trial.commit()
    return Filling(_by_name(sieve, copies), bool((copies < room).any()))


def _could_come_last(framework: Framework, placed: Pod) -> bool:
    snapshot = framework.handle.snapshot
    node = snapshot.view(snapshot.table.by_name[placed.node_name])
    with framework.handle.transaction() as trial:
        trial.remove(placed)
        sieve = Sieve(framework, placed.on(""))
        (spread,) = (step for step in sieve.steps if step.name == SPREAD)
        return not spread.refused(sieve.state, sieve.pod, node)[0]


def _by_name(sieve: Sieve, copies: Ints) -> dict[str, int]:
    return {node.name: number for node, number in zip(sieve.nodes, copies.tolist(), strict=True) if number}


def _within_quota(sieve: Sieve, most: int) -> int:
    """How many of so many pods PreFilter admits. A quota does not care which nodes they are on."""
    framework, pod, node_name = sieve.framework, sieve.pod, sieve.nodes.at(0).name

    def is_refused_after(placed: int) -> bool:
        with framework.handle.transaction() as trial:
            trial.place(_standing_for(pod, placed, node_name), node_name)
            return framework.pre_filter(CycleState(), pod) is not None

    return bisect_left(range(most), True, key=is_refused_after)


def _standing_for(pod: Pod, copies: int, node_name: str) -> Pod:
    """One pod that takes the room of many."""
    amounts, scored = (
        {name: each * copies for name, each in part.items()} for part in (pod.held.amounts, pod.held.scored)
    )
    return stand_in(pod, node_name, Requests(amounts, scored))
