"""The kubelet's part, for every node at once: pods start, finish and go away, but nothing runs."""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from phalanx.testing.builders import Manifest
from phalanx.testing.sandbox.client import Client
from phalanx.testing.sandbox.connection import CONCURRENCY
from phalanx.testing.sandbox.errors import ApiError

RUN_SECONDS = "sandbox.phalanx.scheduling/run-seconds"
"""A pod with this annotation succeeds after running that long. Any other runs for ever."""
SLOW_TO_STOP = "sandbox.phalanx.scheduling/slow-to-stop"
"""A deleted pod with this annotation takes its whole grace period to go. Any other goes at once."""

_TICK_SECONDS = 0.02
_RETRY_SECONDS = 0.5


class Kubelet:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._events: SimpleQueue[Manifest] = SimpleQueue()
        self._running_since: dict[str, float] = {}
        self._agenda: dict[str, tuple[float, Manifest]] = {}  # By UID: when to act, and on what.

    def run(self) -> None:
        watcher = Thread(target=self._watch, daemon=True)
        watcher.start()
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            while watcher.is_alive():
                while not self._events.empty():
                    self._note(self._events.get())
                now = time.monotonic()
                due = {uid: pod for uid, (when, pod) in self._agenda.items() if when <= now}
                for uid, settled in zip(due, pool.map(self._advance, due.values()), strict=True):
                    if settled:
                        del self._agenda[uid]
                    else:
                        self._agenda[uid] = (now + _RETRY_SECONDS, due[uid])
                time.sleep(_TICK_SECONDS)

    def _watch(self) -> None:
        # Each new watch starts with every bound pod, so nothing that needs doing is missed in between.
        while True:
            try:
                for event in self._client.watch("v1/Pod", fields="spec.nodeName!="):
                    if event["type"] != "ERROR":
                        self._events.put(event)
            except (ApiError, OSError) as error:
                print(f"watching pods: {error}", file=sys.stderr)
                time.sleep(_RETRY_SECONDS)

    def _note(self, event: Manifest) -> None:
        pod = event["object"]
        uid = pod["metadata"]["uid"]
        self._agenda.pop(uid, None)
        if event["type"] == "DELETED":
            self._running_since.pop(uid, None)
        elif (when := self._next_step_time(pod)) < math.inf:
            self._agenda[uid] = (when, pod)

    def _next_step_time(self, pod: Manifest) -> float:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" in metadata:
            # With no grace period left, only a finalizer holds the pod.
            if not (grace := metadata.get("deletionGracePeriodSeconds")):
                return math.inf
            return time.monotonic() + grace if SLOW_TO_STOP in metadata.get("annotations", {}) else 0
        if phase == "Running":
            return self._running_since.setdefault(metadata["uid"], time.monotonic()) + _run_seconds(metadata)
        return 0 if phase == "Pending" else math.inf

    def _advance(self, pod: Manifest) -> bool:
        """Take the pod's next step. False if it should be tried again."""
        metadata = pod["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        try:
            if "deletionTimestamp" in metadata:
                # A Job's controller keeps its finalizer on a pod until the pod has ended.
                if metadata.get("finalizers") and pod["status"]["phase"] not in ("Succeeded", "Failed"):
                    ending = {"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Failed"}}
                    self._client.patch("v1/Pod", name, ending, namespace=namespace, status=True)
                self._client.delete("v1/Pod", name, namespace=namespace, grace_seconds=0, uid=metadata["uid"])
            else:
                # The version keeps us from overwriting a phase that a test has just set.
                version = {"resourceVersion": metadata["resourceVersion"]}
                patch = {"metadata": version, "status": _next_status(pod["status"])}
                self._client.patch("v1/Pod", name, patch, namespace=namespace, status=True)
        except (ApiError, OSError) as error:
            # A pod that has changed or gone brings its own event.
            if isinstance(error, ApiError) and error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return True
            print(f"pod {namespace}/{name}: {error}", file=sys.stderr)
            return False
        return True


def _run_seconds(metadata: Manifest) -> float:
    try:
        return float(metadata.get("annotations", {}).get(RUN_SECONDS, math.inf))
    except ValueError as error:
        print(f"pod {metadata['name']}: ignoring {RUN_SECONDS}: {error}", file=sys.stderr)
        return math.inf


def _next_status(status: Manifest) -> Manifest:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    starting = status["phase"] == "Pending"
    ready = {"type": "Ready", "status": str(starting), "lastTransitionTime": now}
    return {
        "phase": "Running" if starting else "Succeeded",
        "startTime": status.get("startTime", now),
        "conditions": [*(each for each in status.get("conditions", []) if each["type"] != "Ready"), ready],
    }


def main() -> None:
    Kubelet(Client(Path(sys.argv[1]))).run()
