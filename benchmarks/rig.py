"""The engine with nothing behind it: every write succeeds at once, and nothing is decoded while timing."""

import time
from collections import defaultdict
from collections.abc import Collection, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from random import Random
from typing import Any

import msgspec

from benchmarks.objects import as_stored, make_cluster_node
from phalanx.config import default_config
from phalanx.engine.engine import Engine
from phalanx.framework import Gang, Status
from phalanx.framework.shared import Shared
from phalanx.model import ELASTIC_QUOTAS, NODES, POD_GROUPS, PODS, AnyKind, Object, Pod
from phalanx.operator.memory import freeze_survivors, tune_collector
from phalanx.testing.builders import Manifest
from phalanx.testing.fakes import RecordedEvents, RecordingClient
from phalanx_plugins.topology_spread.siblings import OWNERS, SERVICES

_KINDS: dict[str, AnyKind] = {
    kind.name: kind for kind in (NODES, PODS, POD_GROUPS, ELASTIC_QUOTAS, SERVICES, *OWNERS)
}
_serials = count(1)

Decoded = list[tuple[AnyKind, Object]]


def decoded(manifests: Iterable[Manifest]) -> Decoded:
    return list(_decoding(manifests))


def _decoding(manifests: Iterable[Manifest]) -> Iterator[tuple[AnyKind, Object]]:
    for manifest in manifests:
        kind = _KINDS[manifest["kind"]]
        yield kind, kind.decode(msgspec.json.encode(as_stored(manifest, next(_serials))))


class _Client(RecordingClient):
    evictions = 0

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        pass

    async def evict(self, pod: Pod, reason: str, message: str) -> None:
        self.evictions += 1


class Rig:
    """The default profile on a cluster of standard nodes, with the collector set as `phalanx run` sets it."""

    def __init__(self, nodes: int, running: Iterable[Manifest] = ()) -> None:
        tune_collector()
        self.now = 0.0
        self.binds: list[tuple[Pod, str]] = []
        self.client = _Client(lambda: self.now)
        self.shared = Shared(self.client, RecordedEvents(), Random(0), self._fail)
        self.engine = Engine(default_config().profiles, self.shared, self)
        listed: defaultdict[AnyKind, dict[str, Object]] = defaultdict(dict)
        for kind, each in _decoding(chain(map(make_cluster_node, range(nodes)), running)):
            listed[kind][each.key] = each
        start = time.process_time()
        for kind in list(listed):
            self.engine.replace(kind, listed.pop(kind))
        self.engine.start()
        self.settle()
        self.start_up = time.process_time() - start
        """CPU seconds to take in the decoded cluster."""
        freeze_survivors()

    def take(self, objects: Decoded) -> float:
        """CPU seconds from the objects' arrival until the engine has nothing left to do."""
        start = time.process_time()
        for kind, each in objects:
            self.engine.put(kind, each)
        self.settle()
        return time.process_time() - start

    def place(self, manifests: Iterable[Manifest]) -> float:
        """Like `take`, for pods that must all be bound."""
        objects, before = decoded(manifests), len(self.binds)
        seconds = self.take(objects)
        if missing := sum(kind is PODS for kind, _ in objects) - (len(self.binds) - before):
            raise RuntimeError(f"{missing} pods were not bound")
        return seconds

    def settle(self) -> None:
        step, now = self.engine.step, self.now
        while step(now):
            pass

    def spawn(self, job: Coroutine[Any, Any, None]) -> None:
        with suppress(StopIteration):
            job.send(None)
            raise RuntimeError("a job waited for I/O")

    def wake(self) -> None:
        pass

    def refused(self, pods: Collection[Pod], status: Status, gang: Gang | None) -> None:
        pass

    def bound(self, pod: Pod, node_name: str, attempts: int, queued_at: float) -> None:
        self.binds.append((pod, node_name))

    def preempted(self, victims: int) -> None:
        pass

    @staticmethod
    def _fail(error: Exception) -> None:
        raise error
