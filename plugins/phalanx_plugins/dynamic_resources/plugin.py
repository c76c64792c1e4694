"""A pod runs only where each of its resource claims is allocated, or can be."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from phalanx.framework import (
    MAX_SCORE,
    SKIP,
    Args,
    Change,
    CycleState,
    Depends,
    Diagnosis,
    Gang,
    Ints,
    Mask,
    Nodes,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    Remedy,
    ReservePlugin,
    ScorePlugin,
    Shape,
    ShapingPlugin,
    Status,
)
from phalanx.model import Duration, Pod, PodSpec
from phalanx.model.devices import DEVICE_CLASSES, RESOURCE_SLICES
from phalanx_plugins.dynamic_resources.demand import ClaimError, UnsupportedError
from phalanx_plugins.dynamic_resources.entry import claim_keys
from phalanx_plugins.dynamic_resources.fitting import Fitting
from phalanx_plugins.dynamic_resources.ledger import DEVICES_FREED
from phalanx_plugins.dynamic_resources.leftovers import watch_leftovers
from phalanx_plugins.dynamic_resources.needs import Need, Needs
from phalanx_plugins.dynamic_resources.remedies import remedy_for
from phalanx_plugins.dynamic_resources.screening import screen
from phalanx_plugins.dynamic_resources.verdicts import LEAST_STEPS, Column, Verdicts
from phalanx_plugins.dynamic_resources.writer import Writer
from phalanx_plugins.node_terms import well_formed

_UNAVAILABLE = "resourceclaim not available on the node"
# The search holds up everything else, so it gets far less time than it is offered, and never without end.
_STEPS_A_SECOND = 2000
_LONGEST_TIMEOUT = 60.0


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: Duration = Duration(10)


class DynamicResources(
    PreEnqueuePlugin,
    PreFilterPlugin,
    ShapingPlugin,
    PostFilterPlugin,
    PreScorePlugin,
    ScorePlugin,
    ReservePlugin,
    PreBindPlugin,
):
    args: DynamicResourcesArgs
    depends_on = Depends.NODE_AND_PODS
    preempts = False
    # The ledger wakes a pod when one of its own claims changes.
    wakes_on = frozenset(
        {DEVICES_FREED, DEVICE_CLASSES, RESOURCE_SLICES, Change.NODE_LABELS, Change.POD_REMOVED}
    )

    def setup(self) -> None:
        handle = self.handle
        seconds = min(self.args.filter_timeout or _LONGEST_TIMEOUT, _LONGEST_TIMEOUT)
        self._steps = max(int(seconds * _STEPS_A_SECOND), LEAST_STEPS)
        self._writer = handle.common(Writer, lambda: Writer(handle))
        self._ledger = self._writer.ledger
        self._needs = Needs(handle, self._ledger)
        self._fitting = Fitting(handle, self._ledger, self._needs)
        self._verdicts = Verdicts(handle, self._ledger.catalog, self._fitting, self._steps)

    def start(self) -> None:
        watch_leftovers(self.handle, self._ledger)

    def concerns(self, spec: PodSpec) -> bool:
        return bool(spec.resource_claims)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        try:
            self._needs.claims(pod)
        except ClaimError as error:
            # Without the API no claim will come, and PreFilter tells the pod so.
            return None if self._needs.absence else Status.unresolvable(str(error))
        return None

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if absence := self._needs.absence:
            return Status.blocked("UnsupportedConstraint", f"the pod has resource claims, but {absence}")
        try:
            need = self._needs.of(pod)
        except UnsupportedError as error:
            return Status.blocked("UnsupportedConstraint", str(error))
        except ClaimError as error:
            return Status.unresolvable(str(error))
        return screen(self.handle, self._ledger.catalog, pod, need) if any(need) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mapping[str, Mask]:
        try:
            need = self._needs.of(pod)
        except ClaimError as error:
            return {str(error): nodes.full(True)}
        refusals = self._column(need).refusals(nodes) if need.unallocated else {}
        if need.allocated:
            refusals[_UNAVAILABLE] = _out_of_reach(need, nodes) & ~np.any([*refusals.values()], axis=0)
        return refusals

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        with suppress(ClaimError):
            need = self._needs.of(pod)
            return _out_of_reach(need, nodes) | (
                self._column(need).final(nodes) if need.unallocated else False
            )
        return nodes.full(True)

    def reshape(self, pods: Sequence[Pod], shapes: Sequence[Shape]) -> Sequence[Shape]:
        uses = Counter(key for pod in pods for key in set(claim_keys(pod)))
        return [self._shape(pod, shape, uses) for pod, shape in zip(pods, shapes, strict=True)]

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        message = "no new claims to deallocate" if state.refusal else "still not schedulable"
        is_hemmed_in = _UNAVAILABLE in diagnosis.reasons
        return remedy_for(self.handle, self._ledger, [pod], is_hemmed_in) or Remedy(message=message)

    def post_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Remedy | None:
        return remedy_for(self.handle, self._ledger, pods, is_hemmed_in=True)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._ledger.releasing and self._needs.of(pod).unallocated else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """Devices that are free beat those that are about to be."""
        return np.where(self._column(self._needs.of(pod)).later(nodes), 0, MAX_SCORE)

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        node, nominator, made = self.handle.snapshot.node(node_name), self.handle.nominator, []
        try:
            need = self._needs.of(pod)
            if node is not None and need.unallocated:
                others = [each for each in node.pods.values() if each.uid != pod.uid]
                others += (each for each in nominator.pods_on(node_name) if nominator.keeps_out(each, pod))
                made = self._fitting.allocate(self._fitting.wish(need), node, others, self._steps)
        except ClaimError as error:
            return Status.unschedulable(str(error))
        self._ledger.seat(
            pod, [*need.allocated, *need.unallocated], dict(zip(need.unallocated, made, strict=True))
        )
        return None

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        self._ledger.unseat(pod)

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        entries = self._ledger.seated.get(pod.uid)
        if entries is None:
            return Status.error("no devices are reserved for the pod")
        for answer in [self._writer.request(entry, entry.seats[pod.uid]) for entry in entries]:
            if refusal := await answer:
                return Status.error(f'running PreBind plugin "{self.name}": {refusal}')
        return None

    def _column(self, need: Need) -> Column:
        return self._verdicts.on(self._fitting.wish(need))

    def _shape(self, pod: Pod, shape: Shape, uses: Mapping[str, int]) -> Shape:
        try:
            need = self._needs.of(pod)
        except ClaimError as error:
            return shape._replace(traits=(shape.traits, str(error)))
        selectors = tuple(need.node_selectors)
        return shape._replace(
            traits=(shape.traits, selectors, tuple(need.unallocated.values())),
            is_tied=shape.is_tied or bool(selectors),
            leads=shape.leads or any(uses[entry.claim.key] > 1 for entry in need.unallocated),
        )


def _out_of_reach(need: Need, nodes: Nodes) -> Mask:
    refused = nodes.full(False)
    for selector in need.node_selectors:
        refused |= ~nodes.matching(well_formed(selector))
    return refused
