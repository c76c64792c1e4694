"""Keeps some cpu free for each idle GPU, so that other pods cannot strand the GPUs of a node."""

from collections.abc import Hashable

from phalanx.framework import Args, Change, CycleState, Depends, FilterPlugin, Mask, Nodes
from phalanx.model import CPU, Pod


class GpuReserveArgs(Args, frozen=True):
    resource: str = "nvidia.com/gpu"
    millicores_per_gpu: int = 2000

    def __post_init__(self) -> None:
        if self.millicores_per_gpu < 0:
            raise ValueError("millicoresPerGpu cannot be negative")


class GpuReserve(FilterPlugin):
    args: GpuReserveArgs
    depends_on = Depends.AMOUNTS
    # POD_PLACED too: a pod that takes a GPU with little cpu releases the rest of that GPU's reserve.
    wakes_on = frozenset({Change.NODE_ALLOCATABLE, Change.POD_PLACED, Change.POD_REMOVED, Change.POD_RESIZED})

    def filter_key(self, pod: Pod) -> Hashable:
        return pod.spec.requests

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        wanted = pod.spec.requests.amounts
        if self.args.resource in wanted or CPU not in wanted:
            return {}
        reserve = nodes.free(self.args.resource) * self.args.millicores_per_gpu
        return {"node(s) keep their cpu for idle GPUs": nodes.free(CPU) - wanted[CPU] < reserve}
