"""Offers freed room to parked units, in the queue's order.

One freed GPU concerns every unit that waits for a GPU, and the first of them takes it. So only the first of
each bay is stirred: it is given a turn, but stays parked. It is looked at when that turn is near. If it is
tried, the next of its bay is stirred; if it plainly cannot fit, neither can the rest.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from phalanx.cluster.changes import Wake
from phalanx.engine.outlook import Outlook, Verdict
from phalanx.engine.parked import Parked
from phalanx.engine.retry_budget import RetryBudget
from phalanx.engine.units import Place, Unit
from phalanx.framework.shared import Shared


class Stirred:
    def __init__(
        self, shared: Shared, parked: Parked, budget: RetryBudget, give_turn: Callable[[Unit, int], None]
    ) -> None:
        self._shared, self._parked, self._budget, self._give_turn = shared, parked, budget, give_turn
        self.outlook = Outlook(shared)
        self.changes: dict[Wake, None] = {}
        """Those that have stirred nobody yet. Pods tend to leave in bursts."""
        self.event = ""
        self._not_before = -math.inf

    @property
    def next_due(self) -> float:
        return self._not_before if self.changes else math.inf

    def note(self, changes: Sequence[Wake]) -> None:
        self.changes.update(dict.fromkeys(changes))
        self.event = str(changes[0])

    def stir_for_changes(self, ticket: int, now: float) -> None:
        looks = self.stir_bays(self.changes, ticket)
        self.changes.clear()
        self._not_before = now if self._shared.is_what_if else self._budget.pay_for_looks(looks, now)

    def stir_bays(self, changes: Iterable[Wake], ticket: int, above: float = -math.inf) -> int:
        """Those of a priority above this one. Returns how many the changes concern."""
        bays = self._parked.helped_by(changes)
        for bay in bays:
            first = bay.entries[0][-1]
            if first.place is Place.PARKED and first.leader.spec.priority > above:
                bay.stirred_at = ticket
                self.stir(first)
        return len(bays)

    def stir(self, unit: Unit) -> None:
        if not unit.is_stirred:
            unit.is_stirred = True
            self._give_turn(unit, unit.seniority)

    def is_worth_a_try(self, unit: Unit) -> bool:
        """If not, it has lost its turn."""
        if not unit.is_stirred:
            return False
        verdict = self.outlook.of(unit)
        if verdict is Verdict.NONE_LIKE_IT:
            unit.is_stirred = unit.skips_backoff = False
        elif verdict is Verdict.NOT_THIS_ONE:
            self.pass_on(unit)
        return unit.is_stirred

    def pass_on(self, unit: Unit) -> None:
        unit.is_stirred = unit.skips_backoff = False
        if follower := self._parked.behind(unit):
            self.stir(follower)
