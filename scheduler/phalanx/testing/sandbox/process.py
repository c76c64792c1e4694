"""One child process and its log."""

import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self, cast

from phalanx.testing.sandbox.errors import SandboxError
from phalanx.testing.sandbox.waiting import wait_until

_QUOTED_LINES = 25


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that were free a moment ago."""
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Process:
    """A running program. Leaving a `with` block stops it; so does leaving its sandbox."""

    def __init__(self, name: str, child: subprocess.Popen[bytes], log_path: Path) -> None:
        self.name = name
        self.pid = child.pid
        self.command = cast(Sequence[str | Path], child.args)
        self.log_path = log_path
        self._child = child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if one killed it."""
        return self._child.poll()

    def log(self) -> str:
        """All it has written to stdout and stderr."""
        return self.log_path.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        """Wait for it to end, and return its exit code."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"is still running after {timeout:g} s") from None

    def stop(self, timeout: float = 30) -> int:
        """Send SIGTERM, and return its exit code."""
        self.send_signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> int:
        self.send_signal(signal.SIGKILL)
        return self.wait()

    def check_running(self) -> None:
        if self.exit_code is not None:
            raise self.failure(f"exited with code {self.exit_code}")

    def wait_for(self, check: Callable[[], object], what: str, *, timeout: float = 60) -> None:
        """Like `wait_until`, but fails at once if this process ends, and quotes its log."""

        def check_while_running() -> object:
            self.check_running()
            return check()

        try:
            wait_until(check_while_running, what, timeout=timeout)
        except TimeoutError as error:
            raise self.failure(f"is running, but we {error}") from None

    def failure(self, problem: str) -> SandboxError:
        tail = "\n".join(self.log().splitlines()[-_QUOTED_LINES:])
        return SandboxError(f"{self.name} {problem}. Its log ends:\n{tail}")
