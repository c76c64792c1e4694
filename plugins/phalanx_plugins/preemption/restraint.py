"""Slows a preemptor whose evictions were in vain.

kube-scheduler cannot see our nominations. It may put a victim's replacement straight back into the freed
room, and without a pause the two schedulers would evict and place for ever.
"""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 300.0
_FORGOTTEN_AFTER = 3600.0


@dataclass
class _History:
    rounds: int
    evicted_at: float
    victims: Collection[str]
    """The UIDs proposed in the last round."""
    resume_at: float | None = None


class Restraint:
    def __init__(self, is_unharmed: Callable[[str], bool]) -> None:
        self._is_unharmed = is_unharmed
        self._histories: dict[Hashable, _History] = {}

    def pause(self, preemptor: Hashable, now: float) -> float:
        """How many more seconds it must wait. The pause begins when it first asks to evict again."""
        history = self._histories.get(preemptor)
        if history is None or not self._was_carried_out(history):
            return 0.0
        if history.resume_at is None:
            history.resume_at = now + min(_FIRST_PAUSE * 2 ** min(history.rounds - 1, 16), _LONGEST_PAUSE)
        return max(history.resume_at - now, 0.0)

    def note_eviction(self, preemptor: Hashable, now: float, victims: Collection[str]) -> None:
        earlier = self._histories.pop(preemptor, None)
        rounds = earlier.rounds + self._was_carried_out(earlier) if earlier else 1
        self._histories[preemptor] = _History(rounds, now, victims)
        while (oldest := next(iter(self._histories.items())))[1].evicted_at < now - _FORGOTTEN_AFTER:
            del self._histories[oldest[0]]

    def forget(self, preemptor: Hashable) -> None:
        self._histories.pop(preemptor, None)

    def _was_carried_out(self, history: _History) -> bool:
        """An extender or the API server may have refused the evictions."""
        return not all(map(self._is_unharmed, history.victims))
