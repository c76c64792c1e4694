"""Runs the engine's coroutines, nearly all of which finish without waiting when the API is in memory."""

import asyncio
import selectors
import weakref
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class Jobs:
    """A task costs more than a placement, so one task runs job after job until one of them waits."""

    def __init__(self) -> None:
        # A forked process can go on with `poll`, whereas it loses a kqueue and shares an epoll.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self.tasks: set[asyncio.Task[None]] = set()
        self._unstarted: deque[Coroutine[Any, Any, None]] = deque()
        self._turn = 0
        weakref.finalize(self, _close, self._loop, self._unstarted)

    def __bool__(self) -> bool:
        return bool(self._unstarted or self.tasks)

    def spawn(self, job: Coroutine[Any, Any, None]) -> None:
        self._unstarted.append(job)

    def run(self, work: Coroutine[Any, Any, object]) -> None:
        """A thread can run only one event loop, so if the caller's has one, as in Jupyter, another serves."""
        if _is_in_a_loop():
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._loop.run_until_complete, work).result()
        else:
            self._loop.run_until_complete(work)

    async def turn(self) -> None:
        """Starts every new job, and lets the others go on."""
        while True:
            if self._unstarted:
                self.tasks.add(self._loop.create_task(self._work()))
            await asyncio.sleep(0)
            self._turn += 1
            if not self._unstarted:
                break
        for task in [task for task in self.tasks if task.done()]:
            self.tasks.remove(task)
            task.result()

    def cancel(self) -> None:
        while self._unstarted:
            self._unstarted.pop().close()
        for task in self.tasks:
            task.cancel()
        if self.tasks:
            self.run(asyncio.wait(self.tasks))
        self.tasks.clear()

    async def _work(self) -> None:
        turn = self._turn
        # A job that has waited may have had its task cancelled, so the task ends with it.
        while self._unstarted and turn == self._turn:
            await self._unstarted.popleft()


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _close(loop: asyncio.AbstractEventLoop, unstarted: deque[Coroutine[Any, Any, None]]) -> None:
    for job in unstarted:
        job.close()
    # Jobs that still wait are dropped with their cluster, which is no fault to log.
    loop.set_exception_handler(lambda loop, context: None)
    loop.close()
