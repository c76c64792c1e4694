"""The nodes where evictions would let one pod in, cheapest first."""

import heapq
from collections.abc import Callable, Collection, Iterator
from itertools import chain

import numpy as np

from phalanx.framework import CycleState, Diagnosis, DryRun, Handle, Mask, NodeInfo, Nodes, summarize
from phalanx.model import POD_SLOTS, Pod
from phalanx_plugins.preemption.victims import Choice, Lineup, Victims

_NO_VICTIMS = "No preemption victims found for incoming pod"
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
# Bounds on weighing nodes again: to find cheaper victims, and to keep a budget.
_RECHECKS_FOR_COST = 2000
_RECHECKS_FOR_BUDGETS = 6000


class Candidates:
    """Like kube-scheduler, it looks from a random node on until it has enough to choose from.

    The nodes named in `first` are looked at before the others, and those in `avoid` never.
    """

    def __init__(
        self,
        handle: Handle,
        victims: Victims,
        state: CycleState,
        pod: Pod,
        diagnosis: Diagnosis,
        enough: Callable[[int], int],
        first: Collection[str] = (),
        avoid: Collection[str] = (),
    ) -> None:
        self._handle, self._victims, self._state, self._pod = handle, victims, state, pod
        everywhere = handle.snapshot.nodes
        self._failures = Diagnosis(everywhere.full(False))
        nodes = everywhere[diagnosis.resolvable & (victims.rule.evictable(POD_SLOTS) > 0)]
        resolvable = int(np.count_nonzero(diagnosis.resolvable))
        self._failures.reasons.update(
            {_NOT_HELPFUL: len(everywhere) - resolvable, _NO_VICTIMS: resolvable - len(nodes)}
        )
        if avoid:
            nodes = nodes.without(nodes.named(avoid))
        if len(nodes):
            with handle.dry_run(state, pod, nodes) as run:
                nodes = run.promising(victims.rule.ceiling, self._failures)
        rows = np.arange(len(everywhere))[nodes.rows] if len(nodes) else np.empty(0, np.intp)
        self._unseen = np.roll(rows, -handle.random.randrange(len(rows))) if len(rows) else rows
        if first:
            self._unseen = self._unseen[np.argsort(~everywhere.named(first)[self._unseen], kind="stable")]
        self._enough = max(enough(resolvable), 1)
        self._heap: list[Choice] = []
        self._refused: list[NodeInfo] = []
        """Nodes that were of no use since the last seat, but may be after one elsewhere (skew, say)."""
        self._doubtful: list[NodeInfo] = []
        """Those that were of no use before the last seat."""
        self._seats = self._rechecks = 0

    @property
    def message(self) -> str:
        """Why there is none."""
        return summarize(len(self._failures.resolvable), self._failures.reasons)

    def ranked(self) -> list[Choice]:
        self._look_further()
        return sorted(self._heap)

    def best(self, state: CycleState, pod: Pod, seats: int) -> Choice | None:
        """For the next of several like pods, as things stand now that so many members have seats."""
        self._state, self._pod = state, pod
        snapshot = self._handle.snapshot
        if seats != self._seats:
            self._seats = seats
            for refused in self._refused:
                self._doubtful.insert(self._handle.random.randrange(len(self._doubtful) + 1), refused)
            self._refused.clear()
        while True:
            if not self._heap or self._heap[0].cost.broken_budgets:
                self._look_further()
            self._look_again()
            if not self._heap:
                return None
            node = snapshot.node(heapq.heappop(self._heap).node_name)
            # It is back in the heap after this, since the node may take another pod too.
            for choice in self._consider(snapshot.view(node)) if node else ():
                if self._heap[0] is choice and not (choice.cost.broken_budgets and len(self._unseen)):
                    return choice

    def _look_again(self) -> None:
        """All the doubtful nodes while that is affordable, then random ones until one will do."""
        while self._doubtful and (
            not self._heap
            or self._rechecks
            < (_RECHECKS_FOR_BUDGETS if self._heap[0].cost.broken_budgets else _RECHECKS_FOR_COST)
        ):
            count = min(max(_RECHECKS_FOR_COST - self._rechecks, 1), len(self._doubtful))
            self._rechecks += count
            self._consider(self._handle.snapshot.view(*(self._doubtful.pop() for _ in range(count))))

    def _look_further(self) -> None:
        found, everywhere = 0, self._handle.snapshot.nodes
        hopeless = self._hopeless()
        while len(self._unseen) and (found < self._enough or self._heap[0].cost.broken_budgets):
            count = self._enough - found if found < self._enough else self._enough
            rows, self._unseen = self._unseen[:count], self._unseen[count:]
            self._refused += everywhere.at_rows(rows[hopeless[rows]])
            found += len(self._consider(everywhere.at_rows(rows[~hopeless[rows]])))

    def _consider(self, nodes: Nodes) -> list[Choice]:
        """Adds the nodes' choices to the heap, and returns them."""
        weighed = dict(chain.from_iterable(map(self._weigh, self._batches(nodes))))
        choices = list(filter(None, weighed.values()))
        for choice in choices:
            heapq.heappush(self._heap, choice)
        if len(weighed) < len(nodes) and not self._handle.is_local(self._state):
            self._refused += (info for info in nodes if info not in weighed)
        return choices

    def _batches(self, nodes: Nodes) -> list[Nodes]:
        """Most pods that could go are nothing to the preemptor's affinity or spread."""
        if len(nodes) < 2 or self._handle.is_local(self._state):
            return [nodes] if len(nodes) else []
        self._handle.note_work(len(nodes))
        with self._handle.dry_run(self._state, self._pod, nodes) as run:
            return run.batches(self._victims.rule.considers)

    def _hopeless(self) -> Mask:
        """Where affinity or spread refuses whatever goes, there is no need to look at the pods."""
        handle, everywhere = self._handle, self._handle.snapshot.nodes
        if not len(self._unseen) or handle.is_local(self._state):
            return everywhere.full(False)
        with handle.dry_run(self._state, self._pod, everywhere.at_rows(self._unseen)) as run:
            return run.beyond_help(self._victims.rule.considers, self._failures)

    def _weigh(self, nodes: Nodes) -> Iterator[tuple[NodeInfo, Choice | None]]:
        """The nodes where evictions make room, with None if they would take more than the ration."""
        victims = self._victims
        with self._handle.dry_run(self._state, self._pod, nodes) as run:
            lineups = self._lineups(run)
            evicted = self._evicted(run, list(lineups.values()))
        self._failures.reasons[_NO_VICTIMS] += evicted.count([])
        for (info, lineup), pods in zip(lineups.items(), evicted, strict=True):
            if pods:
                choice = victims.choice(info.name, pods, lineup)
                is_allowed = not victims.rule.is_rationed or victims.is_within_ration(choice, info, self._pod)
                self._failures.reasons[_NO_VICTIMS] += not is_allowed
                yield info, choice if is_allowed else None

    def _lineups(self, run: DryRun) -> dict[NodeInfo, Lineup]:
        """A ration often leaves most nodes too little to free. The run drops those, and they get none."""
        victims, pod = self._victims, self._pod
        going = {info: victims.evictable(info.pods.values()) for info in run.nodes}
        if not victims.rule.is_rationed:
            return {info: victims.lineup(pods) for info, pods in going.items()}
        self._handle.note_work(sum(map(len, going.values())) // 2)
        going = {info: victims.within_reach(pods, info, pod) for info, pods in going.items()}
        if len(going) > 1:
            run.narrow(list(chain.from_iterable(going.values())), self._failures)
        return {info: victims.rationed(victims.lineup(going[info]), info, pod) for info in run.nodes}

    def _evicted(self, run: DryRun, lineups: list[Lineup]) -> list[list[Pod] | None]:
        """Takes each lineup off its node, then puts back those for which there is room.

        A node has None if the pod does not fit even with all gone.
        """
        if not lineups:
            return []
        for lineup in lineups:
            for other in lineup.pods:
                run.remove(other)
        evicted: dict[int, list[Pod]] = {index: [] for index in np.flatnonzero(run.passing()).tolist()}
        # Reasons are told only if no node will do.
        if len(evicted) < len(lineups) and not self._heap:
            run.explain(self._failures)
        for turn in range(max((len(lineups[index].pods) for index in evicted), default=0)):
            returning = [(i, lineups[i].pods[turn]) for i in evicted if turn < len(lineups[i].pods)]
            for _, other in returning:
                run.add(other)
            passing = run.passing().tolist()
            for index, other in returning:
                if not passing[index]:
                    run.remove(other)
                    evicted[index].append(other)
        return list(map(evicted.get, range(len(lineups))))
