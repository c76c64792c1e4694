"""Plans the evictions that give a waiting gang back the room it lent."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from phalanx.framework import CycleState, Gang, Handle, Point, Remedy, Steps, Transaction
from phalanx.model import Pod
from phalanx_plugins.preemption.plugin import DefaultPreemption
from phalanx_plugins.preemption.victims import STUCK_AFTER, is_stuck
from phalanx_plugins.reservation.overruns import Overruns

_PLACEMENTS_TO_SPARE_VICTIMS = 1000
_MESSAGE = "reservation: backfill that ran past its bound is evicted."
_CAUSE = "evicting backfill that ran past its declared run time, for the gang whose room it borrowed"
_JOINT_CAUSE = "evicting lower priorities, and backfill past its declared run time, for a waiting gang"


@dataclass
class TakeBack:
    handle: Handle
    overruns: Overruns
    gang: Gang
    pods: Sequence[Pod]
    needed: int

    def remedy(self, group_uid: str) -> Steps[Remedy]:
        """The evictions that let the gang start, or else when to ask again."""
        handle, pods = self.handle, self.pods
        if any(pod.spec.preemption_policy == "Never" for pod in pods):
            return Remedy()
        units, leaving, changes_in = self.overruns.overdue(group_uid, min(pod.priority for pod in pods))
        later = Remedy(retry_after=changes_in)
        if not (units or leaving) or handle.run_pre_filter_gang(self.gang, pods, self.needed):
            return later
        with handle.transaction() as trial:
            for pod in (*leaving, *(pod for unit in units for pod in unit)):
                trial.remove(pod)
            self._clear(trial, map(handle.nominator.node_of, pods))
            lower: Sequence[Pod] = ()
            if not (seats := (yield from self._search())):
                preemption = yield from self._preempt(trial)
                waits = filter(None, (changes_in, preemption.retry_after))
                later = Remedy(retry_after=min(waits, default=0.0), wakes=preemption.wakes)
                if not preemption.nominate or not (seats := (yield from self._search())):
                    return later
                lower = preemption.victims
            backfill = yield from self._spare_the_needless(trial, units, seats, lower)
            seats = yield from self._search()
        if not seats or not self.overruns.is_within_budgets(backfill, beside=lower):
            return later
        cause = _JOINT_CAUSE if lower else _CAUSE
        return Remedy(seats, (*lower, *backfill), _MESSAGE, STUCK_AFTER, cause=cause)

    def _preempt(self, trial: Transaction) -> Steps[Remedy]:
        """What ordinary preemption would do with the backfill gone. The trial loses its victims too."""
        handle = self.handle
        plugins = (each for each in handle.plugins(Point.POST_FILTER) if isinstance(each, DefaultPreemption))
        if (plugin := next(plugins, None)) is None:
            return Remedy()
        remedy = yield from plugin.post_filter_gang(self.gang, self.pods, self.needed)
        for pod in remedy.victims:
            trial.remove(pod)
        self._clear(trial, (remedy.nominate or {}).values())
        return remedy

    def _clear(self, trial: Transaction, node_names: Iterable[str]) -> None:
        """Counts on the room of the pods that are on their way out of these nodes."""
        handle = self.handle
        for node in filter(None, map(handle.snapshot.node, dict.fromkeys(node_names))):
            for pod in list(node.pods.values()):
                if handle.is_leaving(pod) and not is_stuck(pod, handle.now):
                    trial.remove(pod)

    def _spare_the_needless(
        self, trial: Transaction, units: list[list[Pod]], seats: dict[str, str], lower: Sequence[Pod]
    ) -> Steps[list[Pod]]:
        """Puts back the pods that can stay, and returns the others."""
        by_node = defaultdict(list)
        for pod in self.pods:
            by_node[seats.get(pod.uid)].append(pod)
        preyed_on = filter(None, {self.handle.gang_of(pod) for pod in lower})
        fallen = {gang.ref for gang in preyed_on if not self.overruns.working(gang)}
        # A search for each unit also sees rules that span nodes, but a large gang cannot afford them.
        is_small = sum(map(len, units)) * self.needed <= _PLACEMENTS_TO_SPARE_VICTIMS

        def put_back(pods: list[Pod]) -> Steps[bool]:
            checkpoint = trial.checkpoint()
            for pod in pods:
                trial.place(pod, pod.node_name)
            if is_small:
                can_stay = bool((yield from self._search()))
            else:
                names = dict.fromkeys(pod.node_name for pod in pods)
                can_stay = self._all_fit([(pod, name) for name in names for pod in by_node[name]])
            if not can_stay:
                trial.roll_back(checkpoint)
            yield
            return can_stay

        victims: list[Pod] = []
        for unit in sorted(units, key=lambda unit: (-unit[0].priority, -len(unit))):
            if unit[0].group in fallen:
                victims += unit
            elif not (yield from put_back(unit)):
                victims += yield from self._fewest_of(trial, unit, put_back)
        return victims

    def _fewest_of(
        self, trial: Transaction, unit: list[Pod], put_back: Callable[[list[Pod]], Steps[bool]]
    ) -> Steps[list[Pod]]:
        """Of a unit that cannot all stay, those that go: a whole gang only if its spare members won't do."""
        gang = self.handle.gang_of(unit[0])
        quorum = self.overruns.quorum(gang) if gang else math.inf
        if len(unit) == 1 or len(unit) <= quorum:
            return unit
        checkpoint, going = trial.checkpoint(), []
        for pod in unit:
            if not (yield from put_back([pod])):
                going.append(pod)
            if len(unit) - len(going) < quorum:
                trial.roll_back(checkpoint)
                return unit
        return going

    def _search(self) -> Steps[dict[str, str]]:
        seats = yield from self.handle.search_gang(self.gang, self.pods, self.needed, self.handle.sweep)
        return dict(list(seats.items())[: self.needed])

    def _all_fit(self, seats: Collection[tuple[Pod, str]]) -> bool:
        with self.handle.transaction() as trial:
            for pod, name in seats:
                handle, state = self.handle.serving(pod), CycleState()
                node = handle.snapshot.node(name)
                if not node or handle.run_pre_filters(state, pod) or handle.run_filters(state, pod, node):
                    return False
                trial.place(pod, name)
                if handle.reserve(trial, state, pod, name):
                    return False
        return True
