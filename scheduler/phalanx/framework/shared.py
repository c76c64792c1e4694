"""What all profiles of one scheduler have in common."""

from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, Protocol

from phalanx.cluster.cache import Cache
from phalanx.cluster.changes import Wake
from phalanx.cluster.gangs import Gang
from phalanx.framework.extender import Advice, Extender
from phalanx.framework.nominator import Nominator
from phalanx.framework.plugin import Steps
from phalanx.framework.ports import ApiClient, EventRecorder
from phalanx.framework.sharing import Shares
from phalanx.framework.sweep import Sweep
from phalanx.framework.timers import Action, Timers
from phalanx.framework.volumes import VolumeBinder
from phalanx.framework.waiting import WaitingPods
from phalanx.model import Pod

if TYPE_CHECKING:
    from phalanx.framework.runtime import Framework


class Services(Protocol):
    """The part of `Handle` that takes the queue, the host or the gang search, which are the engine's."""

    def spawn(self, job: Coroutine[Any, Any, object]) -> None: ...

    def call_at(self, time: float, action: Action) -> Action: ...

    def announce(self, changes: Sequence[Wake]) -> None: ...

    def wake(self, pod: Pod, event: str) -> None: ...

    def retry(self, pod: Pod) -> None: ...

    def search_gang(
        self, gang: Gang, pods: Sequence[Pod], needed: int, sweep: Sweep
    ) -> Steps[dict[str, str]]: ...


@dataclass
class Shared:
    client: ApiClient
    events: EventRecorder
    random: Random
    on_error: Callable[[Exception], None]
    """Told of every exception that a plugin raises, for the log."""
    extenders: Sequence[Extender] = ()
    parallelism: int = 16
    is_what_if: bool = False
    now: float = 0.0
    """Seconds since the epoch, as last passed to the engine."""
    work: int = 0
    """What PostFilter plugins have cost in this cycle, in about the time of one placement."""
    sweep: Sweep = field(default_factory=Sweep)
    """For the PostFilter plugins of this cycle."""
    frameworks: dict[str, "Framework"] = field(default_factory=dict)
    """By scheduler name."""
    advice: dict[str, Advice] = field(default_factory=dict)
    """By pod UID."""
    cache: Cache = field(init=False)
    waiting_pods: WaitingPods = field(init=False)
    nominator: Nominator = field(default_factory=Nominator)
    shares: Shares = field(default_factory=Shares)
    timers: Timers = field(default_factory=Timers)
    common: dict[Hashable, Any] = field(default_factory=dict)
    """What the instances of a plugin in several profiles share."""
    volume_binder: VolumeBinder | None = None
    services: Services = field(init=False)
    """Set by the engine."""

    def __post_init__(self) -> None:
        self.cache = Cache(self.on_error)
        self.waiting_pods = WaitingPods(lambda: self.now)
