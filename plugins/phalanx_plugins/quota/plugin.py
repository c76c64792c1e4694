"""Keeps each namespace within its ElasticQuota's max, and gives it its min."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from phalanx.framework import (
    OWN_POD_REMOVED,
    SKIP,
    Args,
    CappingPlugin,
    Change,
    Code,
    CycleState,
    Gang,
    Status,
)
from phalanx.model import Amounts, Pod
from phalanx_plugins.preemption.rules import VictimPolicy, VictimRule
from phalanx_plugins.quota.accounts import Account
from phalanx_plugins.quota.at_max import AtMaxRule
from phalanx_plugins.quota.demand import asked_by, asked_by_a_quorum_like, least_asked_by
from phalanx_plugins.quota.exemptions import is_critical
from phalanx_plugins.quota.guarantees import Claim, QuotaRule
from phalanx_plugins.quota.ledger import Ledger
from phalanx_plugins.quota.limits import Limits
from phalanx_plugins.quota.rivals import Rivals


class CapacitySchedulingArgs(Args, frozen=True):
    limit_to_sum_of_mins: bool = False
    """Whether quotas may borrow only each other's unused min, rather than any idle room."""


class CapacityScheduling(VictimPolicy, CappingPlugin):
    args: CapacitySchedulingArgs

    def setup(self) -> None:
        ledger = self.handle.common("CapacityScheduling", partial(Ledger, self.handle))
        self._governed, self._claimants = ledger.governed, ledger.claimants
        self._limits = Limits(self.handle, self._governed, self.args.limit_to_sum_of_mins)
        self._rivals = Rivals(self.handle, self._governed, self._claimants)
        self._has_limits, self._nominees = True, self.handle.nominator.by_namespace
        self.wakes_on = frozenset({OWN_POD_REMOVED, Change.POD_RESIZED})
        if self.args.limit_to_sum_of_mins:
            self.wakes_on |= {Change.POD_REMOVED}

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        account = self._governed.get(pod.namespace)
        if account is None:
            return SKIP
        asked = pod.spec.requests.amounts
        is_usual = not (self._nominees or self.args.limit_to_sum_of_mins or account.defect)
        if (is_usual and not account.exceeds_max(asked)) or not self._has_limits:
            return None
        return self._refusal(account, (pod,), asked)

    def pre_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Status | None:
        account = self._governed.get(gang.ref.namespace)
        if account is None or not self._has_limits:
            return None
        return self._refusal(account, pods, least_asked_by(pods, needed, gang), f" for {gang.ref}")

    def victim_rules(self, pods: Sequence[Pod], needed: int, priority: int) -> Iterator[VictimRule]:
        handle, namespace = self.handle, pods[0].namespace
        account, claim = self._governed.get(namespace), None
        if account is not None:
            asked = asked_by(pods[:needed], handle.gang_of(pods[0]))
            if self._limits.breaches(account, pods, asked):
                at_max = AtMaxRule(
                    handle, priority, account, self._limits, self._without_limits, self._rivals
                )
                yield at_max
                at_max.await_nodes_for(pods)
                return
            taken = account.taken(pods, -math.inf)
            if account.covers(asked, taken):
                self._claimants.note_claim(pods[0])
                resources = account.deciding(asked)
                borrowers = {name: each for name, each in self._governed.items() if each.borrows(resources)}
                claim = Claim(account, taken, resources, borrowers)
        if not self._governed or is_critical(pods[0]):
            yield VictimRule(handle, priority)
            return
        rule = partial(
            QuotaRule, handle, priority, self._governed, namespace, claim, self._claimants, self._rivals
        )
        # Its own victims' replacements would go on to reclaim, and make two evictions of one.
        has_a_choice = claim and claim.borrowers and claim.account.has_pods_below(priority)
        for spares_own in (True, False) if has_a_choice else (False,):
            yield (mild := rule(spares_own=spares_own, takes_straddlers=False))
            if claim and mild.has_met_a_straddler:
                yield rule(spares_own=spares_own, takes_straddlers=True)

    def may_take_equals(self, pod: Pod) -> bool:
        account = self._governed.get(pod.namespace)
        return account is not None and account.covers(asked_by_a_quorum_like(pod, self.handle.gang_of(pod)))

    def is_capped(self, pod: Pod) -> bool:
        account = self._governed.get(pod.namespace)
        if account is None or not account.exceeds_max(asked_by_a_quorum_like(pod, self.handle.gang_of(pod))):
            return False
        return not account.has_pods_below(pod.priority)

    def _refusal(
        self, account: Account, pods: Sequence[Pod], asked: Amounts, whom: str = ""
    ) -> Status | None:
        if account.defect:
            message = f"ElasticQuota {account.namespace}/{account.name} is invalid: {account.defect}"
            return Status.blocked("InvalidElasticQuota", message)
        breaches = self._limits.breaches(account, pods, asked)
        if not breaches:
            return None
        can_preempt = account.has_pods_below(min(pod.priority for pod in pods))
        why = "; ".join(sorted(map(str, breaches)))
        message = f"ElasticQuota {account.namespace}/{account.name} has no room{whom}: {why}"
        return Status(Code.UNSCHEDULABLE if can_preempt else Code.BLOCKED, message, "OverQuota")

    @contextmanager
    def _without_limits(self) -> Iterator[None]:
        self._has_limits = False
        try:
            yield
        finally:
            self._has_limits = True
