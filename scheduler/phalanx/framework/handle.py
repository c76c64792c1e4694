"""A plugin's access to the scheduler."""

from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from phalanx.cluster.arrays import Ints
from phalanx.cluster.changes import Wake
from phalanx.cluster.gangs import Gang
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.store import Store
from phalanx.cluster.transaction import Transaction
from phalanx.framework.diagnosis import Diagnosis
from phalanx.framework.dry_run import DryRun
from phalanx.framework.layout import Layout
from phalanx.framework.plugin import Plugin, Steps
from phalanx.framework.points import Point
from phalanx.framework.ports import map_concurrently
from phalanx.framework.room import Room
from phalanx.framework.shapes import Shape
from phalanx.framework.state import CycleState
from phalanx.framework.status import Status
from phalanx.framework.sweep import Sweep
from phalanx.framework.timers import Action
from phalanx.framework.volumes import VolumeBinder
from phalanx.model import Kind, Pod
from phalanx.model.kinds import T

if TYPE_CHECKING:
    from phalanx.framework.runtime import Framework

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Handle:
    """`plugins` and the `run_` methods work once every plugin is set up."""

    def __init__(self, framework: "Framework") -> None:
        self._framework = framework
        self._shared = shared = framework.shared
        self.scheduler_name = framework.name
        self.snapshot = shared.cache.snapshot
        self.waiting_pods = shared.waiting_pods
        self.nominator = shared.nominator
        self.shares = shared.shares
        self.scheduler_names = shared.frameworks.keys()
        self.evicting: AbstractSet[str] = shared.cache.evicting
        self.client = shared.client
        self.events = shared.events
        self.extenders = shared.extenders
        self.random = shared.random

    @property
    def now(self) -> float:
        """Seconds since the epoch. Use this and `random`, so that a simulation can replace both."""
        return self._shared.now

    @property
    def is_what_if(self) -> bool:
        """If so, a long cycle holds nobody up, and work must not be put off to a later try."""
        return self._shared.is_what_if

    @property
    def volume_binder(self) -> VolumeBinder | None:
        """Once every plugin is set up, None means that no profile has VolumeBinding."""
        return self._shared.volume_binder

    @volume_binder.setter
    def volume_binder(self, binder: VolumeBinder) -> None:
        self._shared.volume_binder = binder

    def informer(self, kind: Kind[T]) -> Store[T]:
        """The objects of a kind, shared by all plugins. Ask for a new kind during `setup`."""
        return self._shared.cache.store(kind)

    def gang_of(self, pod: Pod) -> Gang | None:
        return self._shared.cache.gang_of(pod)

    def is_being_evicted(self, pod: Pod) -> bool:
        """Whether this scheduler has begun to evict the pod, which the watch may not show yet."""
        return pod.uid in self.evicting

    def is_leaving(self, pod: Pod) -> bool:
        """Whether the pod is terminating, or about to because this scheduler evicts it."""
        return pod.terminating or self.is_being_evicted(pod)

    def serving(self, pod: Pod) -> "Handle":
        """The handle of the profile that a waiting pod names. A gang's members may name several."""
        return self._shared.frameworks[pod.spec.scheduler_name].handle

    def transaction(self) -> Transaction:
        """For trying changes to the snapshot in a `with` block, which undoes them."""
        return Transaction(self.snapshot)

    def reserve(self, trial: Transaction, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Runs Reserve for a pod that the trial has placed. Rolling the trial back runs Unreserve."""
        trial.on_roll_back(partial(self._framework.unreserve, state, pod, node_name))
        return self._framework.reserve(state, pod, node_name)

    def spawn(self, job: Coroutine[Any, Any, object]) -> None:
        """Does I/O while the engine goes on. An exception is only logged."""
        self._shared.services.spawn(job)

    def call_at(self, time: float, action: Action) -> Action:
        """Runs `action` between cycles once `now` has reached `time`. Returns what cancels that.

        A generator runs as a cycle does: the event loop turns at each `yield`, and the cluster stands still.
        """
        return self._shared.services.call_at(time, action)

    def announce(self, *changes: Wake) -> None:
        """Wakes the parked pods that wait for any of these, once the present cycle is over."""
        self._shared.services.announce(changes)

    def retry(self, pod: Pod) -> None:
        """Has a waiting pod, with its gang, tried again once the present cycle is over."""
        self._shared.services.retry(pod)

    def wake(self, pod: Pod, event: str) -> None:
        """Like `announce`, for one pod and its gang. Unlike `retry`, it respects a backoff."""
        self._shared.services.wake(pod, event)

    def common(self, key: Hashable, make: Callable[[], _Out]) -> _Out:
        """One object for all profiles, made by the first to ask for this key."""
        if key not in self._shared.common:
            self._shared.common[key] = make()
        made: _Out = self._shared.common[key]
        return made

    async def map_concurrently(
        self, function: Callable[[_In], Awaitable[_Out]], items: Iterable[_In], limit: int | None = None
    ) -> list[_Out]:
        """Awaits `function` for each item, at most `limit` (by default, `parallelism`) at a time."""
        return await map_concurrently(function, items, limit or self._shared.parallelism)

    def plugins(self, point: Point) -> list[Plugin]:
        return list(self._framework.at[point])

    @property
    def has_filters(self) -> bool:
        return bool(self._framework.at[Point.FILTER])

    @property
    def has_scorers(self) -> bool:
        return bool(self._framework.at[Point.SCORE])

    def find_node(self, state: CycleState, pod: Pod) -> NodeInfo | None:
        """Runs PreFilter to Score on an empty state, as a cycle would."""
        self._shared.work += 1
        return self._framework.choose(state, pod)

    def note_work(self, placements: int) -> None:
        """Says that this try took about as long as so many placements more, which rations its retries."""
        self._shared.work += placements

    def diagnose(self, state: CycleState, pod: Pod) -> Diagnosis:
        """Why `find_node` found none."""
        return self._framework.diagnose(state, pod)

    def admit(self, gang: Gang, placed: Sequence[Pod]) -> Status | None:
        """Asks the gang plugin about members that are placed on trial."""
        return self._framework.admit(gang, placed)

    def search_gang(
        self, gang: Gang, pods: Sequence[Pod], needed: int, sweep: Sweep | None = None
    ) -> Steps[dict[str, str]]:
        """Where a cycle would put the members, by UID, or nothing. It yields between placements."""
        return self._shared.services.search_gang(gang, pods, needed, sweep or Sweep())

    @property
    def sweep(self) -> Sweep:
        """In `post_filter_gang`: the sets for this turn. If they all fail, the gang gets another."""
        return self._shared.sweep

    def layout(self, gang: Gang) -> Layout | Status | None:
        """The rule for where the gang's members go, if it has one, or why that cannot be followed."""
        return self._framework.layout(gang)

    def room(
        self, pods: Sequence[Pod], shapes: Mapping[str, Shape], requested: Mapping[str, Ints] | None = None
    ) -> Room:
        return Room(self._shared, pods, shapes, requested)

    def sort_key(self, pod: Pod) -> tuple[float, ...]:
        return self._framework.sort_key(pod)

    def run_pre_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Status | None:
        return self._framework.pre_filter_gang(gang, pods, needed)

    def run_pre_filters(self, state: CycleState, pod: Pod) -> Status | None:
        return self._framework.pre_filter(state, pod)

    def run_filters(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        """The first plugin's refusal of the node, if any."""
        return self._framework.filtering.check(state, pod, node)

    def run_filters_with_nominated(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        return self._framework.filtering.check_with_nominated(state, pod, node)

    def is_local(self, state: CycleState) -> bool:
        """Whether, for this pod's filters, the pods on one node have no bearing on another."""
        return self._framework.filtering.is_local(state)

    def batches(self, state: CycleState, nodes: Nodes) -> list[Nodes]:
        """Splits nodes into sets that can share a dry run."""
        return self._framework.filtering.batches(state, nodes)

    def dry_run(self, state: CycleState, pod: Pod, nodes: Nodes) -> DryRun:
        self._shared.work += 2 + len(nodes) // 64
        return self._framework.filtering.dry_run(state, pod, nodes)

    def run_add_pod(self, state: CycleState, pod: Pod, added: Pod, node: NodeInfo) -> None:
        self._framework.filtering.extend("add_pod", state, pod, added, node)

    def run_remove_pod(self, state: CycleState, pod: Pod, removed: Pod, node: NodeInfo) -> None:
        self._framework.filtering.extend("remove_pod", state, pod, removed, node)

    def run_pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        self._framework.scoring.pre_score(state, pod, nodes)

    def run_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Ints]:
        """Each plugin's normalised and weighted scores."""
        return self._framework.scoring.score(state, pod, nodes)
