"""The contenders. Both run on their defaults, with Events on and leader election off."""

from collections.abc import Callable
from dataclasses import dataclass

from phalanx.testing.sandbox import Process, Sandbox


@dataclass(frozen=True)
class Scheduler:
    scheduler_name: str
    start: Callable[[Sandbox], Process]


# At its default of 50 requests a second, we would only measure kube-scheduler's rate limiter.
_UNTHROTTLED = {"clientConnection": {"qps": 5000, "burst": 5000}}

BASELINE, SUBJECT = "kube-scheduler", "phalanx"
SCHEDULERS = {
    BASELINE: Scheduler("default-scheduler", lambda sandbox: sandbox.start_kube_scheduler(_UNTHROTTLED)),
    SUBJECT: Scheduler("phalanx", lambda sandbox: sandbox.start_phalanx(wait=False)),
}
