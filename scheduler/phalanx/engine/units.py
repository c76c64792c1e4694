"""What the queue holds: a lone pod, or the waiting members of a gang."""

from collections.abc import Collection
from enum import StrEnum

from phalanx.cluster.gangs import Gang
from phalanx.engine.progress import Progress
from phalanx.framework.plugin import Wakes
from phalanx.framework.status import Status
from phalanx.model import Pod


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
    leader: Pod
    """The member that ranks first."""
    is_gated = False
    busy = 0
    """Its pods on their way to a node, and answers it awaits. Meanwhile only spare members are tried."""
    failures = 0
    backoff_ends = 0.0
    turn = 0.0
    """The part of its backoff that it cannot skip ends then."""
    must_back_off = False
    keeps_turn_until = 0.0
    """Until then, nothing passes its spare members while they wait for its quorum to be bound."""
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
