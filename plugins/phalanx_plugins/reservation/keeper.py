"""Decides which gang holds room, and when its hold moves or ends. One serves all profiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter

from phalanx.framework import Gang, Handle, Signal
from phalanx.model import ELASTIC_QUOTAS, GROUP_KINDS, NODES, PODS, GroupRef, Node, Pod, PodGroup
from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.drain import Drain
from phalanx_plugins.reservation.hold import Hold
from phalanx_plugins.reservation.notices import tell_of_hold, tell_of_lapse
from phalanx_plugins.reservation.openings import Delay
from phalanx_plugins.reservation.planning import plan_hold

HOLD_CHANGED = Signal("ReservationUpdate")

# Planning gets this many steps a second, each about the work of one placement, and can save up for a while.
_STEPS_A_SECOND = 500
_SECONDS_SAVED_UP = 20.0
# Changes that seldom matter are looked at together.
_SOON = 1.0
# A bound beyond this is more likely a safety net than a run time, and keeps no room idle on its word.
_LONGEST_TRUSTED = 7 * 24 * 3600.0
_NODE_TERMS = attrgetter("labels", "taints", "unschedulable", "allocatable")


@dataclass
class _Tenure:
    """One gang's turn at holding room."""

    holder: Applicant
    drain: Drain
    best: Delay
    progressed_at: float
    has_moved: bool = False
    """Whether it stalled, and has made no progress since."""
    was_refused: bool = False
    refusals_when_drained: int = 0

    @property
    def stalls_at(self) -> float:
        since, until = self.progressed_at, self.drain.until
        if self.drain.services:
            return since + self.holder.args.stall_seconds
        return (until if since < until <= since + _LONGEST_TRUSTED else since) + self.holder.patience


class Keeper:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.applicants: dict[GroupRef, Applicant] = {}
        self.lasting: set[str] = set()
        """The UIDs of services' pods that have outlasted a hold. No gang waits for them again."""
        self.hold: Hold | None = None
        self._tenure: _Tenure | None = None
        self._serials = count()
        self._plans_again_at = 0.0
        self._due = math.inf
        self._cancel_review: Callable[[], object] = lambda: None
        handle.informer(PODS).on_change(self._pod_changed)
        handle.informer(NODES).on_change(self._node_changed)
        handle.informer(ELASTIC_QUOTAS).on_change(lambda old, new: self._review_hold(_SOON))
        for kind in GROUP_KINDS.values():
            handle.informer(kind).on_change(self._group_changed)

    def apply(self, applicant: Applicant, pods: Sequence[Pod], needed: int) -> None:
        """The gang has just been refused for lack of room."""
        self.applicants[applicant.gang.ref] = applicant
        applicant.is_placed = False
        if applicant.starts > 1:
            self._lapse(applicant)
        has_changed, tenure = applicant.update(pods, needed), self._tenure
        if tenure and tenure.holder is applicant:
            is_drained = tenure.drain.delay == Delay()
            tenure.was_refused = True
            tenure.refusals_when_drained = tenure.refusals_when_drained + 1 if is_drained else 0
            tenure.drain.is_stale |= has_changed or is_drained
            self._review_hold(0)
        elif self._is_in_line(applicant):
            self._review_by(applicant.ready_at)

    def note_placed(self, ref: GroupRef) -> None:
        if applicant := self.applicants.get(ref):
            applicant.is_placed = True
            applicant.starts += self._end_tenure_of(applicant)

    def _drain_of(self, gang: Gang) -> Drain | None:
        return self._tenure.drain if self._tenure and self._tenure.holder.gang is gang else None

    def _review(self) -> Iterator[None]:
        self._due = math.inf
        if self._tenure and self._is_still_waiting(self._tenure.holder):
            yield from self._tenure.drain.catch_up()
            self._take_stock(self._tenure)
        now = self._handle.now
        if now >= self._plans_again_at:
            self._plans_again_at = max(self._plans_again_at, now - _SECONDS_SAVED_UP)
            for _ in self._plan_what_is_due():
                self._plans_again_at += 1 / _STEPS_A_SECOND
                yield
        tenure = self._tenure
        due = [each.ready_at for each in self.applicants.values() if self._is_in_line(each)]
        if tenure:
            due.append(now if tenure.drain.is_stale or tenure.was_refused else tenure.stalls_at)
        if due:
            self._review_by(max(min(due), self._plans_again_at))

    def _plan_what_is_due(self) -> Iterator[None]:
        if tenure := self._tenure:
            was_refused, tenure.was_refused = tenure.was_refused, False
            if tenure.drain.is_stale or (was_refused and (yield from tenure.drain.could_be_bettered())):
                yield from self._plan(tenure.holder)
        now = self._handle.now
        ready = [each for each in self.applicants.values() if each.ready_at <= now and self._is_in_line(each)]
        ready = self._handle.shares.in_turn(
            ready, lambda each: each.handle.sort_key(each.leader), attrgetter("leader.namespace")
        )
        # Gangs that may never fit must not use up the time for planning before the others have had any.
        for applicant in sorted(ready, key=attrgetter("is_hopeless")):
            if self._is_still_waiting(applicant):
                yield from self._plan(applicant)
            yield
            if self._drain_of(applicant.gang) or self._plans_again_at > now:
                return

    def _plan(self, applicant: Applicant) -> Iterator[None]:
        hold, self.hold = self.hold, None
        try:
            plan = yield from plan_hold(applicant, hold.amounts if hold else ())
        except Exception:
            # Or a plugin that raises for this gang would have it planned over and over.
            self.hold = hold
            self._give_up(applicant)
            self._review_by(self._handle.now)
            raise
        self.hold = hold
        if plan is None:
            self._give_up(applicant)
            return
        applicant.take_heart()
        drain, tenure = Drain(applicant, plan), self._tenure
        if tenure is None or tenure.holder is not applicant:
            if tenure:
                self._end_tenure_of(tenure.holder)
            tenure = self._tenure = _Tenure(applicant, drain, drain.distance, self._handle.now)
        elif tenure.drain.is_stale or drain.delay < tenure.drain.delay:
            tenure.drain = drain
            if tenure.has_moved:
                tenure.best = drain.distance
        else:
            return
        if drain.delay == Delay():
            self._handle.retry(applicant.leader)
        self._take_stock(tenure)

    def _take_stock(self, tenure: _Tenure) -> None:
        holder, drain, now = tenure.holder, tenure.drain, self._handle.now
        if now < holder.gives_way_until < math.inf:
            # Older work is still let in, so progress is counted from when that stops.
            tenure.best, tenure.progressed_at = drain.distance, holder.gives_way_until
        elif drain.distance < tenure.best:
            tenure.best, tenure.progressed_at, tenure.has_moved = drain.distance, now, False
        if has_stalled := now >= tenure.stalls_at:
            self.lasting.update(drain.services)
        # Refused twice with its room free: what keeps it out is something that no trial sees.
        if (has_stalled and tenure.has_moved) or tenure.refusals_when_drained > 1:
            self._lapse(holder)
            return
        if has_stalled:
            holder.stuck.update(drain.awaited)
            tenure.has_moved, tenure.progressed_at, drain.is_stale = True, now, True
        hold = self.hold
        if hold is None or hold.amounts is not drain.plan.amounts or hold.until != drain.until:
            self._set_hold(Hold(holder, drain.plan, drain.until, next(self._serials)))
        if not drain.is_stale and drain.delay != Delay() and tell_of_hold(holder, drain):
            self._handle.retry(holder.leader)

    def _give_up(self, applicant: Applicant) -> None:
        if applicant.stuck:
            self._lapse(applicant)
        else:
            applicant.despair()
            self._end_tenure_of(applicant)

    def _lapse(self, holder: Applicant) -> None:
        holder.lapse()
        tell_of_lapse(holder)
        self._end_tenure_of(holder)

    def _withdraw(self, ref: GroupRef) -> None:
        self._end_tenure_of(self.applicants.pop(ref))
        if not self.applicants:
            self.lasting.clear()

    def _end_tenure_of(self, applicant: Applicant) -> bool:
        """Returns whether it was the holder."""
        if self._tenure is None or self._tenure.holder is not applicant:
            return False
        self._tenure, applicant.told = None, None
        applicant.stuck.clear()
        applicant.gives_way_until = math.inf
        self._set_hold(None)
        self._review_by(self._handle.now)
        # Its members' conditions still say that room is held.
        self._handle.retry(applicant.leader)
        return True

    def _set_hold(self, hold: Hold | None) -> None:
        watchers = self._handle.snapshot.watchers
        if self.hold:
            watchers.remove(self.hold.spare.note)
            self._handle.announce(HOLD_CHANGED)
        if hold:
            watchers.append(hold.spare.note)
        self.hold = hold

    def _is_in_line(self, applicant: Applicant) -> bool:
        holder = self._tenure.holder if self._tenure else None
        if applicant.is_placed or applicant is holder:
            return False
        return holder is None or holder.yields_to(applicant.leader, applicant.priority)

    def _is_still_waiting(self, applicant: Applicant) -> bool:
        """Withdraws a gang that now waits for anything but room. It applies again if that changes."""
        handle, gang = applicant.handle, applicant.gang
        pods, needed = applicant.still_waiting()
        if (
            not 0 < needed <= len(pods)
            or any(map(handle.nominator.node_of, pods))
            or handle.run_pre_filter_gang(gang, pods, needed)
        ):
            self._withdraw(gang.ref)
            return False
        if applicant.update(pods, needed) and (drain := self._drain_of(gang)):
            drain.is_stale = True
        return True

    def _review_by(self, time: float) -> None:
        if time < self._due:
            self._cancel_review()
            self._due, self._cancel_review = time, self._handle.call_at(time, self._review)

    def _review_hold(self, after: float) -> None:
        if self._tenure:
            self._review_by(self._handle.now + after)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self.applicants:
            return
        if old and old.group in self.applicants and not old.node_name and _has_left(old, new):
            if self._tenure and self._tenure.holder.gang.ref == old.group:
                self._review_hold(0)
            else:
                self._withdraw(old.group)
        if old and not new:
            self.lasting.discard(old.uid)
        pod = new or old
        if self._tenure and pod and pod.node_name:
            has_come = old is None or not old.node_name
            self._tenure.drain.pod_changed(pod, has_come, new is None or new.finished or new.terminating)
            self._review_by(self._handle.now + _SOON)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if self.applicants and node and not (old and new and _NODE_TERMS(old) == _NODE_TERMS(new)):
            for applicant in self.applicants.values():
                applicant.reconsider()
            if self._tenure:
                self._tenure.drain.node_changed(node.name)
            self._review_by(self._handle.now)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old is None or not self.applicants:
            return
        applicant = self.applicants.get(old.ref)
        if applicant is None:
            return
        if new is None or new.defect or new.uid != old.uid:
            self._withdraw(old.ref)
        elif old.terms != new.terms:
            applicant.reconsider()
            if drain := self._drain_of(applicant.gang):
                drain.is_stale = True
            self._review_by(self._handle.now)


def _has_left(old: Pod, new: Pod | None) -> bool:
    """Whether a waiting member waits no more."""
    return new is None or bool(new.node_name) or new.terminating or new.finished or new.group != old.group
