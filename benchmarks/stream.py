"""A cluster in daily use: pods arrive at a fixed rate, older ones go, and nodes report their status."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from benchmarks import observer
from benchmarks.lifelike import heartbeat
from benchmarks.report import Figures
from benchmarks.schedulers import Scheduler
from phalanx.testing.builders import Manifest, make_pod
from phalanx.testing.sandbox import Client, Process, Sandbox

# Low enough that neither scheduler, nor the API server, falls behind for good.
_PODS_A_SECOND = 50
_PODS_ALIVE = 500
_ONE_REPORT_IN = 5  # ... has a new list of images. The others are heartbeats.


def time_stream(
    sandbox: Sandbox, scheduler: Scheduler, pods: list[Manifest], nodes: list[Manifest]
) -> Figures:
    """With each new pod, one is deleted and one node reports. Start-up is left out."""
    client, process = sandbox.client, scheduler.start(sandbox)
    client.create(make_pod("first", scheduler=scheduler.scheduler_name))
    observer.wait_for_backlog(client, process, ["first"])
    names = [pod["metadata"]["name"] for pod in pods]
    sent_at: dict[str, float] = {}

    def turn(index: int) -> None:
        sent_at[names[index]] = time.monotonic()
        client.connection.request("POST", client.path("Pod", "default"), pods[index])
        _report_status(client, nodes, index)
        if index >= _PODS_ALIVE:
            client.delete("Pod", names[index - _PODS_ALIVE], grace_seconds=0)

    start, cpu = time.monotonic(), observer.cpu_seconds(process)
    with ThreadPoolExecutor(8) as pool:
        binds, turns = pool.submit(_bind_times, client, process, names), []
        for index in range(len(pods)):
            time.sleep(max(start + index / _PODS_A_SECOND - time.monotonic(), 0))
            turns.append(pool.submit(turn, index))
        for each in turns:
            each.result()
        milliseconds = [1000 * (moment - sent_at[name]) for name, moment in binds.result().items()]
    return {
        "median_latency_ms": statistics.median(milliseconds),
        "p99_latency_ms": statistics.quantiles(milliseconds, n=100)[-1],
        "cpu_ms_per_pod": 1000 * (observer.cpu_seconds(process) - cpu) / len(pods),
        "peak_memory_mib": observer.peak_memory_mib(process.pid),
    }


def _report_status(client: Client, nodes: list[Manifest], turn: int) -> None:
    patch = heartbeat(datetime.now(UTC).isoformat(timespec="seconds"))
    if not turn % _ONE_REPORT_IN:
        pulled = {"names": [f"registry.example/research/tool:build-{turn}"], "sizeBytes": 10**9}
        patch["status"]["images"] = [pulled, *nodes[turn % len(nodes)]["status"]["images"][1:]]
    client.patch("Node", nodes[turn % len(nodes)]["metadata"]["name"], patch, status=True)


def _bind_times(client: Client, scheduler: Process, names: list[str]) -> dict[str, float]:
    waiting, times = set(names), {}
    binds = observer.watch_binds(client, scheduler)
    while waiting:
        if (name := next(binds)["metadata"]["name"]) in waiting:
            waiting.remove(name)
            times[name] = time.monotonic()
    return times
