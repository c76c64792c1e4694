"""The cluster as the dashboard last read it."""

import gc
import threading
import time
from collections.abc import Callable
from typing import Self

from phalanx.config import Config
from phalanx.manifests import Objects
from phalanx.pictures.forking import Forked
from phalanx.pictures.overview import overview, with_waiting
from phalanx.simulate import explain
from phalanx.simulate.answers.explain import Explanation, QueueTurn, find_subject

_SHORTEST_REST = 10.0
_REST_FOR_EACH_SECOND_OF_WORK = 10
_MOST_EXPLAINING = 2


class _Reading:
    """The queue has one turn, and each explanation goes on from a copy of what that left."""

    def __init__(self, read: Callable[[], Objects], config: Config) -> None:
        self.time, self._objects, self._config = time.time(), read(), config
        self._turn = QueueTurn(self._objects, config)
        self.overview = overview(self._turn)

    def finish(self) -> Self:
        self.overview = with_waiting(self.overview, self._turn)
        return self

    def explain(self, subject: str) -> Forked[Explanation]:
        title, asked = find_subject(self._objects, subject)
        if self._turn.covers(asked):
            return Forked(lambda: self._turn.explain(title, asked))
        return Forked(lambda: explain(self._objects, subject, self._config))


class Board:
    """A live cluster is read again only when a page asks, and after a rest. Any thread may call."""

    def __init__(
        self,
        read: Callable[[], Objects],
        config: Config,
        *,
        is_live: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read, self._config, self._is_live, self._clock = read, config, is_live, clock
        self._working, self._explaining = threading.Lock(), threading.Semaphore(_MOST_EXPLAINING)
        began = clock()
        self._reading, self._problem = _Reading(read, config), ""
        self._rest(began)

    def latest(self) -> dict[str, object]:
        """At once. At first the overview lacks what waits, which takes longest."""
        reading = self._reading
        return {
            "overview": reading.overview,
            "readAt": reading.time,
            "refreshIn": max(self._due - self._clock(), 0) if self._is_live else None,
            "problem": self._problem,
        }

    def state(self) -> dict[str, object]:
        """If the cluster can no longer be read, the last overview comes with the `problem`."""
        with self._working:
            if self._is_live and (began := self._clock()) >= self._due:
                try:
                    self._reading, self._problem = _Reading(self._read, self._config).finish(), ""
                except Exception as error:
                    self._problem = str(error) or type(error).__name__
                self._rest(began)
            self._finish()
            return self.latest()

    def explain(self, subject: str) -> Explanation:
        with self._explaining:
            with self._working:
                self._finish()
                forked = self._reading.explain(subject)
            return forked.result()

    def _finish(self) -> None:
        """The first reading gets its turn of the queue only now, so that the page can open before."""
        if self._reading.overview.waiting is None:
            began = self._clock()
            self._reading.finish()
            self._due += (1 + _REST_FOR_EACH_SECOND_OF_WORK) * (self._clock() - began)

    def _rest(self, began: float) -> None:
        gc.collect()  # A simulator is a whole copy of the cluster, and has cycles.
        now = self._clock()
        self._due = now + max(_SHORTEST_REST, _REST_FOR_EACH_SECOND_OF_WORK * (now - began))
