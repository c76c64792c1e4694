"""A pod that names a node fits only there."""

from phalanx.framework import (
    SKIP,
    Change,
    CycleState,
    Depends,
    FilterPlugin,
    Mask,
    Nodes,
    PreFilterPlugin,
    Status,
)
from phalanx.model import Pod


class NodeName(PreFilterPlugin, FilterPlugin):
    depends_on = Depends.NODE
    wakes_on = frozenset({Change.NODE_ADDED})

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.node_name else SKIP

    def filter_key(self, pod: Pod) -> str:
        return pod.node_name

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> dict[str, Mask]:
        if not pod.node_name:
            return {}
        return {"node(s) didn't match the requested node name": ~nodes.named([pod.node_name])}
