"""Finds nodes for enough members of a gang at once: anywhere, or in each of its layout's sets in turn."""

from collections import ChainMap
from collections.abc import Iterable, Sequence

import numpy as np

from phalanx.cluster.changes import Wake
from phalanx.cluster.gangs import Gang
from phalanx.engine.findings import Findings
from phalanx.engine.members import Members
from phalanx.engine.seating import Seating
from phalanx.engine.steering import Steering
from phalanx.engine.trial import RefusedError, Trial
from phalanx.framework.layout import Layout
from phalanx.framework.plugin import Steps
from phalanx.framework.room import Room
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import Status
from phalanx.framework.sweep import Sweep
from phalanx.model import Pod

_EFFORT_OF_ESTIMATING = 20
# Seating fewer members costs little, and tells best what the next one lacks.
_WORTH_AN_ESTIMATE = 128


def search(
    trial: Trial, members: Members, layout: Layout | None, sweep: Sweep, findings: Findings
) -> Steps[bool]:
    """Whether it succeeded. If so the members are in the trial, and if not the trial is empty."""
    if layout is not None:
        return (yield from _set_by_set(trial, members, layout, sweep, findings))
    if members.needed >= _WORTH_AN_ESTIMATE and _is_too_large(trial, members, findings):
        return False
    return (yield from Seating(trial, members, findings).run(None))


def rehearse(
    shared: Shared, gang: Gang, pods: Sequence[Pod], needed: int, sweep: Sweep
) -> Steps[dict[str, str]]:
    """Each member's node by UID, in the order of placing; empty if the gang cannot start. Leaves no trace."""
    framework = shared.frameworks[pods[0].spec.scheduler_name]
    layout = framework.layout(gang)
    if isinstance(layout, Status):
        return {}
    try:
        with shared.nominator.set_aside(pods), Trial(shared) as trial:
            found = yield from search(trial, Members(shared, pods, needed), layout, sweep, Findings())
            if not found or framework.admit(gang, [each.pod for each in trial.placements]):
                return {}
            return {each.pod.uid: each.node_name for each in trial.placements}
    except RefusedError:
        return {}


def cures_with_evictions(shared: Shared, members: Members) -> Iterable[Wake]:
    """What could let evictions start the gang. What stopped it first may be just what they would clear."""
    snapshot, priority = shared.cache.snapshot, min(pod.priority for pod in members.pods)
    if not snapshot.has_pods_below(priority):
        return ()
    resources = {name for alike in members.shapes for name in alike[0].spec.requests.amounts}
    staying = {
        name: snapshot.nodes.requested(name) - snapshot.requested_below(priority, name) for name in resources
    }
    return Room(shared, members.pods, members.shape_of, ChainMap(staying, snapshot.table.requested)).cures()


def _is_too_large(trial: Trial, members: Members, findings: Findings) -> bool:
    """Whether amounts alone rule the gang out, although each member has some node."""
    room = Room(trial.shared, members.pods, members.shape_of)
    most = int(room.holds(np.ones(len(room.nodes), np.int64))[1])
    if most >= members.needed or room.homeless:
        return False
    pod, state = room.main.pods[0], CycleState()
    trial.framework_of(pod).pre_filter(state, pod)
    diagnosis = trial.framework_of(pod).diagnose(state, pod)
    reasons = sorted(f"{count} {reason}" for reason, count in (+diagnosis.reasons).items())
    findings.shortfall = f"the cluster has room for at most {most}"
    findings.shortfall += f" ({', '.join(reasons)})" if reasons else ""
    findings.wakes.update(room.cures())
    # Every member is told of each refusal, so its retries are rationed as if it had been seated.
    findings.effort += most
    return True


def _set_by_set(
    trial: Trial, members: Members, layout: Layout, sweep: Sweep, findings: Findings
) -> Steps[bool]:
    shared, pods = trial.shared, members.pods
    room = Room(shared, pods, members.shape_of)
    findings.effort += _EFFORT_OF_ESTIMATING + len(members.shapes)
    steering = Steering(shared, layout, pods, members.shape_of, room.main) if layout.has_preferences else None
    seating = Seating(trial, members, findings, steering)
    for within in sweep.node_sets(layout, room, members.needed):
        findings.effort += within.overhead
        if (yield from seating.run(within)):
            return True
        sweep.note_failure(within)
    findings.wakes.update(room.cures())
    if not findings.misses and room.homeless and sum(len(lot.pods) for lot in room.lots) < members.needed:
        state = CycleState()
        trial.framework_of(room.homeless).pre_filter(state, room.homeless)
        seating.note_miss(room.homeless, state)
    findings.shortfall = "" if findings.misses else layout.shortfall(room)
    return False
