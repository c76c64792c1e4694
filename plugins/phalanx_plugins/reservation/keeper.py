"""Decides which gang holds room, and when its hold moves or ends. One serves all profiles."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from operator import attrgetter

from phalanx.framework import Handle, Signal
from phalanx.model import GroupRef, Pod
from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.drain import Drain
from phalanx_plugins.reservation.hold import Hold
from phalanx_plugins.reservation.notices import tell_of_hold, tell_of_lapse
from phalanx_plugins.reservation.pace import Pace
from phalanx_plugins.reservation.planning import plan_hold
from phalanx_plugins.reservation.tenure import Tenure

HOLD_CHANGED = Signal("ReservationUpdate")


class Keeper:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.applicants: dict[GroupRef, Applicant] = {}
        self.lasting: set[str] = set()
        """The UIDs of services' pods that have outlasted a hold. No gang waits for them again."""
        self.hold: Hold | None = None
        self.tenure: Tenure | None = None
        self.pace = Pace(handle, self._review)
        self._serials = count()

    def apply(self, applicant: Applicant, pods: Sequence[Pod], needed: int) -> None:
        """The gang has just been refused for lack of room."""
        self.applicants[applicant.gang.ref] = applicant
        applicant.is_placed = False
        if applicant.starts > 1:
            self._lapse(applicant)
        has_changed = applicant.update(pods, needed)
        if tenure := self.tenure_of(applicant):
            tenure.note_refusal(has_changed)
            self.pace.review_within(0)
        elif self._is_in_line(applicant):
            self.pace.review_by(applicant.ready_at)

    def note_placed(self, ref: GroupRef) -> None:
        if applicant := self.applicants.get(ref):
            applicant.is_placed = True
            applicant.starts += self._end_tenure_of(applicant)

    def withdraw(self, ref: GroupRef) -> None:
        self._end_tenure_of(self.applicants.pop(ref))
        if not self.applicants:
            self.lasting.clear()

    def tenure_of(self, applicant: Applicant) -> Tenure | None:
        return self.tenure if self.tenure and self.tenure.holder is applicant else None

    def _review(self) -> Iterator[None]:
        if self.tenure and self._is_still_waiting(self.tenure.holder):
            yield from self.tenure.drain.catch_up()
            self._take_stock(self.tenure)
        yield from self.pace.if_affordable(self._plan_what_is_due())
        due = [each.ready_at for each in self.applicants.values() if self._is_in_line(each)]
        if self.tenure:
            due.append(self.tenure.due)
        if due:
            self.pace.review_by(max(min(due), self.pace.plans_again_at))

    def _plan_what_is_due(self) -> Iterator[None]:
        if tenure := self.tenure:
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
            if self.tenure_of(applicant) or self.pace.plans_again_at > now:
                return

    def _plan(self, applicant: Applicant) -> Iterator[None]:
        hold, self.hold = self.hold, None
        try:
            plan = yield from plan_hold(applicant, hold.amounts if hold else ())
        except Exception:
            # Or a plugin that raises for this gang would have it planned over and over.
            self.hold = hold
            self._give_up(applicant)
            self.pace.review_within(0)
            raise
        self.hold = hold
        if plan is None:
            self._give_up(applicant)
            return
        applicant.take_heart()
        drain, tenure = Drain(applicant, plan), self.tenure_of(applicant)
        if tenure is None:
            if self.tenure:
                self._end_tenure_of(self.tenure.holder)
            tenure = self.tenure = Tenure(applicant, drain)
        elif not tenure.adopt(drain):
            return
        if drain.is_over:
            self._handle.retry(applicant.leader)
        self._take_stock(tenure)

    def _take_stock(self, tenure: Tenure) -> None:
        holder, drain = tenure.holder, tenure.drain
        tenure.note_progress()
        if tenure.has_stalled:
            self.lasting.update(drain.services)
        if tenure.is_in_vain:
            self._lapse(holder)
            return
        if tenure.has_stalled:
            tenure.move_on()
        hold = self.hold
        if hold is None or hold.amounts is not drain.plan.amounts or hold.until != drain.until:
            self._set_hold(Hold(holder, drain.plan, drain.until, next(self._serials)))
        if not drain.is_stale and not drain.is_over and tell_of_hold(holder, drain):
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

    def _end_tenure_of(self, applicant: Applicant) -> bool:
        """Returns whether it was the holder."""
        if not self.tenure_of(applicant):
            return False
        self.tenure, applicant.told = None, None
        applicant.stuck.clear()
        applicant.gives_way_until = math.inf
        self._set_hold(None)
        self.pace.review_within(0)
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
        holder = self.tenure.holder if self.tenure else None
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
            self.withdraw(gang.ref)
            return False
        if applicant.update(pods, needed) and (tenure := self.tenure_of(applicant)):
            tenure.drain.is_stale = True
        return True
