"""The domains that one gang may use, and the order in which to try them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce

import numpy as np

from phalanx.framework import Freed, Gang, Handle, Ints, Layout, Mask, NodeSet, Room, Stage
from phalanx.model import Amounts, Pod
from phalanx_plugins.domains import domain_totals
from phalanx_plugins.gang_topology.fewest import fewest_domains

_TRIES_A_PREFERRED_LEVEL = 8
_WISHED_FOR = "its preferred domains"


class Topology(Layout):
    """A domain is a number for each node, 0 for none. Racks of one name in two blocks are two racks."""

    def __init__(self, handle: Handle, gang: Gang, required: Sequence[str], preferred: Sequence[str]) -> None:
        self._handle, self._gang, self._nodes = handle, gang, handle.snapshot.nodes
        self._required = list(dict.fromkeys(required))
        self._preferred = [label for label in preferred if self._nodes.domains(label).any()]
        self.has_preferences = bool(self._preferred)
        self._settled: NodeSet | None = None
        # They stand for members that do not exist yet, and which will have to follow the first ones.
        self._min_resources = gang.group.min_resources if gang.group and not gang.started else {}
        self._required_resources = self._min_resources if required else {}

    def node_sets(self, room: Room, needed: int, free: Room | None = None) -> Iterator[NodeSet]:
        domains = self._open_domains()
        room.wakes.update(map(Freed, self._required_resources))
        hard = self._ranked(domains, room, free, needed, self._required_resources)
        if room.searched is not None:
            unsearched = domain_totals(domains, ~room.searched).tolist()
            hard = [each for each in hard if unsearched[each]]
        promised = domain_totals(domains, nominees) if (nominees := self._nominees()).any() else nominees
        # Victims may have gone, or be going, for the sake of this domain.
        leading = [most] if promised.any() and (most := int(promised.argmax())) in hard else []
        yield from (self._node_set(domains == each) for each in leading)
        if hard and self.has_preferences:
            yield from self._wishes(np.isin(domains, hard), room, free)
        yield from (self._node_set(domains == each) for each in hard if each not in leading)

    def admits(self, node_set: NodeSet, placed: Sequence[Pod]) -> bool:
        domains, lacking = self._hard_domains, Counter(self._required_resources)
        for pod in placed:
            lacking.subtract(pod.held.amounts)
        covered = _covers(domains, lacking, partial(self._within_reach, placed[0]))
        return bool(covered[domains[node_set.nodes.argmax()]])

    def shortfall(self, room: Room) -> str:
        domains, level = self._open_domains(), " and ".join(self._required)
        most = int(room.holds(domains)[1:].max())
        if not self._required:
            return f"the cluster has room for at most {most}"
        if not domains.any():
            return f"it requires one {level}, and no node has that label"
        if domain_totals(domains, self._members()).any():
            own = self._node_set(domains == domains.max()).name
            return f"its other members are in {own}, which has room for at most {most}"
        if not self._could_cover(domains, self._min_resources, room)[1:].any():
            return f"no single {level} has room for its minResources"
        return f"no single {level} has room for more than {most}"

    def scope(self, pod: Pod) -> NodeSet:
        if self._settled:
            return self._settled
        domains = self._open_domains(self._nominees(but=pod))
        if not _is_one(domains[domains > 0]):
            return NodeSet(f"every {' and '.join(self._required)}", domains > 0)
        scope = self._node_set(domains > 0)
        self._settled = scope if domain_totals(domains, self._members()).any() else None
        return scope

    def favoured(self, slots: Ints, count: int) -> Mask:
        totals = domain_totals(self._hard_domains, slots)
        if totals.max() <= count:
            slots = slots * (self._hard_domains == totals.argmax())
        return fewest_domains(self._levels, slots, self._members() > 0, count)

    @cached_property
    def _hard_domains(self) -> Ints:
        """With nothing required, the cluster is one domain."""
        return reduce(self._divided, self._required, np.ones(len(self._nodes), np.int64))

    @cached_property
    def _levels(self) -> list[Ints]:
        """Widest first."""
        levels = [self._hard_domains]
        for label in reversed(self._preferred):
            levels.append(self._divided(levels[-1], label))
        return levels

    def _divided(self, domains: Ints, label: str) -> Ints:
        values = self._nodes.domains(label)
        if domains.max(initial=0) <= 1:
            # One domain, so the label's own numbers do. Numbering pairs takes a sort.
            return domains * values
        pairs = (domains * (values.max(initial=0) + 1) + values) * ((domains > 0) & (values > 0))
        return np.unique(np.append(pairs, 0), return_inverse=True)[1][:-1]

    def _open_domains(self, nominees: Ints | None = None) -> Ints:
        """Those with the most members, which is all of them for a gang that has not started."""
        domains, members = self._hard_domains, self._members()
        if nominees is None and not members.any():
            return domains
        totals = domain_totals(domains, members)
        if nominees is not None and not totals.any():
            totals = domain_totals(domains, nominees)
        return np.where(totals[domains] == totals.max(), domains, 0)

    def _ranked(
        self, domains: Ints, room: Room, free: Room | None, needed: int, wanted: Amounts
    ) -> list[int]:
        """Those that might do, the tightest or the least to evict first among those that take as many."""
        holds = room.holds(domains) * self._could_cover(domains, wanted, room)
        holds[0] = 0
        keys = [np.bincount(domains, room.main.slots, minlength=2), -holds]
        if free:
            keys.append(-free.holds(domains))
        order = np.lexsort((*keys, ~_covers(domains, wanted, self._nodes.free)))
        return list(order[holds[order] >= needed].tolist())

    def _wishes(self, allowed: Mask, room: Room, free: Room | None) -> Iterator[NodeSet]:
        """The best domains if all members are alike; then single ones, which the filters may prove better."""
        ranked = partial(
            self._ranked, room=room, free=free, needed=len(room.pods), wanted=self._min_resources
        )
        best = self.favoured(room.main.slots * allowed, len(room.main.pods))
        # With nothing required, the tightest of the narrowest domains that will do needs no wider choice.
        is_offered = bool(self._required) or not _is_one(self._levels[-1][best])
        if is_offered and _is_one(self._hard_domains[best]) and ranked(best * 1):
            yield NodeSet(_WISHED_FOR, best, is_preference=True)
        members = self._members()
        for level in reversed(self._levels[1:]):
            totals = domain_totals(level, members)
            domains = level * (allowed & (totals[level] == totals.sum()))
            for each in ranked(domains)[:_TRIES_A_PREFERRED_LEVEL]:
                if not (is_offered and np.array_equal(domains == each, best)):
                    yield NodeSet(_WISHED_FOR, domains == each, is_preference=True)

    def _could_cover(self, domains: Ints, wanted: Amounts, room: Room) -> Mask:
        def available(resource: str) -> Ints:
            return np.maximum(self._within_reach(room.pods[0], resource), room.nodes.free(resource))

        return _covers(domains, wanted, available)

    def _within_reach(self, member: Pod, resource: str) -> Ints:
        """What later members could take, if need be from lower priorities."""
        free = self._nodes.free(resource)
        if member.spec.preemption_policy == "Never":
            return free
        return free + self._handle.snapshot.requested_below(member.priority, resource)

    def _node_set(self, nodes: Mask) -> NodeSet:
        labels = self._nodes.at(int(nodes.argmax())).node.labels
        return NodeSet(", ".join(f"{label}={labels[label]}" for label in self._required), nodes)

    def _members(self) -> Ints:
        """How many each node holds that are there to stay, with those placed on trial."""
        handle = self._handle
        placed = filter(None, map(handle.snapshot.pod, self._gang.members))
        staying = (pod for pod in placed if not handle.is_leaving(pod))
        return self._per_node(pod.node_name for pod in staying)

    def _nominees(self, but: Pod | None = None) -> Ints:
        nominator = self._handle.nominator
        waiting = self._gang.at(Stage.UNBOUND) if nominator.by_node else []
        return self._per_node(nominator.node_of(pod) for pod in waiting if not but or pod.uid != but.uid)

    def _per_node(self, names: Iterable[str]) -> Ints:
        rows = [node.row for node in map(self._handle.snapshot.node, names) if node]
        return np.bincount(np.array(rows, np.intp), minlength=len(self._nodes))


def _is_one(domains: Ints) -> bool:
    return len(domains) > 0 and bool((domains == domains[0]).all())


def _covers(domains: Ints, wanted: Amounts, available: Callable[[str], Ints]) -> Mask:
    covered = np.ones(max(domains.max(initial=0) + 1, 2), np.bool_)
    for resource, amount in wanted.items():
        covered &= np.bincount(domains, available(resource).clip(0), minlength=2) >= amount
    return covered
