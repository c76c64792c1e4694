"""Whether a quota has room for more."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from phalanx.framework import Handle
from phalanx.model import Amounts, Pod, as_quantity, sum_of
from phalanx_plugins.quota.accounts import Account


class Breach(NamedTuple):
    resource: str
    asked: int
    taken: int
    limit: int
    limit_name: str

    @property
    def excess(self) -> int:
        return self.asked + self.taken - self.limit

    def __str__(self) -> str:
        asked, taken, limit = (as_quantity(self.resource, n) for n in (self.asked, self.taken, self.limit))
        return f"{asked} {self.resource} on top of {taken} would exceed {self.limit_name} of {limit}"


class Limits:
    def __init__(self, handle: Handle, governed: Mapping[str, Account], is_pooled: bool) -> None:
        self._governed, self._is_pooled = governed, is_pooled
        self._nominator, self._shares = handle.nominator, handle.shares

    def breaches(self, account: Account, pods: Sequence[Pod], asked: Amounts) -> list[Breach]:
        """Only a resource that is asked for can be in breach."""
        found, taken = [], account.taken(pods, pods[0].spec.priority)
        for name, limit in account.terms.max.items():
            if name in asked and taken[name] + asked[name] > limit:
                found.append(Breach(name, asked[name], taken[name], limit, "its max"))
        if self._is_pooled and not account.covers(asked, taken):
            found += self._of_the_pool(account, asked, taken)
        return found

    def _of_the_pool(self, account: Account, asked: Amounts, taken: Amounts) -> list[Breach]:
        """scheduler-plugins' rule: quotas borrow only each other's unused min."""
        governed, found = self._governed.values(), []
        nominees = (pod for pods in self._nominator.by_node.values() for pod in pods.values())
        promised = sum_of(
            pod.spec.requests.amounts
            for pod in nominees
            if pod.namespace != account.namespace and self._shares.is_guaranteed(pod)
        )
        for name in account.named & asked.keys():
            mins = [each.terms.min[name] for each in governed if name in each.terms.min]
            others = sum(each.used[name] for each in governed if name in each.named and each is not account)
            in_all = taken[name] + others + promised.get(name, 0)
            if mins and in_all + asked[name] > sum(mins):
                found.append(Breach(name, asked[name], in_all, sum(mins), "all quotas' min"))
        return found
