"""When holds are reviewed, and how much of the engine's time their planning may take."""

import math
from collections.abc import Callable, Iterator

from phalanx.framework import Handle

# Planning gets this many steps a second, each about the work of one placement, and can save up for a while.
_STEPS_A_SECOND = 500
_SECONDS_SAVED_UP = 20.0


class Pace:
    def __init__(self, handle: Handle, review: Callable[[], Iterator[None]]) -> None:
        self._handle, self._review = handle, review
        self.plans_again_at = 0.0
        self._due = math.inf
        self._cancel: Callable[[], object] = lambda: None

    def review_by(self, time: float) -> None:
        if time < self._due:
            self._cancel()
            self._due, self._cancel = time, self._handle.call_at(time, self._ring)

    def review_within(self, seconds: float) -> None:
        self.review_by(self._handle.now + seconds)

    def if_affordable(self, planning: Iterator[None]) -> Iterator[None]:
        """Runs it and pays for each step, unless earlier planning is still being paid for."""
        now = self._handle.now
        if now >= self.plans_again_at:
            self.plans_again_at = max(self.plans_again_at, now - _SECONDS_SAVED_UP)
            for _ in planning:
                self.plans_again_at += 1 / _STEPS_A_SECOND
                yield

    def _ring(self) -> Iterator[None]:
        self._due = math.inf
        return self._review()
