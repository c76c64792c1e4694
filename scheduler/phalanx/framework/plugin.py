"""The extension points. A plugin subclasses those it takes part in."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.changes import Change, Wake
from phalanx.cluster.gangs import Gang
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.pod_index import HeldTerm, PodQuery
from phalanx.framework.state import CycleState
from phalanx.framework.status import Status
from phalanx.model import Amounts, Pod, PodGroup, PodSpec

if TYPE_CHECKING:
    from phalanx.framework.diagnosis import Diagnosis
    from phalanx.framework.handle import Handle

MAX_SCORE = 100

Wakes = frozenset[Wake]

_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]
"""Long work. The event loop turns at each `yield`, and the cluster stands still."""


def at_once(steps: Steps[_Result]) -> _Result:
    """The result of long work, for a caller that cannot yield."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: _Result = end.value
            return result


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Base of a plugin's `pluginConfig` arguments. Raise ValueError in `__post_init__` to refuse a value."""


class Depends(Enum):
    """What, apart from the pod, a plugin's answer for a node is made from."""

    NODE = "that Node object"
    AMOUNTS = "what that node offers and the sums of what its pods request, so like nodes share an answer"
    NODE_AND_AMOUNTS = "that Node object and the sums of what its pods request"
    NODE_AND_PODS = "that Node object and the pods on it"
    ALL_NODES = "any Node object"
    EVERYTHING = "anything at all, so the answer is never cached"

    @property
    def is_static(self) -> bool:
        """Whether placing or evicting pods leaves the answer as it is."""
        return self is Depends.NODE or self is Depends.ALL_NODES


class Plugin(ABC):
    args: Any
    """Annotate this with a subclass of Args to take arguments."""
    depends_on = Depends.EVERYTHING
    wakes_on: Wakes = frozenset(Change)
    """The changes, and the watched kinds, after which a pod that this plugin refused is tried again."""

    def __init__(self, name: str, handle: "Handle", args: Any) -> None:
        self.name = name
        self.handle = handle
        self.args = args
        self.setup()

    def setup(self) -> None:  # noqa: B027 - optional
        """Runs once, before the cluster is listed. This is the place to ask for informers."""

    def start(self) -> None:  # noqa: B027 - optional
        """Runs once, when the cluster has been listed and before the first cycle."""

    def concerns(self, spec: PodSpec) -> bool:
        """False leaves the plugin out for pods with this spec, at every point but QueueSort and Bind."""
        return True


class PreEnqueuePlugin(Plugin):
    @abstractmethod
    def pre_enqueue(self, pod: Pod) -> Status | None:
        """Any Status keeps the pod out of the queue until it changes, or `wakes_on` happens."""


class QueueSortPlugin(Plugin):
    @abstractmethod
    def sort_key(self, pod: Pod) -> tuple[float, ...]:
        """Lowest goes first, and ties in order of arrival. A gang ranks as its first member."""


class AtPreFilter(Plugin):
    """What the plugins at this point share: a PreFilterPlugin sees each pod, a LayoutPlugin only gangs."""

    def pre_filter_gang(self, gang: Gang, pods: Sequence[Pod], needed: int) -> Status | None:
        """Refuses a gang, `needed` of whose waiting `pods` must be placed together, before any search."""
        return None


class PreFilterPlugin(AtPreFilter):
    @abstractmethod
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | frozenset[str] | None:
        """Refuses the pod outright, names the only nodes to try, or returns SKIP to leave out `filter`."""

    def add_pod(self, state: CycleState, pod: Pod, added: Pod, node: NodeInfo) -> None:
        """Updates what `pre_filter` stored, after another pod was put on a node on trial."""

    def remove_pod(self, state: CycleState, pod: Pod, removed: Pod, node: NodeInfo) -> None:
        """Updates what `pre_filter` stored, after another pod was taken off a node on trial."""


class FilterPlugin(Plugin):
    @abstractmethod
    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mapping[str, Mask]:
        """For each reason, the nodes that are refused for it."""

    def filter_key(self, pod: Pod) -> Hashable | None:
        """All that `filter` reads of the pod. Pods with equal keys share one result; None shares nothing."""
        return None

    def wakes_for(self, pod: Pod, reasons: Collection[str]) -> Iterable[Wake]:
        """Narrows `wakes_on` to what could help this pod, given the reasons that held for some node."""
        return self.wakes_on

    def unresolvable(self, state: CycleState, pod: Pod, nodes: Nodes) -> Mask:
        """Of nodes that `filter` refused, those where no eviction would change the answer."""
        return nodes.full(self.depends_on.is_static)

    def counted(self, state: CycleState, pod: Pod) -> Iterable[PodQuery | HeldTerm] | None:
        """All the placed pods that `filter` reads, if it can name them. Evicting others changes nothing."""
        return None

    def reads_pods_on(self, state: CycleState, nodes: Nodes) -> Mask:
        """With `Depends.NODE_AND_PODS`: those of the nodes whose pods have a bearing on `filter`."""
        return nodes.full(True)


class Remedy(NamedTuple):
    """What PostFilter proposes for pods that do not fit. The engine carries it out."""

    nominate: Mapping[str, str] | None = None
    """A node for each pod's UID. This replaces their nominations, so `{}` clears them; None leaves them."""
    victims: tuple[Pod, ...] = ()
    """The pods to evict."""
    message: str = ""
    """Added to the failure message."""
    retry_after: float = 0.0
    """If set, try again after this many seconds even though nothing changes."""
    alternatives: tuple["Remedy", ...] = ()
    """The next best, in order, should an extender turn this one down."""
    cause: str = "preempting to accommodate a higher priority pod"
    """What the victims are told."""
    wakes: Wakes = frozenset()
    """Further changes after which to try again."""


class PostFilterPlugin(Plugin):
    preempts = True
    """Whether it evicts lower priorities, so that their room counts as within reach."""
    needs_refusal_by_spec = False
    """Whether `needs_refusal` reads only the namespace and the spec of a pod that has no group."""

    @abstractmethod
    def post_filter(self, state: CycleState, pod: Pod, diagnosis: "Diagnosis") -> Remedy | None:
        """For a pod that can start alone. Plugins run in order until one nominates a node."""

    def post_filter_gang(
        self, gang: Gang, pods: Sequence[Pod], needed: int
    ) -> Remedy | Steps[Remedy | None] | None:
        """For a gang, `needed` of whose waiting `pods` do not fit together. None of them is placed."""
        return None

    def needs_refusal(self, pod: Pod) -> bool:
        """Whether to try a woken pod although no node has room for it and no pod has a lower priority."""
        return self.preempts


class PreScorePlugin(Plugin):
    @abstractmethod
    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Sees the feasible nodes. SKIP leaves out `score`."""


class ScorePlugin(Plugin):
    @abstractmethod
    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        """Higher is better. A plugin with a `score_key` is also shown nodes that are not feasible."""

    def score_key(self, pod: Pod) -> Hashable | None:
        """Like `filter_key`."""
        return None

    def normalize(self, state: CycleState, pod: Pod, scores: Ints) -> Ints:
        """Brings the feasible nodes' scores into 0 to 100. Equal scores must stay equal."""
        return scores


class ReservePlugin(Plugin):
    @abstractmethod
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """The pod now takes room on the node. In a gang this runs before the next member is placed."""

    @abstractmethod
    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The pod will not be bound there. This also runs if `reserve` failed or was never reached."""


class PermitPlugin(Plugin):
    @abstractmethod
    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """Allows the pod, refuses it, or holds it with `Status.wait(seconds)`."""


class GangPlugin(PermitPlugin):
    """A Permit plugin that makes the pods of a PodGroup one unit, placed whole or not at all."""

    @abstractmethod
    def quorum(self, gang: Gang, queued: int) -> int | Status:
        """How many of the `queued` members must be placed together (0 once it runs), or why it must wait."""

    @abstractmethod
    def timeout(self, group: PodGroup) -> float:
        """How long a start may wait at Permit, whichever plugin holds it, or stay half bound."""

    def admit(self, gang: Gang, placed: Sequence[Pod]) -> Status | None:
        """The last word on a start, while the members are in the snapshot on trial. It changes nothing."""
        return None

    def held(self) -> Amounts:
        """What is kept, on no node in particular, for gangs that have begun to start."""
        return {}


class PreBindPlugin(Plugin):
    def needs_pre_bind(self, state: CycleState, pod: Pod) -> bool:
        """Saying no spares the pod a turn of the event loop."""
        return True

    @abstractmethod
    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """No member of a starting gang is bound until this has passed for all of them."""


class BindPlugin(Plugin):
    @abstractmethod
    async def bind(
        self, state: CycleState, pod: Pod, node_name: str, annotations: Mapping[str, str]
    ) -> Status | None:
        """Binds the pod with these annotations added, or returns SKIP to leave it to the next plugin."""


class PostBindPlugin(Plugin):
    @abstractmethod
    async def post_bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """The pod is bound."""
