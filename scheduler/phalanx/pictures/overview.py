"""What the dashboard shows of a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from phalanx.config import Config
from phalanx.manifests import Objects
from phalanx.model import Node
from phalanx.pictures.resources import accelerators_first, is_accelerator
from phalanx.pictures.waiting import Waiting, waiting_work
from phalanx.simulate import Options, Simulator
from phalanx.simulate.answers.common import Result, notes_on
from phalanx.simulate.answers.usage import measured_resources
from phalanx.simulate.helpers import taint_text
from phalanx.simulate.node_copies import PASSING_TAINTS
from phalanx.simulate.quotas import quotas_in_force

_MOST_WAITING = 200


class NodeUse(Result, frozen=True):
    name: str
    labels: list[int]
    """Places in the overview's list."""
    closed: str
    """Why its state keeps new pods off, if it does."""
    pods: int
    allocatable: list[int]
    requested: list[int]
    """Both in the order of the overview's resources."""


class QuotaUse(Result, frozen=True):
    namespace: str
    used: dict[str, int]
    min: dict[str, int]
    max: dict[str, int]
    defect: str


class Overview(Result, frozen=True):
    resources: list[str]
    labels: list[tuple[str, str]]
    nodes: list[NodeUse]
    blocks: dict[str, dict[int, int]]
    """For each accelerator: how many open nodes have exactly so many free."""
    quotas: list[QuotaUse]
    waiting: list[Waiting]
    waiting_left_out: int
    waiting_gangs: int
    waiting_pods: int
    notes: list[str]


def overview(objects: Objects, config: Config) -> Overview:
    served = {profile.scheduler_name for profile in config.profiles}
    options = Options(pending_pods=lambda pod: pod.spec.scheduler_name in served, preemption="planned")
    simulator = Simulator(objects, config, options)
    resources = accelerators_first(measured_resources(simulator.snapshot.nodes), config)
    labels: dict[tuple[str, str], int] = {}
    nodes = [
        NodeUse(
            info.name,
            [labels.setdefault(label, len(labels)) for label in info.node.labels.items()],
            _why_closed(info.node),
            len(info.pods),
            [info.node.allocatable.get(resource, 0) for resource in resources],
            [info.requested.get(resource, 0) for resource in resources],
        )
        for info in sorted(simulator.snapshot.nodes, key=lambda info: info.name)
    ]
    blocks = {
        name: _blocks(nodes, index) for index, name in enumerate(resources) if is_accelerator(name, config)
    }
    quotas = list(_quotas(simulator))
    # This comes last, since it places pods.
    waiting = waiting_work(simulator)
    return Overview(
        resources,
        list(labels),
        nodes,
        blocks,
        quotas,
        waiting[:_MOST_WAITING],
        len(waiting[_MOST_WAITING:]),
        sum(each.is_gang for each in waiting),
        sum(each.pods for each in waiting),
        [*objects.notes, *notes_on(simulator)],
    )


def _why_closed(node: Node) -> str:
    if node.unschedulable:
        return "cordoned"
    barring = (each for each in node.taints if each.effect != "PreferNoSchedule")
    return next((taint_text(each) for each in barring if each.key in PASSING_TAINTS), "")


def _blocks(nodes: list[NodeUse], index: int) -> dict[int, int]:
    free = Counter(node.allocatable[index] - node.requested[index] for node in nodes if not node.closed)
    return {size: count for size, count in sorted(free.items()) if size > 0}


def _quotas(simulator: Simulator) -> Iterator[QuotaUse]:
    used = defaultdict[str, Counter[str]](Counter)
    for node in simulator.snapshot.table.by_name.values():
        for pod in node.pods.values():
            used[pod.namespace].update(pod.held.amounts)
    for namespace, quota in quotas_in_force(simulator).items():
        terms = quota.terms
        named = accelerators_first(sorted({*terms.min, *terms.max}), simulator.config)
        amounts = {name: used[namespace][name] for name in named}
        yield QuotaUse(namespace, amounts, dict(terms.min), dict(terms.max), terms.defect)
