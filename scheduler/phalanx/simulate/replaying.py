"""Plays jobs that arrive and end over time, on a virtual clock."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import count

from phalanx.model import PODS, Pod, object_key
from phalanx.simulate.helpers import is_pending
from phalanx.simulate.runs import Run
from phalanx.simulate.simulator import Progress, Simulator, no_progress
from phalanx.simulate.store import POD
from phalanx.simulate.stored import address_of, kind_name
from phalanx.simulate.timeline import Job, Recorder, Timeline

_SHORTEST_TICK = 0.001
_LAST_CHANCE = 900.0


def replay(
    simulator: Simulator, jobs: Iterable[Job], *, in_order: bool = False, progress: Progress = no_progress
) -> Timeline:
    """Evicted pods come back at once, and a job that loses its quorum starts over.

    With `in_order`, a job is submitted only once all earlier ones have started.
    """
    return _Replay(simulator, jobs, in_order, progress).play()


class _Replay:
    def __init__(self, simulator: Simulator, jobs: Iterable[Job], in_order: bool, progress: Progress) -> None:
        self._simulator, self._in_order, self._progress = simulator, in_order, progress
        self._origin = simulator.now
        self._runs = [Run(job) for job in sorted(jobs, key=lambda job: job.arrival)]
        self._future, self._arrived = deque(self._runs), deque[Run]()
        self._newest: Run | None = None
        self._run_of: dict[str, Run] = {}
        self._ends: list[tuple[float, int, Run]] = []
        self._tickets = count(1)
        self._running = self._present = 0
        self._recorder = Recorder(simulator.snapshot)
        self._asked_after = 0
        """How many samples there were when every waiting pod was last tried again."""

    def play(self) -> Timeline:
        simulator, evictions = self._simulator, len(self._simulator.evicted)
        # Wake-ups suffice, and over weeks of virtual time the safety timer would be most of the work.
        simulator.engine.intake.queue.parked_at_most = math.inf
        simulator.on_bind.append(self._bound)
        while True:
            self._end_and_admit()
            simulator.run_now()
            victims, evictions = simulator.evicted[evictions:], len(simulator.evicted)
            if self._restore(victims) or self._can_submit():
                continue
            self._recorder.sample(self._time, self._running, self._present - self._running)
            if (due := self._next_moment()) < math.inf:
                simulator.now = max(due, simulator.now + _SHORTEST_TICK * (due <= simulator.now))
            elif not self._ask_again():
                break
        simulator.on_bind.remove(self._bound)
        return self._recorder.timeline([run.result(simulator) for run in self._runs])

    @property
    def _time(self) -> float:
        return self._simulator.now - self._origin

    def _next_moment(self) -> float:
        simulator, ends = self._simulator, self._ends
        while ends and ends[0][1] != ends[0][2].ticket:
            heapq.heappop(ends)
        arrival = self._origin + self._future[0].job.arrival if self._future else math.inf
        due, retry = min(arrival, ends[0][0] if ends else math.inf), simulator.engine.next_due
        # With nothing left to happen, a pod that keeps failing must not keep the clock going.
        is_worth_it = due < math.inf or retry - self._origin <= self._recorder.samples[-1].time + _LAST_CHANCE
        return min(due, retry) if is_worth_it else due

    def _ask_again(self) -> bool:
        """A pod is not tried while nothing could help it, so its last refusal may be long out of date."""
        if self._asked_after == len(self._recorder.samples):
            return False
        self._asked_after, simulator = len(self._recorder.samples), self._simulator
        for pod in filter(is_pending, simulator.api.pods()):
            simulator.framework_of(pod).handle.retry(pod)
        return True

    def _end_and_admit(self) -> None:
        now = self._simulator.now
        while self._ends and self._ends[0][0] <= now:
            _, ticket, run = heapq.heappop(self._ends)
            if ticket == run.ticket:
                self._finish(run)
        while self._future and self._origin + self._future[0].job.arrival <= now:
            self._arrived.append(self._future.popleft())
            self._present += 1
            self._progress(1)
        while self._can_submit():
            self._submit(self._arrived.popleft())

    def _can_submit(self) -> bool:
        is_held = self._in_order and self._newest is not None and self._newest.first_started is None
        return bool(self._arrived) and not is_held

    def _submit(self, run: Run) -> None:
        simulator, self._newest = self._simulator, run
        created = {"creationTimestamp": simulator.api.time(run.job.arrival - self._time)}
        admitted = map(simulator.admitted, run.job.manifests)
        run.manifests = [each | {"metadata": created | each["metadata"]} for each in admitted]
        if not (pods := [*run.job.running, *simulator.add(*run.manifests)]):
            raise ValueError(f"job {run.job.name} has no pod")
        run.pods = {pod.key: pod for pod in pods}
        self._run_of |= dict.fromkeys(run.pods, run)
        if pods[0].group:
            simulator.sync()
            gang = simulator.engine.shared.cache.gang_of(pods[0])
            run.quorum = min(gang.group.min_member, len(pods)) if gang and gang.group else len(pods)
        run.placements = {pod.key: pod.node_name for pod in pods if pod.node_name}
        if len(run.placements) >= run.quorum:
            run.was_running = True
            self._start(run, max(pod.started or self._origin for pod in pods if pod.node_name))

    def _bound(self, pod: Pod, node_name: str) -> None:
        api = self._simulator.api
        status = {"phase": "Running", "startTime": api.time()}
        api.revise(pod, {"status": status}, phase="Running", started=float(int(self._simulator.now)))
        if run := self._run_of.get(pod.key):
            run.placements[pod.key] = node_name
            if not run.ticket and len(run.placements) >= run.quorum:
                self._start(run, self._simulator.now)

    def _start(self, run: Run, moment: float) -> None:
        run.started, run.ticket = moment - self._origin, next(self._tickets)
        if run.first_started is None:
            run.first_started = run.started
        self._running += 1
        heapq.heappush(self._ends, (moment + run.job.duration, run.ticket, run))

    def _finish(self, run: Run) -> None:
        run.note_unplaced(self._simulator)
        run.finished, run.ticket = self._time, 0
        self._running -= 1
        self._present -= 1
        for key, pod in run.pods.items():
            self._simulator.remove_pod(pod)
            self._run_of.pop(key, None)
        for manifest in run.manifests:
            if kind_name(manifest) != POD:
                self._simulator.api.put(address_of(manifest), None)
        run.manifests = ()

    def _restore(self, victims: Sequence[Pod]) -> bool:
        """Plays the controllers of the evicted pods, and says whether there was one."""
        simulator = self._simulator
        lost: dict[Run, set[str]] = {}
        for pod in victims:
            if run := self._run_of.get(pod.key):
                lost.setdefault(run, set()).add(pod.key)
        for run, keys in lost.items():
            run.evictions += 1
            if len(run.placements.keys() - keys) < run.quorum:
                keys.update(run.placements)
                self._running -= bool(run.ticket)
                run.ticket = 0
            submitted = {object_key(*address_of(m)[1:]): m for m in run.manifests if kind_name(m) == POD}
            for key in [key for key in run.pods if key in keys]:
                del run.placements[key]
                simulator.remove_pod(run.pods[key])
                manifest = submitted.get(key) or simulator.source.manifest(PODS, key)
                assert manifest is not None
                again = simulator.successor_of(manifest)
                again["metadata"].pop("creationTimestamp", None)
                (run.pods[key],) = simulator.add(again)
        return bool(lost)
