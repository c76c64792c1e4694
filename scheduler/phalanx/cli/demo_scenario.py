"""What `phalanx demo` does, and what it must see happen."""

from collections.abc import Callable

from phalanx.cli.demo_view import DemoView, scheduled_condition
from phalanx.model import GROUP_LABEL
from phalanx.testing.builders import Manifest, make_gang, make_nodes
from phalanx.testing.sandbox import RUN_SECONDS, Sandbox, SandboxError

_STEP_SECONDS = 30


def play() -> None:
    """Raises SandboxError if the scheduler does anything else."""
    view = DemoView()
    view.step("Starting a real etcd and kube-apiserver on loopback, 4 simulated 8-GPU nodes, and Phalanx.")
    with Sandbox() as sandbox:
        sandbox.client.create(*make_nodes(4, "gpu", gpus=8))
        _Scenario(sandbox, view).play()
    view.step("Every gang started whole or not at all. The sandbox is gone; `phalanx sandbox` starts yours.")


class _Scenario:
    def __init__(self, sandbox: Sandbox, view: DemoView) -> None:
        self._client = sandbox.client
        self._scheduler = sandbox.start_phalanx()
        self._view = view

    def play(self) -> None:
        self._view.step("Two gangs arrive and take 24 of the 32 GPUs.")
        self._submit("pretrain", size=2, gpus=8)
        self._submit("finetune", size=2, gpus=4)
        self._await_phase("pretrain", "Running")
        self._await_phase("finetune", "Running")
        self._show()

        self._view.step("`sweep` needs 4 x 4 GPUs. Two of its pods would fit, so it must wait whole.")
        self._submit("sweep", size=4, gpus=4)
        self._await(lambda: all(map(_lacks_room, self._members("sweep"))), "sweep to be marked Unschedulable")
        self._await_phase("sweep", "Scheduling")
        self._show()

        self._view.step("No part of `sweep` is bound, so the small `notebook` gang starts at once.")
        self._submit("notebook", size=2, gpus=1)
        self._await_phase("notebook", "Running")
        self._show()
        if any("nodeName" in pod["spec"] for pod in self._members("sweep")):
            raise SandboxError("part of sweep was bound while the rest could not fit")

        self._view.step("`pretrain` finishes and frees 16 GPUs. All of `sweep` starts.")
        for pod in self._members("pretrain"):
            finish_now = {"metadata": {"annotations": {RUN_SECONDS: "0"}}}
            self._client.patch("Pod", pod["metadata"]["name"], finish_now)
        self._await_phase("pretrain", "Finished")
        self._await_phase("sweep", "Running")
        self._show()

    def _submit(self, gang: str, *, size: int, gpus: int) -> None:
        self._client.create(*make_gang(gang, size, gpus=gpus, cpu=2 * gpus, memory=f"{8 * gpus}Gi"))

    def _members(self, gang: str) -> list[Manifest]:
        return self._client.list("Pod", labels=f"{GROUP_LABEL}={gang}")

    def _await_phase(self, gang: str, phase: str) -> None:
        self._await(
            lambda: self._client.get("PodGroup", gang).get("status", {}).get("phase") == phase,
            f"the PodGroup {gang} to be {phase}",
        )

    def _await(self, check: Callable[[], bool], what: str) -> None:
        self._scheduler.wait_for(check, what, timeout=_STEP_SECONDS)

    def _show(self) -> None:
        self._view.cluster(*(self._client.list(kind) for kind in ("Node", "PodGroup", "Pod")))


def _lacks_room(pod: Manifest) -> bool:
    return scheduled_condition(pod).get("reason") == "Unschedulable"
