"""What the engine needs of the program that runs it."""

from collections import deque
from collections.abc import Callable, Collection, Coroutine
from typing import Any, Protocol

from phalanx.cluster.gangs import Gang
from phalanx.framework.status import Status
from phalanx.model import Pod


class Host(Protocol):
    def spawn(self, job: Coroutine[Any, Any, None]) -> None:
        """Runs the part of a decision that does I/O, while the engine goes on."""

    def wake(self) -> None:
        """There is work for `Engine.step` again."""

    def refused(self, pods: Collection[Pod], status: Status, gang: Gang | None) -> None:
        """These pods stay pending. `gang` is given when it is the gang as a whole that cannot start."""

    def bound(self, pod: Pod, node_name: str, attempts: int, queued_at: float) -> None: ...

    def preempted(self, victims: int) -> None: ...


class Inbox:
    """Whatever happens outside a cycle waits here, so that a cycle sees a cluster that stands still."""

    def __init__(self, host: Host) -> None:
        self._wake = host.wake
        self.items: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()

    def post(self, action: Callable[..., object], *args: Any) -> None:
        self.items.append((action, args))
        self._wake()
