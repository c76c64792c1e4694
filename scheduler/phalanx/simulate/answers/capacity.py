"""How many more copies of a pod or a gang fit."""

from collections import Counter, deque
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import json

from phalanx.config import Config
from phalanx.model import PODS, Pod
from phalanx.simulate.answers.bulk import fill_in_bulk
from phalanx.simulate.answers.common import Result, refusal_for
from phalanx.simulate.answers.present import let_gangs_go_first, with_waiting_gangs
from phalanx.simulate.helpers import resource_list
from phalanx.simulate.simulator import Cluster, Progress, Simulator, as_objects, no_progress
from phalanx.simulate.workloads import Copier, Wanted, group_names, workloads_of

MAX_PODS = 1_000_000
_LARGEST_BATCH = 256


class Count(Result, frozen=True):
    name: str
    replicas: int
    """Whole copies: pods, gangs, or sets of a mix."""
    pods: int
    requests: dict[str, str]
    """Of one copy."""
    nodes: dict[str, int]
    """How many of the pods each node takes."""
    stop_reason: Literal["Unschedulable", "LimitReached"]
    message: str


class Capacity(Result, frozen=True):
    replicas: int
    """The lowest of the counts."""
    counts: list[Count]
    notes: list[str]


def capacity(
    cluster: Cluster,
    wanted: Wanted,
    config: Config | None = None,
    *,
    mix: bool = False,
    max_limit: int = 0,
    exclude_nodes: Collection[str] = (),
    progress: Progress = no_progress,
) -> Capacity:
    """Each workload is counted alone, unless `mix` asks for sets of them all, each with its `replicas`."""
    objects = as_objects(cluster)
    workloads = workloads_of(wanted, objects, all_replicas=mix)
    counts, all_notes = [], []
    for together in [workloads] if mix else [[each] for each in workloads]:
        simulator = with_waiting_gangs(objects, config, exclude_nodes, but_for=group_names(together))
        notes = let_gangs_go_first(simulator)
        copiers = [Copier(simulator, each) for each in together]
        counts.append(_Counting(simulator, copiers, max_limit, progress).count(notes))
        all_notes += notes
    return Capacity(min(each.replicas for each in counts), counts, list(dict.fromkeys(all_notes)))


class _Counting:
    def __init__(
        self, simulator: Simulator, copiers: Sequence[Copier], limit: int, progress: Progress
    ) -> None:
        self._simulator, self._copiers, self._progress = simulator, copiers, progress
        self._size = sum(each.workload.size for each in copiers)
        self._is_lone = self._size == 1 and copiers[0].workload.group is None
        self._limit = min(limit or MAX_PODS, max(MAX_PODS // self._size, 1))
        self._nodes: Counter[str] = Counter()
        self._replicas = 0
        self._is_uniform = sum(len(each.workload.parts) for each in copiers) == 1
        self._latest: deque[list[Pod]] = deque(maxlen=2)

    def count(self, notes: list[str]) -> Count:
        requests: Counter[str] = Counter()
        for template, pods in (part for each in self._copiers for part in each.workload.parts):
            sample = PODS.decode(json.encode(template.pod))
            requests.update({name: amount * pods for name, amount in sample.spec.requests.amounts.items()})
        refusal = self._place_up_to(min(2, self._limit))
        if not refusal and self._is_uniform and self._replicas < self._limit:
            filling = fill_in_bulk(
                self._simulator, self._latest[0], self._latest[1], self._limit - self._replicas
            )
            self._nodes.update(filling.pods)
            self._replicas = self._nodes.total() // self._size
            if filling.leaves_room:
                notes.append("the copies are spread evenly over the nodes, which scores may do otherwise")
        refusal = refusal or self._place_up_to(self._limit)
        return Count(
            " + ".join(each.workload.title for each in self._copiers),
            self._replicas,
            self._nodes.total(),
            {name: text for name, text in resource_list(requests).items() if text != "0"},
            dict(sorted(self._nodes.items())),
            "Unschedulable" if refusal else "LimitReached",
            refusal or f"the limit of {self._limit:,} was reached",
        )

    def _place_up_to(self, limit: int) -> str:
        """Returns what the first copy that did not fit was told."""
        refusal, batch = "", 1
        while not refusal and self._replicas < limit:
            refusal = self._place(min(batch, limit - self._replicas))
            # Of equal lone pods it does not matter which are refused, so many can go in at once.
            batch = min(batch * 2, _LARGEST_BATCH) if self._is_lone else 1
        return refusal

    def _place(self, batch: int) -> str:
        simulator = self._simulator
        copies = [self._add_copy() for _ in range(batch)]
        self._latest += copies
        simulator.run()
        for pods in copies:
            if all(nodes := [simulator.node_of(pod) for pod in pods]):
                self._nodes.update(nodes)
                self._replicas += 1
        self._progress(batch)
        return refusal_for(simulator, (pod for pods in copies for pod in pods))

    def _add_copy(self) -> list[Pod]:
        return [pod for copier in self._copiers for pod in copier.add()]
