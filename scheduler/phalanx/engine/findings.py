"""What a search for a gang's nodes has learnt from its failures."""

from typing import NamedTuple

from phalanx.cluster.changes import Wake
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.shapes import Shape
from phalanx.model import Pod


class Miss(NamedTuple):
    """A member for which there was no node, after `placed` others had taken theirs."""

    pod: Pod
    placed: int
    diagnosis: Diagnosis


class Findings:
    def __init__(self) -> None:
        self.misses: dict[Shape, Miss] = {}
        """The first of each shape."""
        self.shortfall = ""
        """Why the estimates left no nodes to try, if there is no miss to show."""
        self.wakes: set[Wake] = set()
        """What could help."""
        self.effort = 0
        """About how many placements it all cost."""
        self.spent = {False: 0, True: 0}
        """The effort within node sets, by whether they were only preferences."""

    def note(self, shape: Shape, miss: Miss) -> None:
        self.misses.setdefault(shape, miss)
        self.wakes |= miss.diagnosis.wakes
