"""A borrower evicts nobody for room that another quota's waiting, guaranteed work would take from it.

The evictions would be in vain. If the victims are its own quota's, they would then be guaranteed and reclaim
in their turn, without end.
"""

import heapq
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from phalanx.framework import Change, CycleState, Handle, Remedy, Transaction, Wakes, at_once
from phalanx.model import Pod
from phalanx_plugins.preemption.victims import is_stuck
from phalanx_plugins.quota.accounts import Account
from phalanx_plugins.quota.claimants import WITHDRAWN, Claimants
from phalanx_plugins.quota.demand import asked_by, needed_by
from phalanx_plugins.quota.exemptions import is_exempt

RIVALS_MAY_GO: Wakes = frozenset({Change.POD_PLACED, WITHDRAWN})
_REHEARSED_AT_MOST = 16


class _Rival(NamedTuple):
    account: Account
    pods: Sequence[Pod]
    needed: int = 1


class Rivals:
    def __init__(self, handle: Handle, governed: Mapping[str, Account], claimants: Claimants) -> None:
        self._handle, self._governed, self._claimants = handle, governed, claimants

    def would_undo(self, remedy: Remedy, pods: Sequence[Pod]) -> bool:
        """If so, the pods should wait for RIVALS_MAY_GO."""
        handle, account = self._handle, self._governed.get(pods[0].namespace)
        if account is None or not remedy.victims:
            return False
        seats = remedy.nominate or {}
        seated = [pod.on(seats[pod.uid]) for pod in pods if pod.uid in seats]
        asked = asked_by(seated, handle.gang_of(pods[0]))
        if account.covers(asked):
            return False
        with handle.nominator.set_aside(self._displaced_by(seated)), handle.transaction() as trial:
            for gone in self._gone_by_then(remedy, account):
                trial.remove(gone)
            borrowed = account.would_borrow(asked)
            for pod in seated:
                trial.place(pod, pod.node_name)
            left_out = self._seat(trial, self._in_turn(trial, pods[0], borrowed))
            is_undone = any(self._fits_instead_of(seated, rival) for rival in left_out)
        if is_undone:
            self._claimants.expect(WITHDRAWN)
        return is_undone

    def _displaced_by(self, seated: Sequence[Pod]) -> list[Pod]:
        """The nominees that will lose their nodes to the plan."""
        nominator, by_node = self._handle.nominator, {pod.node_name: pod for pod in seated}
        pairs = ((other, pod) for name, pod in by_node.items() for other in nominator.pods_on(name))
        return [other for other, pod in pairs if not nominator.keeps_out(other, pod)]

    def _gone_by_then(self, remedy: Remedy, own: Account) -> list[Pod]:
        """The victims, and the pods that are leaving the plan's nodes or the borrower's quota."""
        handle = self._handle
        nodes = filter(None, map(handle.snapshot.node, dict.fromkeys((remedy.nominate or {}).values())))
        gone = [pod for node in nodes for pod in node.pods.values() if handle.is_leaving(pod)]
        gone += [*remedy.victims, *own.leaving()]
        return list({pod.uid: pod for pod in gone if not is_stuck(pod, handle.now)}.values())

    def _in_turn(self, trial: Transaction, borrower: Pod, borrowed: set[str]) -> Iterator[_Rival]:
        """As the queue would take them. Each is judged once those before it in its quota have their seats."""
        others = (each for each in self._governed.values() if each.namespace != borrower.namespace)
        accounts = sorted(filter(Account.will_be_below_min, others), key=Account.measure) if borrowed else ()
        lines = (self._able_to_take(trial, account, borrower, borrowed) for account in accounts)
        manned = (chain([first], line) for line in lines if (first := next(line, None)))
        return heapq.merge(
            *islice(manned, _REHEARSED_AT_MOST),
            key=lambda rival: (-rival.pods[0].priority, rival.account.measure(), rival.pods[0].created),
        )

    def _able_to_take(
        self, trial: Transaction, account: Account, borrower: Pod, borrowed: set[str]
    ) -> Iterator[_Rival]:
        handle = self._handle
        waiting = handle.shares.waiting_in(account.namespace)
        handle.note_work(len(waiting) // 10)
        for pod in account.leaving() if waiting else ():
            if not is_stuck(pod, handle.now):
                trial.remove(pod)
        for rival in filter(_has_a_claim, self._without_room(account, waiting)):
            first = rival.pods[0]
            at_stake = account.deciding(asked_by(rival.pods[: rival.needed], None)) & borrowed
            may_reclaim = first.spec.preemption_policy != "Never" and not is_exempt(borrower, handle)
            if (at_stake and may_reclaim) or first.priority > borrower.priority:
                yield rival

    def _without_room(self, account: Account, waiting: list[Collection[Pod]]) -> Iterator[_Rival]:
        """A quorum, and once that has room each further member."""
        handle, nominator = self._handle, self._handle.nominator
        for pods in map(list, waiting):
            needed = needed_by(handle.gang_of(pods[0]))
            if needed > 1 and sum(bool(nominator.node_of(pod)) for pod in pods) < needed:
                if len(pods) >= needed:
                    yield _Rival(account, pods, needed)
                if not any(handle.snapshot.pod(pod.uid) for pod in pods):
                    continue
            for pod in pods:
                if not (nominator.node_of(pod) or handle.snapshot.pod(pod.uid)):
                    yield _Rival(account, [pod])

    def _seat(self, trial: Transaction, rivals: Iterator[_Rival]) -> Iterator[_Rival]:
        """Places those that fit. Yields one of each kind that does not, before later ones use up its min."""
        left_out: set[object] = set()
        rehearsed = 0
        for rival in rivals:
            kind = rival.account, rival.pods[0].spec, rival.needed
            if kind not in left_out:
                seats = self._seats_of(rival)
                for pod, node_name in seats:
                    trial.place(pod, node_name)
                if not seats:
                    left_out.add(kind)
                    yield rival
                if (rehearsed := rehearsed + 1) == _REHEARSED_AT_MOST:
                    return

    def _fits_instead_of(self, seated: Sequence[Pod], rival: _Rival) -> bool:
        with self._handle.transaction() as trial:
            for pod in seated:
                trial.remove(pod)
            return bool(self._seats_of(rival))

    def _seats_of(self, rival: _Rival) -> list[tuple[Pod, str]]:
        """Empty if it does not fit."""
        _, pods, needed = rival
        handle, gang = self._handle.serving(pods[0]), self._handle.gang_of(pods[0])
        if gang is None or needed == 1:
            node = handle.find_node(CycleState(), pods[0])
            return [(pods[0], node.name)] if node else []
        nodes = at_once(handle.search_gang(gang, pods, needed))
        return [(pod, nodes[pod.uid]) for pod in pods if pod.uid in nodes][:needed]


def _has_a_claim(rival: _Rival) -> bool:
    account, pods, needed = rival
    return account.covers(asked_by(pods[:needed], None), account.taken(pods, -math.inf))
