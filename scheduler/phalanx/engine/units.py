"""What the queue holds: a lone pod, or the waiting members of a gang."""

from collections.abc import Collection
from collections.abc import Set as AbstractSet
from enum import StrEnum

from phalanx.cluster.gangs import Gang, Stage
from phalanx.engine.progress import Progress
from phalanx.framework.plugin import Wakes
from phalanx.framework.status import Status
from phalanx.model import Pod

# How long the queue stands still for a gang that is next, and about to be ready.
_TURN_KEPT_FOR = 1.0


class Place(StrEnum):
    """Where in the queue a unit is. The values are those of kube-scheduler's metrics."""

    ACTIVE = "active"
    BACKOFF = "backoff"
    PARKED = "unschedulable"
    OUT = "out"


class Unit:
    # Defaults live on the class, since most units are placed at their first try.
    place = Place.OUT
    ticket = 0
    """Tells its current heap entry from stale ones."""
    rank: tuple[float, ...] = ()
    seniority = 0
    """The ticket that it was first parked with. Of equals, freed room goes to the most senior."""
    leader: Pod
    """The member that ranks first."""
    is_gated = False
    is_stirred = False
    """Whether it has a turn in the active queue although it is parked."""
    may_be_early = False
    """Whether its guarantee may have put it ahead of a higher priority of its own namespace."""
    busy = 0
    """Its pods on their way to a node, and answers it awaits. Meanwhile only spare members are tried."""
    failures = 0
    backoff_ends = 0.0
    turn = 0.0
    """The part of its backoff that it cannot skip ends then."""
    must_back_off = False
    skips_backoff = False
    keeps_turn_until = 0.0
    """Until then, nothing passes it while it `awaits_its_quorum` or `is_losing_members`."""
    wakes: Wakes = frozenset()
    effort = 0
    """About how many placements its last try cost."""
    victims = 0
    """How many of the pods evicted for it are still there."""
    size = 0
    """Of a gang's unit: its pods, with those that are on their way to a node."""
    gang_facts: object = None
    progress: Progress | None = None
    """Of a gang's try that is between two turns."""
    last_refusal: Status | None = None
    refused_nodes: dict[str, frozenset[str]] = {}
    """For each pod whose PreBind or bind has failed: on which nodes. It is replaced, never changed."""
    kept: frozenset[str] = frozenset()
    """The pods that are nominated to their nodes only from a failed PreBind until their next try."""
    first_kept: float | None = None
    left_incomplete: float | None = None
    """The start that has been found to be neither completable nor safe to undo."""

    def __init__(self, gang: Gang | None, now: float) -> None:
        self.gang = gang
        self.queued_at = now
        self.pods: dict[str, Pod] = {}

    @property
    def asking(self) -> Collection[Pod]:
        """The pods that its next turn is judged by. A busy unit is queued only for a spare member."""
        return (next(iter(self.pods.values())),) if self.busy else self.pods.values()

    @property
    def awaits_its_quorum(self) -> bool:
        """Whether its spare members cannot be tried until the others are bound."""
        return self.busy > 0 and self.gang is not None and not self.gang.whole

    def is_losing_members(self, evicting: AbstractSet[str]) -> bool:
        """Whether some still count as started, only because their eviction does not show yet."""
        stages = self.gang.stages if self.gang and evicting else {}
        return any(stage is not Stage.LEAVING and uid in evicting for uid, stage in stages.items())

    def keep_turn(self, now: float) -> None:
        self.keeps_turn_until = now + _TURN_KEPT_FOR


Entry = tuple[tuple[float, ...], int, int, Unit]
"""A unit, after the rank, the order among equals and the ticket that it was queued with."""
