"""How far the try at starting a gang has got, which can take several turns."""

from phalanx.cluster.changes import Wake
from phalanx.engine.findings import Findings
from phalanx.framework.sweep import Sweep


class Progress:
    def __init__(self, members: int | None) -> None:
        self.findings = Findings()
        self.for_room, self.for_victims = Sweep(members), Sweep(members)
        self.wakes: set[Wake] = set()
        """What PostFilter has asked for in earlier turns."""
        self.missed: set[Wake] = set()
        """The changes between its turns, which may have opened a set that it had ruled out."""
        self.question: object = None
        """What was being searched for, as of the last turn."""
        self.is_urgent = False
        """Whether its next turn comes at once, because work that it could evict waits behind it."""
