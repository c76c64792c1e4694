"""What is asked about: a pod, or the templates that make up one gang."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import msgspec

from phalanx.framework.ports import Manifest
from phalanx.manifests import InputError, Objects, Template, templates_of
from phalanx.model import GROUP_KINDS, GROUP_LABEL, Pod, object_key
from phalanx.model.dialects import VOLCANO_ANNOTATIONS
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.store import POD
from phalanx.simulate.stored import address_of, kind_name

_MAX_PODS = 100_000
# What tells one gang from its copies, be it in labels, in annotations or in selectors.
_IDENTITIES = frozenset(
    {GROUP_LABEL, *VOLCANO_ANNOTATIONS, "podGroupName"}
    | {f"{prefix}{key}" for prefix in ("", "batch.kubernetes.io/") for key in ("job-name", "controller-uid")}
)

Wanted = Sequence[Template] | Sequence[Manifest]


@dataclass(frozen=True)
class Workload:
    title: str
    parts: tuple[tuple[Template, int], ...]
    """Each template, with how many of its pods one copy has."""
    group: Manifest | None = None

    @property
    def size(self) -> int:
        return sum(pods for _, pods in self.parts)


def workloads_of(wanted: Wanted, cluster: Objects, all_replicas: bool = False) -> list[Workload]:
    """Templates that join one PodGroup are one workload. Objects beside manifests are added to `cluster`."""
    templates = [each for each in wanted if isinstance(each, Template)]
    templates += templates_of([each for each in wanted if not isinstance(each, Template)], cluster)
    if not templates:
        raise InputError("", "there is no Pod, and nothing with a pod template")
    joined: dict[object, list[Template]] = {}
    for template in templates:
        joined.setdefault(address_of(template.group) if template.group else template.title, []).append(
            template
        )
    return [_workload(each, all_replicas) for each in joined.values()]


def group_names(workloads: Iterable[Workload]) -> set[tuple[str, str]]:
    return {address_of(each.group)[1:] for each in workloads if each.group}


def _workload(templates: list[Template], all_replicas: bool) -> Workload:
    first = templates[0]
    if (group := first.group) is None:
        workload = Workload(first.title, ((first, max(first.replicas, 1) if all_replicas else 1),))
    else:
        quorum = GROUP_KINDS[group["apiVersion"]].decode(msgspec.json.encode(group)).min_member
        # One template stands for every member.
        least = quorum if len(templates) == 1 else 1
        parts = tuple((each, max(each.replicas, least)) for each in templates)
        workload = Workload(
            f"PodGroup {object_key(first.namespace, group['metadata']['name'])}", parts, group
        )
    if workload.size > _MAX_PODS:
        raise InputError(workload.title, f"has {workload.size:,} pods, and the limit is {_MAX_PODS:,}")
    return workload


class Copier:
    """Adds copies of a workload to a simulation, each with names of its own."""

    def __init__(self, simulator: Simulator, workload: Workload) -> None:
        self._simulator, self._api, self.workload = simulator, simulator.api, workload
        self._copies = count()
        self._makers = [(self._pods_of(template), pods) for template, pods in workload.parts]

    def add(self) -> list[Pod]:
        rename: Callable[[Manifest], Manifest] | None = None
        if group := self.workload.group:
            suffix = self._free_suffix(group)
            rename = partial(_renamed, suffix=suffix)
            metadata = {**group["metadata"], "name": group["metadata"]["name"] + suffix}
            metadata["uid"] += suffix
            self._simulator.add(group | {"metadata": metadata, "status": {}})
        return [make(rename) for make, pods in self._makers for _ in range(pods)]

    def _free_suffix(self, group: Manifest) -> str:
        """The first copy is the group itself, unless that has members already."""
        kind, namespace, name = address_of(group)
        gangs = self._simulator.engine.shared.cache.gangs
        while True:
            if number := next(self._copies):
                if not self._api.peek(kind, f"{name}-{number}", namespace):
                    return f"-{number}"
            elif not any(gang.members for ref, gang in gangs.items() if ref[:2] == (namespace, name)):
                return ""

    def _pods_of(self, template: Template) -> Callable[[Callable[[Manifest], Manifest] | None], Pod]:
        replicas = self._unused_replicas(template)

        def make(rename: Callable[[Manifest], Manifest] | None) -> Pod:
            pod, claims = next(replicas)
            new_claims = [
                each for each in claims if address_of(each) not in self._api.by_kind[kind_name(each)]
            ]
            return self._simulator.add(*new_claims, rename(pod) if rename else pod)[0]

        return make

    def _unused_replicas(self, template: Template) -> Iterator[tuple[Manifest, list[Manifest]]]:
        replicas = map(template.replica, count())
        return (each for each in replicas if address_of(each[0]) not in self._api.by_kind[POD])


def _renamed(value: Any, suffix: str) -> Any:
    if not suffix or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_renamed(each, suffix) for each in value]
    if isinstance(key := value.get("key"), str) and key in _IDENTITIES and "values" in value:
        return value | {"values": [f"{each}{suffix}" for each in value["values"]]}
    return {
        key: each + suffix if key in _IDENTITIES and isinstance(each, str) else _renamed(each, suffix)
        for key, each in value.items()
    }
