"""One gang's turn at holding room, and whether that brings its start nearer."""

import math

from phalanx_plugins.reservation.applicant import Applicant
from phalanx_plugins.reservation.drain import Drain

# A bound beyond this is more likely a safety net than a run time, and keeps no room idle on its word.
_LONGEST_TRUSTED = 7 * 24 * 3600.0


class Tenure:
    def __init__(self, holder: Applicant, drain: Drain) -> None:
        self.holder, self.drain = holder, drain
        self.was_refused = False
        """Whether the holder has been tried since the last look for better room."""
        self._best, self._progressed_at = drain.distance, holder.handle.now
        self._has_moved = False
        """Whether it stalled, and has made no progress since."""
        self._refusals_when_drained = 0

    @property
    def stalls_at(self) -> float:
        since, until = self._progressed_at, self.drain.until
        if self.drain.services:
            return since + self.holder.args.stall_seconds
        return (until if since < until <= since + _LONGEST_TRUSTED else since) + self.holder.patience

    @property
    def due(self) -> float:
        """When it needs looking at, if nothing changes."""
        return self.holder.handle.now if self.drain.is_stale or self.was_refused else self.stalls_at

    @property
    def is_in_vain(self) -> bool:
        # Refused twice with its room free: what keeps it out is something that no trial sees.
        return self._refusals_when_drained > 1 or (self._has_moved and self.has_stalled)

    @property
    def has_stalled(self) -> bool:
        return self.holder.handle.now >= self.stalls_at

    def note_refusal(self, has_changed: bool) -> None:
        self.was_refused = True
        self._refusals_when_drained = self._refusals_when_drained + 1 if self.drain.is_over else 0
        self.drain.is_stale |= has_changed or self.drain.is_over

    def adopt(self, drain: Drain) -> bool:
        """Takes a new plan, if the old one is stale or slower."""
        if not (self.drain.is_stale or drain.delay < self.drain.delay):
            return False
        self.drain = drain
        if self._has_moved:
            self._best = drain.distance
        return True

    def note_progress(self) -> None:
        holder, distance, now = self.holder, self.drain.distance, self.holder.handle.now
        if now < holder.gives_way_until < math.inf:
            # Older work is still let in, so progress is counted from when that stops.
            self._best, self._progressed_at = distance, holder.gives_way_until
        elif distance < self._best:
            self._best, self._progressed_at, self._has_moved = distance, now, False

    def move_on(self) -> None:
        """Asks for a plan that waits for other pods."""
        self.holder.stuck.update(self.drain.awaited)
        self._has_moved, self._progressed_at, self.drain.is_stale = True, self.holder.handle.now, True
