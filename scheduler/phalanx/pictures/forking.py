"""Work that would spoil its data, done on a copy of the whole process."""

import gc
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

T = TypeVar("T")


class Forked(Generic[T]):
    """It starts at once. No other thread may then hold a lock that the work needs."""

    def __init__(self, work: Callable[[], T]) -> None:
        context = multiprocessing.get_context("fork")
        self._answer, sender = context.Pipe(duplex=False)
        with sender:
            self._process = context.Process(target=self._do, args=(work, sender), daemon=True)
            self._process.start()

    def result(self) -> T:
        try:
            with self._answer:
                outcome: T | Exception = self._answer.recv()
        except EOFError:
            outcome = ChildProcessError("it ended without an answer, perhaps for lack of memory")
        self._process.join()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _do(self, work: Callable[[], T], sender: "Connection[T | Exception, None]") -> None:
        self._answer.close()  # Or sending would wait for ever once the parent has gone.
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
        gc.freeze()  # A collection would copy every page of the parent.
        outcome: T | Exception
        try:
            outcome = work()
        except Exception as error:
            outcome = ChildProcessError(f"{type(error).__name__}: {error}")  # Not every error can be pickled.
        with suppress(BrokenPipeError):
            sender.send(outcome)
