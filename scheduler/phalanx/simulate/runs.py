"""How one job of a replay has fared so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from phalanx.framework.ports import Manifest
from phalanx.model import Pod, sum_of
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.timeline import Job, JobRun


@dataclass(eq=False)
class Run:
    job: Job
    manifests: Sequence[Manifest] = ()
    pods: dict[str, Pod] = field(default_factory=dict)
    """By key."""
    placements: dict[str, str] = field(default_factory=dict)
    unplaced: dict[str, str] = field(default_factory=dict)
    quorum: int = 1
    first_started: float | None = None
    started: float | None = None
    finished: float | None = None
    evictions: int = 0
    was_running: bool = False
    ticket: int = 0
    """Tells its present end from those of starts that were cut short."""

    def note_unplaced(self, simulator: Simulator) -> None:
        waiting = (pod for key, pod in self.pods.items() if key not in self.placements)
        self.unplaced = {pod.key: simulator.why(pod).message for pod in waiting}

    def result(self, simulator: Simulator) -> JobRun:
        if self.finished is None:
            self.note_unplaced(simulator)
        job, first = self.job, self.first_started
        wait = None if first is None or self.was_running else first - job.arrival
        started, finished, wait = (each and round(each, 3) for each in (self.started, self.finished, wait))
        return JobRun(
            job.name,
            len(self.pods),
            dict(sum_of(pod.spec.requests.amounts for pod in self.pods.values())),
            job.arrival,
            started,
            finished,
            wait,
            self.evictions,
            self.placements,
            self.unplaced,
        )
