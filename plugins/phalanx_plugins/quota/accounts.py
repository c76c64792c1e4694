"""What one namespace uses, and what its quota makes of that."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from itertools import chain, islice

from phalanx.framework import Handle, Standing
from phalanx.model import Amounts, ElasticQuota, Pod, QuotaTerms, is_extended, sum_of
from phalanx_plugins.quota.demand import asked_by, needed_by
from phalanx_plugins.quota.exemptions import CRITICAL

_ALL, _PART, _NONE = Standing


class Account:
    # Each placement reads another account, so it should span few cache lines.
    __slots__ = (
        "_asked",
        "_capacity",
        "_guarded",
        "_handle",
        "_maxes",
        "_mins",
        "_weight",
        "by_priority",
        "defect",
        "last_staying",
        "name",
        "named",
        "namespace",
        "terminating",
        "terms",
        "used",
    )

    def __init__(self, handle: Handle, namespace: str, capacity: Mapping[str, float]) -> None:
        self._handle, self.namespace, self._capacity = handle, namespace, capacity
        self.used: defaultdict[str, int] = defaultdict(int)
        self.by_priority: dict[int, set[str]] = {}
        """The UIDs of its placed pods."""
        self.terminating: set[str] = set()
        self.last_staying: tuple[object, Amounts] | None = None
        """Reset it whenever `used` changes."""
        self.govern(None)

    def govern(self, quota: ElasticQuota | None) -> None:
        self.name = quota.name if quota else ""
        self.terms = terms = quota.terms if quota else QuotaTerms()
        self._maxes, self._weight, self.defect = tuple(terms.max.items()), terms.weight, terms.defect
        self.named = {*terms.min, *terms.max}
        self._guarded = {*terms.min, *filter(is_extended, terms.max)}
        self.last_staying = None
        # Like pods come in runs.
        self._asked: Amounts | None = None
        self._mins: list[tuple[str, int]] = []

    def measure(self) -> float:
        """Its weighted dominant share."""
        share, capacity = 0.0, self._capacity
        for resource, amount in self.used.items():
            if (part := amount / capacity[resource]) > share:
                share = part
        return share / self._weight

    def standing(self, pods: Collection[Pod]) -> Standing:
        """Of a pod, or of what a gang needs next. A system-critical pod has a right to any room."""
        if len(pods) == 1:
            (first,) = pods
            asked = first.spec.requests.amounts
        else:
            gang = self._handle.gang_of(first := next(iter(pods)))
            asked = asked_by(islice(pods, needed_by(gang)), gang)
        return _ALL if first.spec.priority >= CRITICAL else self.standing_of(asked, self.used)

    def deciding(self, amounts: Amounts) -> AbstractSet[str]:
        """The resources that say whether work of this size is guaranteed or borrows.

        A max on cpu beside a min of GPUs is only a cap, or no GPU pod would ever be guaranteed.
        """
        return self._guarded & amounts.keys() or self.named & amounts.keys()

    def standing_of(self, asked: Amounts, taken: Amounts) -> Standing:
        """How much of what is asked the min has room for, beside what is taken."""
        mins = self._mins if asked is self._asked else self._mins_for(asked)
        standing = _ALL if mins else _NONE
        for name, least in mins:
            room = least - taken.get(name, 0)
            if room < asked[name]:
                if room <= 0:
                    return _NONE
                standing = _PART
        return standing

    def covers(self, asked: Amounts, taken: Amounts | None = None) -> bool:
        """By default, beside what is used."""
        return self.standing_of(asked, self.used if taken is None else taken) is _ALL

    def will_be_below_min(self) -> bool:
        """In any resource."""
        staying = self.staying()
        return any(staying.get(name, 0) < least for name, least in self.terms.min.items())

    def exceeds_max(self, asked: Amounts) -> bool:
        used = self.used
        for name, limit in self._maxes:  # noqa: SIM110 - a generator costs each pod twice as much
            if name in asked and used[name] + asked[name] > limit:
                return True
        return False

    def would_borrow(self, asked: Amounts) -> set[str]:
        """The resources in which this much, beside what stays, is above its min."""
        staying = self.staying()
        return {name for name, least in self._mins_for(asked) if staying.get(name, 0) + asked[name] > least}

    def borrows(self, resources: Iterable[str]) -> bool:
        return any(name in self.named and self.used[name] > self.terms.min.get(name, 0) for name in resources)

    def surplus(self) -> Counter[str]:
        """By how much it will be above its min, or below, once the pods that are leaving have gone."""
        surplus = Counter(self.staying())
        surplus.subtract(self.terms.min)
        return surplus

    def staying(self) -> Amounts:
        """What it will use once the pods that are leaving have gone."""
        if not (self.terminating or self._handle.evicting):
            return self.used
        moment = self._handle.now, len(self._handle.evicting)
        if self.last_staying is None or self.last_staying[0] != moment:
            staying = Counter(self.used)
            staying.subtract(sum_of(pod.held.amounts for pod in self.leaving()))
            self.last_staying = moment, staying
        return self.last_staying[1]

    def leaving(self) -> list[Pod]:
        evicting = (uids & self._handle.evicting for uids in self.by_priority.values())
        return list(self._pods(self.terminating.union(*evicting)))

    def taken(self, asking: Iterable[Pod], priority: float) -> Amounts:
        """What is used, plus what other nominated pods than those `asking` have from this priority up."""
        nominator = self._handle.nominator
        if self.namespace not in nominator.by_namespace:
            return self.used
        own, taken = Counter(pod.spec for pod in asking if nominator.node_of(pod)), Counter(self.used)
        for spec, count in (nominator.by_namespace[self.namespace] - own).items():
            if spec.priority >= priority:
                taken.update({name: count * amount for name, amount in spec.requests.amounts.items()})
        return taken

    def has_pods_below(self, priority: int) -> bool:
        return any(other < priority for other in self.by_priority)

    def pods(self) -> list[Pod]:
        return list(self._pods(chain.from_iterable(self.by_priority.values())))

    def _mins_for(self, asked: Amounts) -> list[tuple[str, int]]:
        self._asked = asked
        self._mins = [(name, self.terms.min.get(name, 0)) for name in self.deciding(asked)]
        return self._mins

    def _pods(self, uids: Iterable[str]) -> Iterator[Pod]:
        return filter(None, map(self._handle.snapshot.pod, uids))
