"""One run: one scheduler, one workload, a fresh sandbox."""

import statistics
import time

from benchmarks import observer
from benchmarks.devices import device_faults
from benchmarks.report import Figures
from benchmarks.schedulers import Scheduler
from benchmarks.stream import time_stream
from benchmarks.verify import placement_faults
from benchmarks.workloads import Arrival, Workload
from phalanx.testing.builders import Manifest
from phalanx.testing.sandbox import Sandbox

_SETTLE_SECONDS = 2
_WARM_UP_PODS = 10
_PAUSE_SECONDS = 0.02


def run(workload: Workload, scheduler: Scheduler) -> Figures:
    count, name = workload.pods, scheduler.scheduler_name
    with Sandbox(kubelet=False) as sandbox:
        nodes = sandbox.client.create(*map(workload.make_node, range(workload.nodes)))
        background = sandbox.client.create(*workload.background(count, name))
        never_fit = {each["metadata"]["name"] for each in background if not each["spec"].get("nodeName")}
        match workload.arrival:
            case Arrival.BACKLOG:
                figures = _time_backlog(sandbox, scheduler, workload.build(count, name))
            case Arrival.ONE_AT_A_TIME:
                figures = _time_each_pod(sandbox, scheduler, workload.build(_WARM_UP_PODS + count, name))
            case Arrival.STREAM:
                figures = time_stream(sandbox, scheduler, workload.build(count, name), nodes)
        stored, claims = sandbox.client.list("Pod"), sandbox.client.list("resource.k8s.io/v1/ResourceClaim")
        if faults := placement_faults(nodes, stored, never_fit) + device_faults(stored, claims):
            raise RuntimeError(f"{len(faults)} placement faults, such as: {'; '.join(faults[:5])}")
    return figures


def _time_backlog(sandbox: Sandbox, scheduler: Scheduler, manifests: list[Manifest]) -> Figures:
    client = sandbox.client
    stored = [each["metadata"] for each in client.create(*manifests) if each["kind"] == "Pod"]
    pods = [each["name"] for each in stored]
    time.sleep(_SETTLE_SECONDS)  # The server is still collecting the garbage of all those creations.

    start = time.monotonic()
    process = scheduler.start(sandbox)
    observer.wait_for_first_bind(client, process, max(int(each["resourceVersion"]) for each in stored), pods)
    first_bind = time.monotonic()
    observer.wait_for_backlog(client, process, pods)
    last_bind, cpu_at_last_bind = time.monotonic(), observer.cpu_seconds(process)
    last_event, cpu_at_last_event = observer.wait_for_last_event(client, process)
    return {
        "pods_per_second": len(pods) / (last_bind - start),
        "pods_per_second_after_the_first": len(pods) / (last_bind - first_bind),
        "first_bind_seconds": first_bind - start,
        "last_bind_seconds": last_bind - start,
        "last_event_seconds": last_event - start,
        "cpu_ms_per_pod_at_last_bind": 1000 * cpu_at_last_bind / len(pods),
        "cpu_ms_per_pod_at_last_event": 1000 * cpu_at_last_event / len(pods),
        "peak_memory_mib": observer.peak_memory_mib(process.pid),
        "scheduled_events": len(client.list("Event", fields="reason=Scheduled")),
    }


def _time_each_pod(sandbox: Sandbox, scheduler: Scheduler, pods: list[Manifest]) -> Figures:
    """From sending a pod to seeing it bound. The first few, which wait for start-up, are left out."""
    client, process = sandbox.client, scheduler.start(sandbox)
    binds = observer.watch_binds(client, process)
    milliseconds = []
    for pod in pods:
        time.sleep(_PAUSE_SECONDS)  # Lets the last pod's Event be written, so each finds the scheduler idle.
        start = time.monotonic()
        client.create(pod)
        observer.wait_for_bind(binds, pod["metadata"]["name"])
        milliseconds.append(1000 * (time.monotonic() - start))
    warm = milliseconds[_WARM_UP_PODS:]
    return {
        "median_latency_ms": statistics.median(warm),
        "p90_latency_ms": statistics.quantiles(warm, n=10)[-1],
    }
