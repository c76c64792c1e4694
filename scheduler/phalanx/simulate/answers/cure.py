"""The smallest change that would start a pod or a gang."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

import numpy as np

from phalanx.engine.trial import RefusedError, Trial
from phalanx.framework import CycleState, Gang, Ints, Stage
from phalanx.framework.layout import Layout, NodeSet
from phalanx.framework.shapes import shapes_of
from phalanx.model import GROUP_KINDS, Amounts, Dialect, Pod
from phalanx.simulate.answers.misses import Change, Miss, more_nodes, nearest_misses
from phalanx.simulate.answers.obstacles import add_members, lift_quota, missing_parts, raise_max, way_past
from phalanx.simulate.helpers import size_of
from phalanx.simulate.sieve import FilterCount, Sieve
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.stored import kind_name

_MISSES = 5
_CUMULATIVE = ("free", "grow", "add")
# In looking for the domain that comes nearest to holding a gang.
_MOST_PLACEMENTS = 20_000
# The most members that are imagined, to see whether they would find room.
_MOST_ADDED = 2000


class Cure:
    """Seats the members that must start together. One that finds no node is given its nearest miss."""

    def __init__(self, simulator: Simulator, waiting: Sequence[Pod], gang: Gang | None) -> None:
        self._simulator, self._shared = simulator, simulator.engine.shared
        self._free_on_copies: defaultdict[str, list[Counter[str]]] = defaultdict(list)
        self.pod = waiting[0]
        self.filters: list[FilterCount] = []
        self.misses: list[Miss] = []
        self.changes: list[Change] = []
        self.alternative: Change | None = None
        quorum = gang.group.min_member - gang.started if gang and gang.group else 0
        pods = gang.at(Stage.UNBOUND) if gang and quorum > 0 else [self.pod]
        pods.sort(key=lambda pod: size_of(pod.spec.requests.amounts), reverse=True)
        self.changes += missing_parts(simulator, pods, gang, quorum)
        if not len(simulator.snapshot.nodes):
            self.changes.append(Change("grow", "add a node: there is none"))

        seated = max((count for count, _ in self._counts(gang, pods, quorum)), default=0) if quorum > 1 else 0
        with simulator.fork():
            quota = lift_quota(simulator, self.pod)
            lacking = quorum - len(pods)
            pods += add_members(simulator, pods[-1], lacking if lacking <= _MOST_ADDED else 0)
            simulator.sync()
            starting = self._make_room(gang, [simulator.api.latest(pod) or pod for pod in pods], quorum)
            self.changes += raise_max(simulator, quota, starting, gang) if quota else ()
        if not self.misses:
            self.pod = simulator.api.latest(self.pod) or waiting[0]
            self.filters = Sieve(simulator.framework_of(self.pod), self.pod).counts()[0]
        if gang and 0 < seated < quorum:
            self.alternative = self._lower_quorum(gang, gang.started + seated)

    def _counts(
        self, gang: Gang | None, pods: Sequence[Pod], quorum: int
    ) -> list[tuple[int, NodeSet | None]]:
        """How many of the pods each domain seats."""
        domains = self._domains(gang, pods, min(max(quorum, 1), len(pods)))
        return [
            (self._count(pods, each), each) for each in islice(domains, _MOST_PLACEMENTS // len(pods) + 1)
        ]

    def _domains(self, gang: Gang | None, pods: Sequence[Pod], needed: int) -> Iterator[NodeSet | None]:
        """Those that a required topology allows, if they were empty. None is the whole cluster."""
        handle = self._simulator.framework_of(self.pod).handle
        if not (gang and gang.group and gang.group.required_topology):
            yield None
        elif isinstance(layout := handle.layout(gang), Layout):
            nothing = defaultdict[str, Ints](lambda: np.zeros(handle.snapshot.table.capacity, np.int64))
            room = handle.room(pods, shapes_of(handle, pods), nothing)
            yield from (each for each in layout.node_sets(room, needed) if not each.is_preference)

    def _count(self, pods: Sequence[Pod], within: NodeSet | None) -> int:
        with Trial(self._shared) as trial:
            return sum(self._seat(trial, pod, within) for pod in pods)

    def _make_room(self, gang: Gang | None, pods: Sequence[Pod], quorum: int) -> Sequence[Pod]:
        """Returns the pods that would then start."""
        needed = min(max(quorum, 1), len(pods))
        if not (counts := self._counts(gang, pods, quorum)):
            return pods[-needed:]
        _, within = max(counts, key=itemgetter(0))
        holdings = self._simulator.holdings()
        known = {plugin: way_past(each, self._simulator.now) for plugin, each in holdings.items()}
        taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
        changes: dict[tuple[str, str], Change] = {}
        with Trial(self._shared) as trial:
            missed = [pod for pod in pods if not self._seat(trial, pod, within)]
            seated = [placement.pod for placement in trial.placements]
            for placement in trial.placements:
                taken[placement.node_name].update(placement.pod.held.amounts)
            # The smallest of those that are left over are the cheapest to make room for.
            for pod in missed[len(pods) - needed :]:
                sieve = Sieve(self._simulator.framework_of(pod), pod, within)
                misses = nearest_misses(sieve, 1 if self.filters else _MISSES, taken, known)
                if not self.filters:
                    self.pod, self.filters, self.misses = pod, sieve.counts()[0], misses
                if not misses:
                    break
                node, amounts = misses[0].node, pod.held.amounts
                for each in misses[0].changes:
                    # A later shortfall on a node includes the earlier ones, since their pods are on it.
                    changes[each.node, each.action if each.action in _CUMULATIVE else each.text] = each
                if any(each.action == "add" for each in misses[0].changes):
                    changes[node, "add"] = more_nodes(node, self._put_on_a_copy(node, amounts))
                else:
                    taken[node].update(amounts)
                    trial.place(pod, node)
        self.changes += changes.values()
        return [*reversed(seated), *reversed(missed)][:needed]

    def _put_on_a_copy(self, node: str, amounts: Amounts) -> int:
        """Returns how many copies of the node that makes."""
        copies = self._free_on_copies[node]
        if not (copies and copies[-1] >= Counter(amounts)):
            copies.append(Counter(self._simulator.snapshot.table.by_name[node].node.allocatable))
        copies[-1].subtract(amounts)
        return len(copies)

    def _seat(self, trial: Trial, pod: Pod, within: NodeSet | None) -> bool:
        framework, state, checkpoint = self._simulator.framework_of(pod), CycleState(), trial.checkpoint()
        state.within = within
        if (node := framework.choose(state, pod)) is None:
            return False
        try:
            trial.seat(framework, state, pod, node)
        except RefusedError:
            trial.roll_back(checkpoint)
            return False
        return True

    def _lower_quorum(self, gang: Gang, quorum: int) -> Change | None:
        """Offered only if the scheduler then starts the gang."""
        simulator, group = self._simulator, gang.group
        if group is None or group.ref.dialect is Dialect.NATIVE:
            return None
        with simulator.fork():
            address = kind_name(GROUP_KINDS[group.api_version]), group.namespace, group.name
            simulator.api.change(address, {"spec": {"minMember": quorum}})
            simulator.run()
            starts = gang.started >= quorum
        change = Change("lower", f"lower minMember to {quorum}", values={"minMember": str(quorum)})
        return change if starts else None
