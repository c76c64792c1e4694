"""Who may be evicted where there are quotas: what is borrowed can be taken back, and the rest is safe."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from phalanx.framework import BORROWED, OWN_POD_REMOVED, Handle, Ints, Remedy
from phalanx.model import Amounts, GroupRef, Pod, sum_of
from phalanx_plugins.preemption.rules import Loss, VictimRule, is_doomed
from phalanx_plugins.preemption.victims import Victims
from phalanx_plugins.quota.accounts import Account
from phalanx_plugins.quota.claimants import Claimants
from phalanx_plugins.quota.exemptions import CRITICAL, is_exempt
from phalanx_plugins.quota.rivals import RIVALS_MAY_GO, Rivals

_RECLAIMING = "reclaiming borrowed room for a pod that is within its ElasticQuota's min"


class Claim(NamedTuple):
    """The right of work that is within its quota's min to take back what others have borrowed."""

    account: Account
    taken: Amounts
    resources: AbstractSet[str]
    borrowers: Mapping[str, Account]


class QuotaRule(VictimRule):
    """Lower priorities and what the claim's borrowers run, as long as no other quota falls below its min.

    A job that lies across its quota's min could never be taken that way, and would void everyone else's
    guarantee. With `takes_straddlers` it may go, and the work that fits within the min is safe instead.
    That is only for a claim: a quota left below its min by a borrower would reclaim from it at once.
    """

    is_rationed = True

    def __init__(
        self,
        handle: Handle,
        priority: int,
        governed: Mapping[str, Account],
        namespace: str,
        claim: Claim | None,
        claimants: Claimants,
        rivals: Rivals,
        *,
        spares_own: bool,
        takes_straddlers: bool,
    ) -> None:
        super().__init__(handle, priority)
        self._governed, self._namespace, self._claim = governed, namespace, claim
        self._spares_own, self._takes_straddlers = spares_own, takes_straddlers
        self._claimants, self._rivals = claimants, rivals
        self._borrowers = claim.borrowers if claim else {}
        self._loans = [
            pod for each in self._borrowers.values() for pod in each.pods() if pod.spec.priority >= priority
        ]
        # Each is first asked for before a plan has taken anything from that account.
        self._surplus = cache(Account.surplus)
        self._safe = cache(partial(_within_min, handle))
        self.ceiling = CRITICAL if self._borrowers else priority
        self.has_met_a_straddler = False
        # It may come to be within its min.
        self.wakes = self.standing_wakes = frozenset([OWN_POD_REMOVED] if namespace in governed else [])
        if claim or self._has_lower_nominees():
            self._await_borrowing()
        handle.note_work(len(self._loans) // 40 + len(governed) // 40 * bool(claim))

    def _has_lower_nominees(self) -> bool:
        """Another quota's may have right of way now, and be victims once they are placed."""
        return any(
            spec.priority < self.priority
            for namespace, specs in self.handle.nominator.by_namespace.items()
            if namespace != self._namespace and namespace in self._governed
            for spec in specs
        )

    def _await_borrowing(self) -> None:
        if BORROWED not in self.wakes:
            self.wakes |= {BORROWED}
            self._claimants.expect(BORROWED)

    def considers(self, pod: Pod) -> bool:
        is_lower = pod.spec.priority < self.priority
        if pod.namespace == self._namespace:
            return is_lower and (not self._spares_own or self.is_leaving(pod))
        if not is_lower and (pod.namespace not in self._borrowers or is_exempt(pod, self.handle)):
            return False
        account = self._governed.get(pod.namespace) if self._takes_straddlers else None
        return account is None or pod.uid not in self._safe(account)

    def evictable(self, resource: str) -> Ints:
        nodes = (self.handle.snapshot.node(pod.node_name) for pod in self._loans)
        rows = np.array([node.row if node else -1 for node in nodes], np.intp)
        held = np.array([pod.held.amounts.get(resource, 0) for pod in self._loans], np.int64)
        amounts = super().evictable(resource).copy()
        np.add.at(amounts, rows[rows >= 0], held[rows >= 0])
        return amounts

    def is_leaving(self, pod: Pod) -> bool:
        return self.handle.is_leaving(pod)

    def awaits(self, pod: Pod, other: Pod) -> bool:
        return is_doomed(other, self.handle)

    def allows(self, loss: Loss, lost: Amounts, lacking: AbstractSet[str]) -> bool:
        account = self._governed.get(loss.namespace)
        if account is None or loss.namespace == self._namespace:
            return True
        if self._is_borrowed(loss, account, lost, lacking):
            return True
        self._await_borrowing()
        return False

    def settle(self, remedy: Remedy, pods: Sequence[Pod], victims: Victims) -> Remedy | None:
        if self._rivals.would_undo(remedy, pods):
            self.wakes |= RIVALS_MAY_GO
            return None
        if self._claim is None or all(pod.priority < self.priority for pod in remedy.victims):
            return remedy
        # A gang's plan may have seated other members than those that the claim was made for.
        account = self._claim.account
        asked = sum_of(pod.spec.requests.amounts for pod in pods if pod.uid in (remedy.nominate or ()))
        return remedy._replace(cause=_RECLAIMING) if account.covers(asked, self._claim.taken) else None

    def _is_borrowed(self, loss: Loss, account: Account, lost: Amounts, lacking: AbstractSet[str]) -> bool:
        deciding, surplus = account.deciding(loss.amounts), self._surplus(account)
        # A quota that borrows cpu does not lose its guaranteed GPUs to a pod that lacks only those.
        at_stake = deciding & lacking or deciding
        if self._claim and loss.top_priority >= self.priority:
            at_stake &= self._claim.resources
        elif not deciding:
            return True
        straddles = False
        for name in at_stake:
            left = surplus[name] - lost.get(name, 0)
            if left >= loss.amounts[name]:
                return True
            straddles |= left > 0
        self.has_met_a_straddler |= straddles
        return straddles and self._takes_straddlers


def _within_min(handle: Handle, account: Account) -> set[str]:
    """The UIDs of the most important and oldest work that fits in the min. A quorum is one piece."""
    jobs: defaultdict[GroupRef | str, list[Pod]] = defaultdict(list)
    for pod in sorted(
        account.pods(), key=lambda pod: (-pod.priority, pod.started or handle.now, pod.created, pod.name)
    ):
        if not handle.is_leaving(pod):
            jobs[pod.group or pod.uid].append(pod)
    safe, filled = set[str](), Counter[str]()
    for pods in jobs.values():
        gang, quorum = handle.gang_of(pods[0]), 1
        if gang and gang.group:
            quorum = len(pods) if gang.group.indivisible else max(gang.group.min_member - gang.succeeded, 1)
        for piece in (pods[:quorum], *([pod] for pod in pods[quorum:])):
            amounts = Loss.of(piece).amounts
            if not account.covers(amounts, filled):
                break
            filled.update(amounts)
            safe.update(pod.uid for pod in piece)
    return safe
