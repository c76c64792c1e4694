"""What the dashboard shows of a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import structs

from phalanx.model import Node
from phalanx.pictures.resources import accelerators_first, is_accelerator
from phalanx.pictures.waiting import Waiting, waiting_work
from phalanx.simulate import Simulator
from phalanx.simulate.answers.common import Result
from phalanx.simulate.answers.explain import QueueTurn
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
    notes: list[str]
    waiting: list[Waiting] | None = None
    """None until the queue has had its turn."""
    waiting_left_out: int = 0
    waiting_gangs: int = 0
    waiting_pods: int = 0


def overview(turn: QueueTurn) -> Overview:
    """Call it before the turn is taken, since that places pods."""
    simulator, config = turn.simulator, turn.simulator.config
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
    notes = [*simulator.source.notes, *turn.notes]
    return Overview(resources, list(labels), nodes, blocks, list(_quotas(simulator)), notes)


def with_waiting(before: Overview, turn: QueueTurn) -> Overview:
    waiting = waiting_work(turn)
    return structs.replace(
        before,
        waiting=waiting[:_MOST_WAITING],
        waiting_left_out=len(waiting[_MOST_WAITING:]),
        waiting_gangs=sum(each.is_gang for each in waiting),
        waiting_pods=sum(each.pods for each in waiting),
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
