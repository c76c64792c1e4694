"""Keeps `status.used` of the ElasticQuotas that count, and warns of those that do not."""

import asyncio
from collections import Counter
from functools import partial

from phalanx.framework import ApiError
from phalanx.framework.shared import Shared
from phalanx.kube.lanes import Lane, Lanes
from phalanx.model import ELASTIC_QUOTAS, Amounts, ElasticQuota, Pod, QuotasInForce, as_quantity

_COALESCE = 1.0
# Once may be a person. More often, and another controller keeps this status by other rules.
_WRITES_OF_ONE_VALUE = 2


class QuotaStatusKeeper:
    """It counts the pods that the API server shows on nodes, since the snapshot may be in mid-trial."""

    def __init__(self, shared: Shared, lanes: Lanes) -> None:
        self._cache, self._client, self._events = shared.cache, shared.client, shared.events
        self._lanes, self._loop = lanes, asyncio.get_running_loop()
        self._quotas = QuotasInForce()
        self._used: dict[str, Counter[str]] = {}
        self._due: set[str] = set()
        self._written: dict[str, tuple[Amounts, int]] = {}
        """By the quota's UID: the last value, and how many times in a row it has been written."""
        self._ignored: set[str] = set()
        self._is_counting = False

    def start(self) -> None:
        if ELASTIC_QUOTAS in self._cache.stores:
            store = self._cache.store(ELASTIC_QUOTAS)
            store.on_change(self._quota_changed)
            for quota in store:
                self._quota_changed(None, quota)

    def _quota_changed(self, old: ElasticQuota | None, new: ElasticQuota | None) -> None:
        if not self._is_counting:
            self._is_counting = True
            self._cache.pods.on_change(self._pod_changed)
            for pod in self._cache.pods:
                self._pod_changed(None, pod)
        if old is not None and new is None:
            self._written.pop(old.uid, None)
            self._ignored.discard(old.uid)
        self._write_soon(self._quotas.note(old, new))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _held(old), _held(new)
        if before is after or (pod := new or old) is None:
            return
        used = self._used.setdefault(pod.namespace, Counter())
        used.update(after)
        used.subtract(before or {})
        if not any(used.values()):
            del self._used[pod.namespace]
        self._write_soon(pod.namespace)

    def _write_soon(self, namespace: str) -> None:
        if namespace in self._quotas.by_namespace and namespace not in self._due:
            self._due.add(namespace)
            self._loop.call_later(_COALESCE, self._line_up, namespace)

    def _line_up(self, namespace: str) -> None:
        self._due.remove(namespace)
        self._lanes.later(Lane.STATUS, (ELASTIC_QUOTAS, namespace), partial(self._write, namespace))
        counted = self._quotas.get(namespace)
        for quota in self._quotas.by_namespace.get(namespace, {}).values():
            if counted and quota is not counted and quota.uid not in self._ignored:
                self._ignored.add(quota.uid)
                note = f"it is ignored: one ElasticQuota counts in a namespace, and that is {counted.name}"
                self._events.record(ELASTIC_QUOTAS, quota, "Warning", "Duplicate", note, action="Validating")

    async def _write(self, namespace: str) -> None:
        quota = self._quotas.get(namespace)
        if quota is None or quota.terms.defect:
            return
        used = self._used.get(namespace, Counter())
        wanted = {name: used[name] for name in (*quota.terms.min, *quota.terms.max)}
        last, times = self._written.get(quota.uid, (None, 0))
        if wanted != last:
            times = 0
        if wanted == quota.used or times == _WRITES_OF_ONE_VALUE:
            return
        shown = dict.fromkeys(quota.used) | {
            name: as_quantity(name, amount) for name, amount in wanted.items()
        }
        patch = {"metadata": {"resourceVersion": quota.resource_version}, "status": {"used": shown}}
        try:
            await self._client.patch(ELASTIC_QUOTAS, quota.name, namespace, patch, "status")
        except ApiError as error:
            # The change that we missed is on its way, and will bring us back here.
            if error.status not in (404, 409):
                raise
        else:
            if (current := self._quotas.get(namespace)) and current.uid == quota.uid:
                self._written[quota.uid] = wanted, times + 1


def _held(pod: Pod | None) -> Amounts | None:
    return pod.held.amounts if pod is not None and pod.node_name and not pod.finished else None
