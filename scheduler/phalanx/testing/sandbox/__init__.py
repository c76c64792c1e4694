"""A real, throwaway Kubernetes control plane on loopback, for tests, benchmarks and the demo."""

from phalanx.testing.sandbox.binaries import ensure_binaries
from phalanx.testing.sandbox.client import Client
from phalanx.testing.sandbox.errors import ApiError, SandboxError
from phalanx.testing.sandbox.kubelet import RUN_SECONDS
from phalanx.testing.sandbox.process import Process
from phalanx.testing.sandbox.sandbox import Sandbox
from phalanx.testing.sandbox.scheduler import PhalanxProcess
from phalanx.testing.sandbox.waiting import wait_until

__all__ = [
    "RUN_SECONDS",
    "ApiError",
    "Client",
    "PhalanxProcess",
    "Process",
    "Sandbox",
    "SandboxError",
    "ensure_binaries",
    "wait_until",
]
