"""How much of the engine's time may go to trying refused units again.

A woken unit skips its backoff while the budget lasts. That keeps freed room going to whoever ranks first,
and leaves backoff to protect a scheduler that is swamped. Amounts are in placements.
"""

import math

from phalanx.engine.units import Unit

_RATE = 2000
_BURST = 10_000
_COSTLY = 200
_A_LOOK = 0.1
# A unit whose victims are leaving is woken by each of them, seldom to any purpose, and costs more to try.
_PREEMPTOR_SURCHARGE = 8


class _Purse:
    def __init__(self, deepest_debt: float) -> None:
        self._balance, self._at, self._floor = float(_BURST), 0.0, -deepest_debt

    def balance(self, now: float) -> float:
        self._balance, self._at = min(self._balance + (now - self._at) * _RATE, _BURST), now
        return self._balance

    def pay(self, cost: float, now: float) -> float:
        """Returns when the purse is out of debt again."""
        self._balance = max(self.balance(now) - cost, self._floor)
        return now + max(-self._balance, 0) / _RATE


class RetryBudget:
    """Cheap tries, costly tries and looks have a purse each, so that no kind holds up another."""

    def __init__(self, longest_wait: float) -> None:
        self._cheap, self._costly = _Purse(_BURST), _Purse(longest_wait * _RATE)
        self._looking = _Purse(_BURST)

    def next_turn(self, unit: Unit, now: float) -> float:
        """When a unit that has just failed may be tried again. A costly one pays now, and waits in line."""
        return self._costly.pay(unit.effort, now) if unit.effort > _COSTLY else now

    def pay_for_looks(self, looks: int, now: float) -> float:
        """Returns when parked units may next be looked at."""
        return self._looking.pay(looks * _A_LOOK, now)

    def allows_early(self, unit: Unit, now: float) -> bool:
        """Whether a woken unit may skip its backoff. If so, that is paid for."""
        if now < unit.turn:
            return False
        if unit.victims:
            cost, reserve = min(unit.effort * _PREEMPTOR_SURCHARGE, _BURST / 2), _BURST * 0.9
        elif unit.effort > _COSTLY:
            return True
        else:
            is_holding_room = unit.gang is not None and unit.gang.is_incomplete
            cost, reserve = unit.effort, -math.inf if is_holding_room else 0
        if self._cheap.balance(now) <= reserve:
            return False
        self._cheap.pay(cost, now)
        return True
