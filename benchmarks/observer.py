"""Seeing what a scheduler has done, while taking almost none of the CPU that it competes for."""

import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import psutil

from phalanx.testing.builders import Manifest
from phalanx.testing.sandbox import Client, Process

_STALL_SECONDS = 30
_IDLE_CPU_SECONDS = 0.5
_WATCH_SECONDS = 5
_EVENT_POLL_SECONDS = 0.1
_EVENT_QUIET_SECONDS = 3
_AS_TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


class StalledError(Exception):
    """The scheduler has gone idle with pods still unbound."""


def wait_for_backlog(client: Client, scheduler: Process, pods: list[str]) -> None:
    """Return as soon as none of these pods is unbound.

    A watch of all pods would cost the server and us about as much as the binds do. So we watch the one pod
    likely to be bound last, then ask which are left, and repeat. That list is short, and the last is empty.
    """
    while pods:
        last = max(pods)
        wait_for_bind(watch_binds(client, scheduler, f"metadata.name={last}"), last)
        pods = sorted(set(pods).intersection(unbound_pods(client)))


def wait_for_first_bind(client: Client, scheduler: Process, since: int, pods: list[str]) -> None:
    with closing(watch_binds(client, scheduler, since=since)) as binds:
        if next(binds)["metadata"]["name"] not in pods:
            raise RuntimeError("a pod that is not of the backlog was bound first")


def watch_binds(client: Client, scheduler: Process, *selectors: str, since: int = 0) -> Generator[Manifest]:
    """Bound pods as they appear, with repeats. Raises if the scheduler dies or stalls."""
    fields = ",".join(["spec.nodeName!=", *selectors])
    busy_at, cpu = time.monotonic(), 0.0
    while time.monotonic() < busy_at + _STALL_SECONDS:
        scheduler.check_running()
        if (used := cpu_seconds(scheduler)) > cpu + _IDLE_CPU_SECONDS:
            busy_at, cpu = time.monotonic(), used
        for event in client.watch("Pod", fields=fields, since=since, timeout=_WATCH_SECONDS):
            # The next watch goes on from here, rather than send every bound pod again.
            since = int(event["object"]["metadata"].get("resourceVersion", 0))
            if event["type"] == "ADDED":
                yield event["object"]
    raise StalledError(f"{scheduler.name} left pods unbound and was idle for {_STALL_SECONDS} s")


def wait_for_bind(binds: Iterator[Manifest], name: str) -> None:
    next(pod for pod in binds if pod["metadata"]["name"] == name)


def wait_for_last_event(client: Client, scheduler: Process) -> tuple[float, float]:
    """When the number of Events last grew (now, if it never does), and the scheduler's CPU time by then."""
    last_change, cpu, count = time.monotonic(), cpu_seconds(scheduler), _event_count(client)
    while time.monotonic() - last_change < _EVENT_QUIET_SECONDS:
        time.sleep(_EVENT_POLL_SECONDS)
        if (latest := _event_count(client)) != count:
            last_change, cpu, count = time.monotonic(), cpu_seconds(scheduler), latest
    return last_change, cpu


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def peak_memory_mib(pid: int) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) / 1024


def unbound_pods(client: Client) -> list[str]:
    # From the server's cache, which indexes pods by node, and as table rows rather than whole objects.
    params = {"fieldSelector": "spec.nodeName=", "resourceVersion": "0", "includeObject": "None"}
    table = client.connection.request("GET", client.path("Pod"), params=params, headers=_AS_TABLE)
    return [row["cells"][0] for row in table["rows"] or []]


def _event_count(client: Client) -> int:
    page = client.connection.request("GET", client.path("Event"), params={"limit": 1})
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))
