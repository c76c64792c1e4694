"""Extenders: services that have a say in filtering, scoring, preemption or binding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from phalanx.cluster.arrays import Ints
from phalanx.cluster.nodes import Nodes
from phalanx.framework.diagnosis import Diagnosis
from phalanx.model import Pod

EXTENDERS = "extenders"
"""Stands in a diagnosis where a plugin's name would."""


class ExtenderError(Exception):
    """The extender could not be reached, or reported an error, or its answer made no sense."""


class Filtered(NamedTuple):
    passed: list[str]
    failed: Mapping[str, str]
    """The reason for each node."""
    unresolvable: Mapping[str, str]


class Extender(Protocol):
    """Failures raise ExtenderError."""

    name: str
    ignorable: bool
    filters: bool
    prioritizes: bool
    preempts: bool
    binds: bool

    def is_interested(self, pod: Pod) -> bool: ...

    async def filter(self, pod: Pod, nodes: Sequence[str]) -> Filtered: ...

    async def prioritize(self, pod: Pod, nodes: Sequence[str]) -> Mapping[str, int]:
        """Weighted, and on the same scale as the plugins' scores."""

    async def preempt(self, pod: Pod, victims: Mapping[str, Sequence[Pod]]) -> Mapping[str, Sequence[str]]:
        """Of the proposed nodes, those that it accepts, each with the UIDs of the victims it wants there."""

    async def bind(self, pod: Pod, node_name: str) -> None: ...


@dataclass
class Advice:
    """What the extenders said about one pod. It serves for one cycle."""

    passed: frozenset[str] = frozenset()
    reasons: dict[str, str] = field(default_factory=dict)
    unresolvable: set[str] = field(default_factory=set)
    scores: dict[str, int] = field(default_factory=dict)

    def scores_of(self, nodes: Nodes) -> Ints:
        return nodes.numbers(lambda node: self.scores.get(node.name, 0))

    def explain(self, diagnosis: Diagnosis, nodes: Nodes) -> None:
        """Accounts for those of the nodes that the extenders did not pass."""
        for node in nodes.without(nodes.named(self.passed)):
            diagnosis.plugins.add(EXTENDERS)
            diagnosis.reasons[self.reasons.get(node.name) or "node(s) were not passed by an extender"] += 1
            diagnosis.resolvable[node.row] = node.name not in self.unresolvable
