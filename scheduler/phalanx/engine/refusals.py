"""What follows when a unit is not placed: its pods are told, room is made, and it learns what to wait for."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from phalanx.cluster.changes import Change, Wake
from phalanx.cluster.gangs import Gang
from phalanx.engine.evictions import Evictions
from phalanx.engine.host import Host
from phalanx.engine.trial import RefusedError
from phalanx.engine.units import Unit
from phalanx.engine.vetting import Vetting
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.extender import EXTENDERS
from phalanx.framework.plugin import Remedy
from phalanx.framework.shared import Shared
from phalanx.framework.status import Code, PluginError, Status
from phalanx.model import Pod

# Explaining a failure costs about as much as this many placements.
_EFFORT_OF_FAILING = 8
_AT_ONCE = 1e-9
_VOID_A_NOMINATION = {Change.NODE_REMOVED, Change.NODE_TAINTS, Change.NODE_LABELS, Change.NODE_ALLOCATABLE}


@dataclass
class Wait:
    """What a unit that was refused now waits for."""

    changes: set[Wake] = field(default_factory=set)
    seconds: float = math.inf
    missed: Collection[Wake] = ()
    """The changes that came between the turns of its try."""

    def at_most(self, seconds: float) -> None:
        self.seconds = min(self.seconds, seconds or math.inf)

    def for_a_cure(self, unit: Unit, diagnosis: Diagnosis) -> None:
        unit.effort += _EFFORT_OF_FAILING
        unit.must_back_off |= EXTENDERS in diagnosis.plugins
        self.changes |= diagnosis.wakes
        if diagnosis.pre_filter is not None:
            self.at_most(diagnosis.pre_filter.timeout)


@dataclass
class Refusals:
    shared: Shared
    host: Host
    evictions: Evictions
    vetting: Vetting

    def refuse(
        self, unit: Unit, pods: Collection[Pod], status: Status, remedy: Remedy, wait: Wait, gang: Gang | None
    ) -> None:
        if unit.kept:
            kept = [pod for pod in pods if pod.uid in unit.kept]
            self.evictions.nominate(kept, {})
            unit.kept -= {pod.uid for pod in kept}
        wait.at_most(status.timeout)
        wait.at_most(remedy.retry_after)
        wait.changes |= remedy.wakes
        unit.must_back_off |= status.code is Code.ERROR
        if remedy.nominate or (remedy.nominate is None and any(map(self.shared.nominator.node_of, pods))):
            wait.changes |= _VOID_A_NOMINATION
        apply = partial(self._apply, unit, pods, status, gang, wait)
        if not (self.shared.extenders and self.vetting.vets(unit, pods, remedy, apply)):
            apply(remedy)

    def blame(self, unit: Unit, pods: Collection[Pod], error: Exception) -> None:
        """Whatever went wrong fails these pods, and not the scheduler."""
        if not isinstance(error, RefusedError):
            self.shared.on_error(error)
        status = error.status if isinstance(error, PluginError | RefusedError) else Status.error(repr(error))
        unit.must_back_off, unit.effort, unit.last_refusal = True, max(unit.effort, 1), status
        self.evictions.nominate(pods, {})
        self.host.refused(pods, status, unit.gang)

    def _apply(
        self, unit: Unit, pods: Collection[Pod], status: Status, gang: Gang | None, wait: Wait, remedy: Remedy
    ) -> None:
        if remedy.nominate and not remedy.nominate.keys() <= unit.pods.keys():
            return
        if remedy.nominate is not None:
            self.evictions.nominate(pods, remedy.nominate)
        self.host.refused(pods, status.saying(f"{status.message} {remedy.message}".rstrip()), gang)
        if remedy.victims and self.evictions.preempt(unit, next(iter(pods)), remedy.victims, remedy.cause):
            wait.at_most(_AT_ONCE)
