"""Reads the jobs of a replay from the pods of a cluster."""

import math
from collections.abc import Hashable, Mapping, Sequence

from phalanx.manifests import InputError
from phalanx.model import GROUP_KINDS, Pod
from phalanx.model.durations import Duration
from phalanx.model.runtime import RUNTIME_ANNOTATION
from phalanx.simulate.helpers import belongs_to_node, is_pending
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.stored import kind_name
from phalanx.simulate.timeline import Job

ARRIVAL_ANNOTATION = "phalanx.scheduling/replay-arrival"
DURATION_ANNOTATION = "phalanx.scheduling/replay-duration"


def beginning(pods: Sequence[Pod], everything: bool) -> float | None:
    """When the first pod that is to be placed was created, if any says so."""
    return min((pod.created for pod in pods if pod.created and (everything or is_pending(pod))), default=None)


def take_jobs(simulator: Simulator) -> list[Job]:
    """Each gang, and each lone pod, is a job. Waiting pods leave the cluster until they arrive."""
    members: dict[Hashable, list[Pod]] = {}
    for pod in simulator.api.pods():
        if not (pod.finished or pod.terminating or belongs_to_node(pod)):
            members.setdefault(pod.group or pod.uid, []).append(pod)
    return [_job(simulator, pods) for pods in members.values()]


def _job(simulator: Simulator, pods: Sequence[Pod]) -> Job:
    api, first = simulator.api, pods[0]
    gang = simulator.engine.shared.cache.gang_of(first)
    group = gang.group if gang else None
    name = f"pg/{group.key}" if group else first.key
    annotations = {**first.annotations, **(group.annotations if group else {})}
    arrival = _seconds(name, annotations, ARRIVAL_ANNOTATION)
    if arrival is None:
        arrival = max(min(pod.created for pod in pods) - simulator.now, 0.0)
    duration = _seconds(name, annotations, DURATION_ANNOTATION, RUNTIME_ANNOTATION)
    manifests = [simulator.take_pod(pod) for pod in pods if not pod.node_name]
    if group:
        manifests.insert(
            0, api.find((kind_name(GROUP_KINDS[group.api_version]), group.namespace, group.name))
        )
    running = [pod for pod in pods if pod.node_name]
    return Job(
        name, 0.0 if running else arrival, math.inf if duration is None else duration, manifests, running
    )


def _seconds(owner: str, annotations: Mapping[str, str], *keys: str) -> float | None:
    for key in keys:
        if key in annotations:
            try:
                return float(Duration.parse(annotations[key]))
            except ValueError as error:
                raise InputError(f"{owner}: {key}", str(error)) from None
    return None
