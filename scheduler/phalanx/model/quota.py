"""ElasticQuotas."""

from contextlib import suppress

import msgspec

from phalanx.model.kinds import Kind
from phalanx.model.meta import Object, Wire, read_metadata, seconds
from phalanx.model.quantity import Amounts, ResourceList, parse_amounts

WEIGHT_ANNOTATION = "phalanx.scheduling/weight"
_LIGHTEST, _HEAVIEST = 0.001, 1_000_000
# A quota spans many nodes, so it can exceed what any one offers.
_LARGEST_AMOUNT = 2**63 - 1


class QuotaTerms(msgspec.Struct, frozen=True, gc=False):
    min: Amounts = {}
    max: Amounts = {}
    weight: float = 1.0
    defect: str = ""
    """Why the spec cannot be honoured, if so. Such a quota admits nothing."""


class ElasticQuota(Object, frozen=True, kw_only=True):
    resource_version: str
    created: float
    terms: QuotaTerms
    complaints: tuple[str, ...]
    """What is wrong with it, and what is done about that."""
    used: Amounts
    """As the status shows it."""


class _Spec(Wire, frozen=True):
    min: ResourceList = {}
    max: ResourceList = {}


class _Specified(Wire, frozen=True):
    spec: _Spec = _Spec()


class _Status(Wire, frozen=True):
    used: ResourceList = {}


class _Observed(Wire, frozen=True):
    status: _Status = _Status()


def decode_quota(raw: bytes | msgspec.Raw) -> ElasticQuota:
    metadata = read_metadata(raw).metadata
    complaints: list[str] = []
    weight = _weight(metadata.annotations.get(WEIGHT_ANNOTATION, "1"), complaints)
    try:
        terms = _terms(msgspec.json.decode(raw, type=_Specified).spec, weight, complaints)
    except ValueError as error:
        terms = QuotaTerms(defect=str(error))
        complaints.append(f"{error}, so no pod is admitted")
    used = {}
    with suppress(ValueError):
        used = parse_amounts(msgspec.json.decode(raw, type=_Observed).status.used, _LARGEST_AMOUNT)
    return ElasticQuota(
        name=metadata.name,
        namespace=metadata.namespace,
        uid=metadata.uid,
        labels=metadata.labels,
        resource_version=metadata.resource_version,
        created=seconds(metadata.creation_timestamp) or 0.0,
        terms=terms,
        complaints=tuple(complaints),
        used=used,
    )


class QuotasInForce:
    """Of one namespace's quotas the oldest counts, so that every replica picks the same."""

    def __init__(self) -> None:
        self.by_namespace: dict[str, dict[str, ElasticQuota]] = {}

    def note(self, old: ElasticQuota | None, new: ElasticQuota | None) -> str:
        """Takes a change as a store reports it, and returns the namespace."""
        (namespace,) = {quota.namespace for quota in (old, new) if quota}
        quotas = self.by_namespace.setdefault(namespace, {})
        if new is not None:
            quotas[new.name] = new
        elif old is not None:
            del quotas[old.name]
        if not quotas:
            del self.by_namespace[namespace]
        return namespace

    def get(self, namespace: str) -> ElasticQuota | None:
        quotas = self.by_namespace.get(namespace, {}).values()
        return min(quotas, key=lambda quota: (quota.created, quota.name), default=None)


def _weight(text: str, complaints: list[str]) -> float:
    with suppress(ValueError):
        if _LIGHTEST <= float(text) <= _HEAVIEST:
            return float(text)
    complaints.append(
        f"{WEIGHT_ANNOTATION} is {text!r:.80}, not a number from {_LIGHTEST} to {_HEAVIEST}, so 1 is used"
    )
    return 1.0


def _terms(spec: _Spec, weight: float, complaints: list[str]) -> QuotaTerms:
    least, most = parse_amounts(spec.min, _LARGEST_AMOUNT), parse_amounts(spec.max, _LARGEST_AMOUNT)
    for name, amount in least.items():
        if amount > most.get(name, amount):
            least[name] = most[name]
            complaints.append(f"the min of {name!r:.80} is above its max, so only the max is guaranteed")
    return QuotaTerms(least, most, weight)


ELASTIC_QUOTAS = Kind(
    "scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", decode_quota, optional=True
)
