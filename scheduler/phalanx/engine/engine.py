"""The scheduler without its I/O: told of changes and of the time, it decides."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from phalanx.cluster.changes import Wake, removal_of
from phalanx.engine.binder import Binder
from phalanx.engine.consulting import Consulting
from phalanx.engine.cycle import Cycle
from phalanx.engine.evictions import Evictions
from phalanx.engine.host import Host, Inbox
from phalanx.engine.intake import Intake
from phalanx.engine.repair import Repair
from phalanx.engine.services import EngineServices
from phalanx.engine.vetting import Vetting
from phalanx.framework.answers import call
from phalanx.framework.profile import Profile
from phalanx.framework.runtime import Framework
from phalanx.framework.shared import Shared
from phalanx.model import AnyKind, Object, Pod

_DONE = object()
_PUT_AT_ONCE = 200


class Engine:
    def __init__(
        self,
        profiles: Iterable[Profile],
        shared: Shared,
        host: Host,
        initial_backoff: float = 1.0,
        max_backoff: float = 10.0,
    ) -> None:
        self.shared = shared
        self.inbox = inbox = Inbox(host)
        self.intake = intake = Intake(shared, host, initial_backoff, max_backoff)
        self._queue = queue = intake.queue
        self.binder = binder = Binder(shared, host, inbox, intake)
        self._evictions = evictions = Evictions(shared, host, inbox, intake, binder)
        self._consulting = Consulting(shared, host, inbox, queue)
        repair = Repair(shared, host, inbox, queue, evictions)
        vetting = Vetting(shared, host, inbox, queue)
        self.cycle = Cycle(shared, host, queue, binder, evictions, self._consulting, vetting, repair)
        self._running: Iterator[None] | None = None
        self.is_started = False
        self.takes_work = True
        """Turn it off to finish what has been placed and place nothing more."""

        cache = shared.cache
        cache.on_change = self._wake
        cache.on_gang_change.append(intake.gang_changed)
        cache.pods.on_change(self._pod_changed)
        shared.nominator.on_release = lambda pod: self._wake(removal_of(pod))
        shared.services = EngineServices(shared, host, inbox, intake)
        for profile in profiles:
            Framework(profile, shared)
        cache.takes_new_kinds = False
        for kind, store in cache.stores.items():
            store.on_change(partial(self._object_changed, kind))

    @property
    def kinds(self) -> list[AnyKind]:
        """What must be listed and watched for it."""
        return list(self.shared.cache.stores)

    def known(self, kind: AnyKind, name: str, namespace: str) -> Object | None:
        return self.shared.cache.stores[kind].get(name, namespace)

    def put(self, kind: AnyKind, new: Object) -> None:
        self.inbox.post(self.shared.cache.stores[kind].put, new)

    def delete(self, kind: AnyKind, key: str) -> None:
        self.inbox.post(self.shared.cache.stores[kind].delete, key)

    def replace(self, kind: AnyKind, listed: Mapping[str, Object], absence: str = "") -> None:
        """Takes a whole listing, by key. What it does not name was deleted while nobody watched."""
        store = self.shared.cache.stores[kind]
        store.absence = absence
        # A long list, or an entry for each object, would lengthen the garbage collector's pauses.
        objects = iter(listed.values())
        for _ in range(0, len(listed), _PUT_AT_ONCE):
            self.inbox.post(store.put_all, islice(objects, _PUT_AT_ONCE))
        self.inbox.post(store.keep_only, listed)

    def start(self) -> None:
        """Call it once every kind has been listed. Until then nothing is placed."""
        self.inbox.post(self._start)

    def step(self, now: float) -> bool:
        """Does one small piece of work. False: there is none until `next_due` or `Host.wake`."""
        self.shared.now = now
        if self._running is None:
            if self.inbox.items:
                action, args = self.inbox.items.popleft()
                self._contain(action, *args)
                return True
            binder, timers = self.binder, self.shared.timers
            if timers.actions and timers.next_due <= now:
                self._running = self._run_timer(timers.pop())
                return True
            if binder.clearance.deadlines:
                binder.clearance.expire(now)
            if not self.is_started or not binder.has_room(now):
                return False
            if binder.step():
                return True
            if not self.takes_work:
                return False
            if self.shared.extenders:
                self._consulting.advance()
            unit = self._queue.pop(now)
            if unit is None:
                return bool(self.inbox.items) or self._consulting.has_next
            if unit.is_gated:
                self.intake.admit(*unit.pods.values())
                return True
            self._running = self.cycle.run(unit)
        if next(self._running, _DONE) is _DONE:
            self._running = None
        return True

    @property
    def next_due(self) -> float:
        due = min(self.binder.next_due, self.shared.timers.next_due)
        if self.is_started and self.takes_work and self.binder.has_room(self.shared.now):
            return min(due, self._queue.next_due)
        return due

    @property
    def is_settled(self) -> bool:
        """Whether no bind is due or unanswered."""
        return self._running is None and not self.inbox.items and self.binder.is_idle

    def _start(self) -> None:
        cache = self.shared.cache
        for gang in cache.gangs.values():
            gang.recall()
        self.is_started = True
        for pod in cache.pods:
            if self.intake.is_waiting(pod):
                self._contain(self.intake.put, pod)
        for framework in self.shared.frameworks.values():
            for plugin in framework.plugins.values():
                self._contain(call, plugin, "start of", plugin.start)

    def _contain(self, action: Callable[..., object], *args: object) -> None:
        try:
            action(*args)
        except Exception as error:
            self.shared.on_error(error)

    def _run_timer(self, action: Callable[[], object]) -> Iterator[None]:
        try:
            if isinstance(steps := action(), Generator):
                yield from steps
        except Exception as error:
            self.shared.on_error(error)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self.is_started:
            return
        if new is not None and self.intake.is_waiting(new):
            if new.uid not in self.binder.in_flight:
                self.intake.put(new)
        elif old is not None:
            if old.uid in self.binder.in_flight:
                self.binder.pod_left(old)
            else:
                self.intake.drop(old)
            if new is None or new.finished:
                self._evictions.pod_gone(old)

    def _object_changed(self, kind: AnyKind, old: Object | None, new: Object | None) -> None:
        self._wake((kind,))

    def _wake(self, changes: Sequence[Wake]) -> None:
        self._queue.wake(changes, self.shared.now)
