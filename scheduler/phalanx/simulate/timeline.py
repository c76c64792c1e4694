"""What goes into a replay, and what comes out."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from phalanx.framework import Snapshot
from phalanx.framework.ports import Manifest
from phalanx.model import Pod
from phalanx.simulate.answers.common import Result
from phalanx.simulate.answers.usage import measured_resources, share


class Job(NamedTuple):
    name: str
    arrival: float
    """Seconds after the replay begins."""
    duration: float
    """From when its quorum is bound. It may be infinite."""
    manifests: Sequence[Manifest]
    """A pod, or a PodGroup and its pods. Pods that name a node have run since their `startTime`."""
    running: Sequence[Pod] = ()
    """More of its pods, which run in the cluster that the simulator was given."""


class JobRun(Result, frozen=True):
    """Times are seconds after the replay began."""

    name: str
    pods: int
    requests: dict[str, int]
    arrived: float
    started: float | None
    """Its last start, if it was evicted."""
    finished: float | None
    wait: float | None
    """Until its first start; None if it never started, or ran from the beginning."""
    evictions: int
    placements: dict[str, str]
    unplaced: dict[str, str]
    """Why each pod still waited when the job, or the replay, ended."""


class Sample(Result, frozen=True):
    """The state from this time until the next sample."""

    time: float
    requested: dict[str, int]
    running: int
    waiting: int
    """Jobs that have arrived and do not run."""


class Timeline(Result, frozen=True):
    makespan: float
    """When the last job arrived, started or ended."""
    mean_wait: float
    longest_wait: float
    mean_utilisation: dict[str, float]
    allocatable: dict[str, int]
    jobs: list[JobRun]
    samples: list[Sample]


class Recorder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._resources = snapshot, measured_resources(snapshot.nodes)
        self.samples: list[Sample] = []

    def sample(self, time: float, running: int, waiting: int) -> None:
        """Only a change is kept."""
        nodes, samples = self._snapshot.nodes, self.samples
        state = (
            {name: int(nodes.requested(name).sum(dtype=float)) for name in self._resources},
            running,
            waiting,
        )
        if not samples or state != (samples[-1].requested, samples[-1].running, samples[-1].waiting):
            samples.append(Sample(round(time, 3), *state))

    def timeline(self, jobs: list[JobRun]) -> Timeline:
        nodes, samples = self._snapshot.nodes, self.samples
        waits = [each.wait for each in jobs if each.wait is not None]
        makespan = samples[-1].time
        offered = {name: int(nodes.allocatable(name).sum(dtype=float)) for name in self._resources}
        spans = [(each, later.time - each.time) for each, later in pairwise(samples)]
        used = {
            name: share(sum(each.requested[name] * span for each, span in spans), amount * makespan)
            for name, amount in offered.items()
        }
        mean_wait = round(sum(waits) / max(len(waits), 1), 3)
        return Timeline(makespan, mean_wait, max(waits, default=0.0), used, offered, jobs, samples)
