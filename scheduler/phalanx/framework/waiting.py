"""Pods held at Permit."""

from collections.abc import Callable, Collection, Iterator

from phalanx.cluster.selector_index import discard_nested
from phalanx.framework.status import Status
from phalanx.model import GroupRef, Pod

MAX_PERMIT_WAIT = 15 * 60.0


class WaitingPod:
    """A pod that has been through Permit and whose unit is not yet free to bind.

    Call `allow` and `reject` from the scheduler's own thread: from any extension point, an informer
    handler or an asyncio task.
    """

    __slots__ = ("_on_verdict", "deadlines", "is_rejected", "pod", "since")

    def __init__(
        self, pod: Pod, deadlines: dict[str, float], on_verdict: Callable[[Pod, Status | None], None]
    ) -> None:
        self.pod = pod
        self.deadlines = deadlines
        """When each plugin that still holds the pod times out."""
        self.since = 0.0
        self.is_rejected = False
        self._on_verdict = on_verdict

    @property
    def pending_plugins(self) -> list[str]:
        return list(self.deadlines)

    def allow(self, plugin: str) -> None:
        if self.deadlines.pop(plugin, None) is not None and not self.deadlines:
            self._on_verdict(self.pod, None)

    def reject(self, plugin: str, message: str) -> None:
        """Also sends back every pod that was placed together with this one."""
        self.is_rejected = True
        self._on_verdict(self.pod, Status.unschedulable(message).by(plugin))


class WaitingPods:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self.on_wait_over: Callable[[float, bool], None] = lambda seconds, was_allowed: None
        self._by_uid: dict[str, WaitingPod] = {}
        self._by_group: dict[GroupRef | None, dict[str, WaitingPod]] = {}

    def __iter__(self) -> Iterator[WaitingPod]:
        return iter(list(self._by_uid.values()))

    def __len__(self) -> int:
        return len(self._by_uid)

    def get(self, uid: str) -> WaitingPod | None:
        return self._by_uid.get(uid)

    def in_group(self, group: GroupRef) -> Collection[WaitingPod]:
        return self._by_group.get(group, {}).values()

    def add(self, waiting: WaitingPod) -> None:
        pod, waiting.since = waiting.pod, self._now()
        self._by_uid[pod.uid] = waiting
        self._by_group.setdefault(pod.group, {})[pod.uid] = waiting

    def discard(self, uid: str) -> None:
        waiting = self._by_uid.pop(uid, None)
        if waiting is not None:
            discard_nested(self._by_group, waiting.pod.group, uid)
            if seconds := self._now() - waiting.since:
                self.on_wait_over(seconds, not (waiting.deadlines or waiting.is_rejected))
