"""Short forms of the wordiest parts of a manifest."""

from collections.abc import Mapping, Sequence
from typing import Any

from phalanx.testing.builders import Manifest

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Weighted = Sequence[tuple[int, Manifest]]


def taint(key: str, value: str = "", effect: str = "NoSchedule") -> Manifest:
    """A taint, or the toleration that answers exactly that taint."""
    return {"key": key, "value": value, "effect": effect}


def node_term(key: str, operator: str, *values: str) -> Manifest:
    """A node selector term with one requirement, on a label or on `metadata.name`."""
    field = "matchFields" if key == "metadata.name" else "matchExpressions"
    return {field: [{"key": key, "operator": operator, "values": list(values)}]}


def node_affinity(*required: Manifest, preferred: Weighted = ()) -> Manifest:
    """A pod's `affinity`. Combine it with `pod_affinity` by `|`."""
    rules: Manifest = {_REQUIRED: {"nodeSelectorTerms": list(required)}} if required else {}
    rules[_PREFERRED] = [{"weight": weight, "preference": term} for weight, term in preferred]
    return {"nodeAffinity": rules}


def pod_term(topology_key: str, labels: Mapping[str, str], **fields: Any) -> Manifest:
    """A pod affinity term. Other keywords are raw fields, such as `namespaces`."""
    return {"topologyKey": topology_key, "labelSelector": {"matchLabels": dict(labels)}, **fields}


def pod_affinity(
    *, near: Sequence[Manifest] = (), apart: Sequence[Manifest] = (), preferred: Weighted = ()
) -> Manifest:
    """A pod's `affinity`. A preferred term with a negative weight is anti-affinity."""

    def rules(required: Sequence[Manifest], sign: int) -> Manifest:
        wishes = [{"weight": abs(n), "podAffinityTerm": term} for n, term in preferred if n * sign > 0]
        return {_REQUIRED: list(required), _PREFERRED: wishes}

    return {"podAffinity": rules(near, 1), "podAntiAffinity": rules(apart, -1)}


def spread(
    topology_key: str, labels: Mapping[str, str], max_skew: int = 1, *, hard: bool = True, **fields: Any
) -> Manifest:
    """One of a pod's `topologySpreadConstraints`. Other keywords are raw fields, such as `minDomains`."""
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return pod_term(topology_key, labels, maxSkew=max_skew, whenUnsatisfiable=when, **fields)
