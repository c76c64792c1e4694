"""Keeps the accounts in step with the quotas and the snapshot, for as long as there is a quota."""

import math

from phalanx.framework import SHARES_CHANGED, Handle, Standing
from phalanx.model import ELASTIC_QUOTAS, EVERYTHING, NODES, Amounts, ElasticQuota, Node, Pod, QuotasInForce
from phalanx_plugins.quota.accounts import Account
from phalanx_plugins.quota.claimants import Claimants
from phalanx_plugins.quota.demand import needed_by
from phalanx_plugins.quota.exemptions import is_critical, is_exempt


class Ledger:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._moved = handle, handle.shares.moved
        self.governed: dict[str, Account] = {}
        """The accounts of the namespaces that have a quota."""
        # The others have accounts too, or each new quota would mean a look at every pod.
        self._accounts: dict[str, Account] = {}
        self.claimants = Claimants(handle, self.governed)
        self._in_force = QuotasInForce()
        self._capacity = _Capacity(handle)
        handle.informer(ELASTIC_QUOTAS).on_change(self._quota_changed)
        handle.informer(NODES).on_change(self._node_changed)
        handle.shares.reclaimable = self._reclaimable
        handle.nominator.has_right_of_way = self._has_right_of_way
        handle.nominator.gives_way = self._gives_way

    def _has_right_of_way(self, nominee: Pod, pod: Pod) -> bool:
        """A pod, such as a victim's replacement, may not take the room of one that it could not evict."""
        account, asked = self.governed.get(nominee.namespace), [nominee.spec.requests.amounts]
        if account is None or is_critical(pod):
            return False
        if nominee.group and not account.deciding(asked[0]):
            # A gang's head may ask for nothing that the quota names, and its workers still need it.
            specs = self._handle.nominator.by_namespace.get(nominee.namespace, ())
            asked = [spec.requests.amounts for spec in specs]
        is_guaranteed = pod.group is None and self._handle.shares.is_guaranteed(pod)
        if pod.namespace == nominee.namespace:
            return not is_guaranteed and any(map(account.covers, asked))
        enough, staying = Standing.ALL if is_guaranteed else Standing.PART, account.staying()
        return any(account.standing_of(amounts, staying) <= enough for amounts in asked)

    def _gives_way(self, nominee: Pod, pod: Pod) -> bool:
        """A borrower's room is open to another quota's guaranteed pod, which would only reclaim it."""
        lender, borrower = self.governed.get(pod.namespace), self.governed.get(nominee.namespace)
        if lender is None or borrower is None or lender is borrower:
            return False
        handle, asked = self._handle, pod.spec.requests.amounts
        # One member does not show whether a whole quorum is guaranteed.
        if needed_by(handle.gang_of(pod)) > 1 and pod.group not in self.claimants.gangs:
            return False
        # The first test is implied by the second, and far cheaper.
        if not (lender.covers(asked) and lender.covers(asked, lender.taken([pod], -math.inf))):
            return False
        if pod.spec.preemption_policy == "Never" or is_exempt(nominee, handle):
            return False
        alike = handle.nominator.by_namespace[nominee.namespace][nominee.spec]
        count = min(alike, needed_by(handle.gang_of(nominee)))
        wanted = {name: count * amount for name, amount in nominee.spec.requests.amounts.items()}
        return not lender.deciding(asked).isdisjoint(borrower.would_borrow(wanted))

    def _reclaimable(self, namespace: str, asked: Amounts) -> Amounts:
        account = self.governed.get(namespace)
        return {
            name: sum(
                each.used[name] - each.terms.min.get(name, 0)
                for each in self.governed.values()
                if each.borrows([name])
            )
            for name in (account.deciding(asked) if account and account.covers(asked) else ())
        }

    def _charge(self, pod: Pod, sign: int) -> None:
        namespace, priority = pod.namespace, pod.spec.priority
        account = self._accounts.get(namespace) or self._open(namespace)
        used, by_priority = account.used, account.by_priority
        for resource, amount in pod.held.amounts.items():
            used[resource] += sign * amount
        if account.name:
            self._moved.add(namespace)
            account.last_staying = None
        if sign > 0:
            if priority not in by_priority:
                by_priority[priority] = set()
            by_priority[priority].add(pod.uid)
            if pod.leaves_by is not None:
                account.terminating.add(pod.uid)
        else:
            account.terminating.discard(pod.uid)
            by_priority[priority].remove(pod.uid)
            if not by_priority[priority]:
                del by_priority[priority]
                self._close_if_idle(account)

    def _open(self, namespace: str) -> Account:
        return self._accounts.setdefault(namespace, Account(self._handle, namespace, self._capacity))

    def _close_if_idle(self, account: Account) -> None:
        if not (account.name or account.by_priority):
            del self._accounts[account.namespace]

    def _quota_changed(self, old: ElasticQuota | None, new: ElasticQuota | None) -> None:
        namespace = self._in_force.note(old, new)
        quota, account = self._in_force.get(namespace), self.governed.get(namespace)
        if account is None:
            account = self._adopt(namespace)
        elif quota and (quota.name, quota.terms) == (account.name, account.terms):
            return
        account.govern(quota)
        self._moved.add(namespace)
        if quota is None:
            self._release(account)
        self._handle.announce(SHARES_CHANGED)

    def _adopt(self, namespace: str) -> Account:
        snapshot = self._handle.snapshot
        if not self.governed:
            snapshot.watchers.append(self._charge)
            for pod in snapshot.pods(EVERYTHING):
                self._charge(pod, 1)
        account = self.governed[namespace] = self._open(namespace)
        self._handle.shares.join(namespace, account)
        return account

    def _release(self, account: Account) -> None:
        del self.governed[account.namespace]
        self._handle.shares.leave(account.namespace)
        self._close_if_idle(account)
        if not self.governed:
            self._handle.snapshot.watchers.remove(self._charge)
            self._accounts.clear()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._capacity and not (old and new and old.allocatable == new.allocatable):
            self._capacity.clear()
            self._moved.update(self.governed)


class _Capacity(dict[str, float]):
    """What the cluster offers of each resource. One that no node has makes no share."""

    def __init__(self, handle: Handle) -> None:
        self._snapshot = handle.snapshot

    def __missing__(self, resource: str) -> float:
        self[resource] = float(self._snapshot.nodes.allocatable(resource).sum(dtype=float)) or math.inf
        return self[resource]
