"""Pauses between tries at a request."""

import random

from phalanx.framework import ApiError


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self.failures = 0

    def after(self, error: ApiError) -> float:
        pause = min(self._first * 2 ** min(self.failures, 16), self._longest)
        self.failures += 1
        return max(random.uniform(pause / 2, pause), min(error.retry_after, 60))
