"""Fills accelerator nodes one at a time, strands no accelerator, and sends other pods elsewhere."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Args,
    CycleState,
    Depends,
    Ints,
    Nodes,
    Plugin,
    Point,
    PreScorePlugin,
    ScorePlugin,
    Status,
)
from phalanx.model import CPU, MEMORY, POD_SLOTS, Pod, Requests, is_extended
from phalanx_plugins.image_locality import ImageLocality
from phalanx_plugins.node_resources.balanced import NodeResourcesBalancedAllocation
from phalanx_plugins.node_resources.fit import NodeResourcesFit
from phalanx_plugins.node_resources.weights import are_default
from phalanx_plugins.topology_spread.plugin import PodTopologySpread

# Twice as fast as double precision, and plenty for a score out of 100.
_Floats = NDArray[np.float32]

# Stranding, breaking up and leaving idle count the same, and add up to between these.
_LEAST_HARM, _MOST_LESSER_HARM = -1, 3
# A starved accelerator serves nobody, so that outweighs any difference in those three together.
_STARVING = _MOST_LESSER_HARM - _LEAST_HARM
_MOST_HARM = _MOST_LESSER_HARM + _STARVING


class AcceleratorPackingArgs(Args, frozen=True):
    resources: tuple[str, ...] = (
        "*/gpu",
        "nvidia.com/gpu.shared",
        "nvidia.com/mig-*",
        "gpu.intel.com/i915",
        "gpu.intel.com/xe",
        "google.com/tpu",
        "aws.amazon.com/neuron*",
        "habana.ai/gaudi",
    )
    """The extended resources that are accelerators. `*` stands for any text."""
    override_scoring_strategy: bool = False
    """Whether to pack even though the profile has a `scoringStrategy` of its own."""


@dataclass(frozen=True, eq=False)
class _Fleet:
    """Hashed by identity, since it is part of every key."""

    accelerators: tuple[str, ...] = ()
    shares: tuple[tuple[str, float], ...] = ()
    """What an accelerator is taken to need: a pod slot, and the cpu and memory there is for each."""
    largest: float = 1.0
    """The most accelerators on one node."""
    has_plain_nodes: bool = True


class AcceleratorPacking(PreScorePlugin, ScorePlugin):
    args: AcceleratorPackingArgs
    depends_on = Depends.AMOUNTS

    def setup(self) -> None:
        self._snapshot = self.handle.snapshot
        self._fleet, self._surveyed = _Fleet(), -1
        self._is_host = self._snapshot.nodes.full(False)
        self._key: tuple[Requests | None, _Fleet] = None, self._fleet

    def start(self) -> None:
        """Finds the scores that nobody asked for, which would otherwise spread what this packs."""
        scorers = self.handle.plugins(Point.SCORE)

        def named(test: Callable[[Plugin], bool]) -> tuple[str, ...]:
            return tuple(plugin.name for plugin in scorers if test(plugin))

        fit = named(lambda each: isinstance(each, NodeResourcesFit))
        self._least_allocated = named(lambda each: each.name in fit and each.args.scoring_strategy.is_default)
        self._balance = named(
            lambda each: (
                isinstance(each, NodeResourcesBalancedAllocation) and are_default(each.args.resources)
            )
        )
        self._defaults = fit + named(
            lambda each: isinstance(each, NodeResourcesBalancedAllocation | ImageLocality)
        )
        self._with_default_spread = self._defaults + named(
            lambda each: isinstance(each, PodTopologySpread) and each.args.defaulting_type == "System"
        )
        is_overruled = fit != self._least_allocated and not self.args.override_scoring_strategy
        self._stands_aside = is_overruled or self not in scorers

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if self._surveyed != self._snapshot.nodes_version:
            self._survey_again()
        fleet = self._fleet
        if not fleet.accelerators:
            return SKIP
        # On accelerator nodes, the balance that matters is part of this score.
        if not pod.spec.requests.amounts.keys().isdisjoint(fleet.accelerators):
            state.skipped_scorers += self._balance + self._least_allocated
        elif not fleet.has_plain_nodes:
            state.skipped_scorers += self._balance
        elif not np.count_nonzero(self._is_host[nodes.rows]):
            return SKIP
        has_own_spread = pod.spec.topology_spread_constraints
        state.tie_breakers = self._defaults if has_own_spread else self._with_default_spread
        return None

    def score_key(self, pod: Pod) -> Hashable:
        # A profile may have turned PreScore off.
        if self._surveyed != self._snapshot.nodes_version:
            self._survey_again()
        # The very same tuple spares a run of like pods the look-up.
        if self._key[0] is not pod.spec.requests or self._key[1] is not self._fleet:
            self._key = pod.spec.requests, self._fleet
        return self._key

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        accelerators, shares, largest = self._fleet.accelerators, self._fleet.shares, self._fleet.largest
        if not accelerators:
            return np.zeros(len(nodes), np.int64)
        asked = pod.spec.requests.amounts
        wanted = sum(asked.get(name, 0) for name in accelerators)
        installed, idle = _total(nodes.allocatable, accelerators), _total(nodes.free, accelerators)
        # NumPy compares with an array several times faster than with a number.
        zero = np.zeros(len(nodes), np.float32)
        left = np.maximum(idle - wanted, zero)
        # Each host resource, free and asked for, in the accelerators that it would serve.
        hosts = [
            (nodes.free(name).astype(np.float32) / share, np.float32(asked.get(name, 0)) / share)
            for name, share in shares
        ]
        served_before = np.maximum(reduce(np.minimum, (free for free, _ in hosts)), zero)
        served = np.maximum(reduce(np.minimum, (free - taken for free, taken in hosts)), zero)
        unserved = np.maximum(left - served, zero)
        # Below zero if the pod uses an accelerator that was as good as stranded.
        stranded = _saturating(unserved - np.maximum(idle - served_before, zero))
        broken_up = left * (idle == installed) / largest
        if wanted:
            is_last = reduce(np.logical_or, (free < 2 * taken for free, taken in hosts))
            starved = np.maximum(1 - served, zero) * (is_last & (left > 0))
        else:
            # Small pods add up, and harm a whole node only by what they strand.
            starved, broken_up = unserved / np.maximum(left, zero + 1), broken_up * stranded
        harm = _STARVING * starved + stranded + broken_up + _saturating(left)
        scores: _Floats = (_MOST_HARM - harm) * ((MAX_SCORE - 1) / (_MOST_HARM - _LEAST_HARM))
        if self._fleet.has_plain_nodes:
            scores[installed == 0] = MAX_SCORE
        return scores.astype(np.int64)

    def _survey_again(self) -> None:
        """Keeps the old fleet, and so the cached scores, if the change to the nodes made no difference."""
        fleet = _Fleet() if self._stands_aside else self._survey()
        self._fleet = self._fleet if vars(fleet) == vars(self._fleet) else fleet
        self._surveyed = self._snapshot.nodes_version

    def _survey(self) -> _Fleet:
        nodes = self._snapshot.nodes
        accelerators = tuple(
            name
            for name in filter(is_extended, self._snapshot.resources)
            if any(fnmatchcase(name, each) for each in self.args.resources) and nodes.allocatable(name).any()
        )
        if not accelerators:
            return _Fleet()
        installed = _total(nodes.allocatable, accelerators)
        self._is_host = installed > 0
        hosts = nodes[self._is_host]
        totals = {name: float(hosts.allocatable(name).sum(dtype=float)) for name in (CPU, MEMORY)}
        shares = tuple(
            (name, total / float(installed.sum(dtype=float))) for name, total in totals.items() if total
        )
        return _Fleet(
            accelerators, (*shares, (POD_SLOTS, 1.0)), float(installed.max()), len(hosts) < len(nodes)
        )


def _total(column: Callable[[str], Ints], resources: tuple[str, ...]) -> _Floats:
    return reduce(np.add, (column(name).astype(np.float32) for name in resources))


def _saturating(count: _Floats) -> _Floats:
    """Between -1 and 1: the first accelerator counts half."""
    return count / (abs(count) + 1)
