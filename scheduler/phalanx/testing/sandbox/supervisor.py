"""A temporary folder and the processes that use it, none of which outlive their owner."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypeVar

from phalanx.testing.sandbox.process import Process

P = TypeVar("P", bound=Process)


class Supervisor:
    def __init__(self) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="phalanx-sandbox-")
        self.directory = Path(self._temporary.name)
        self._processes: list[Process] = []
        # Children join the watchdog's process group, which also keeps the terminal's Ctrl-C from them.
        self._watchdog = subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("watchdog.py"), self.directory],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def start(self, handle: type[P], name: str, *command: str | Path) -> P:
        log_path = self.directory / f"{len(self._processes)}-{name}.log"
        with log_path.open("wb") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={key: value for key, value in os.environ.items() if not _redirects(key)},
                process_group=self._watchdog.pid,
            )
        process = handle(name, child, log_path)
        self._processes.append(process)
        return process

    def close(self) -> None:
        # The data is thrown away, so a graceful stop would only cost time.
        for process in reversed(self._processes):
            process.kill()
        self._temporary.cleanup()
        self._watchdog.communicate()


def _redirects(variable: str) -> bool:
    """Whether this setting could point a child at something other than the sandbox."""
    return variable.startswith(("KUBECONFIG", "KUBERNETES_", "ETCD_")) or variable.upper().endswith("_PROXY")
