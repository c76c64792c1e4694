"""The plugin API. With `phalanx.model`, this is all that a plugin imports."""

from phalanx.cluster.arrays import Ints, Mask
from phalanx.cluster.changes import NODE_CHANGES, OWN_POD_REMOVED, Change, Freed, Signal, Wake
from phalanx.cluster.columns import LazyColumns
from phalanx.cluster.gangs import Gang, Stage
from phalanx.cluster.node_info import NodeInfo
from phalanx.cluster.nodes import Nodes
from phalanx.cluster.pod_index import HeldTerm, PodQuery
from phalanx.cluster.selector_index import SelectorIndex, discard_nested
from phalanx.cluster.snapshot import Snapshot
from phalanx.cluster.store import Store
from phalanx.cluster.transaction import Transaction
from phalanx.framework.diagnosis import Diagnosis, summarize
from phalanx.framework.dry_run import DryRun
from phalanx.framework.extender import Extender
from phalanx.framework.handle import Handle
from phalanx.framework.layout import Layout, LayoutPlugin, NodeSet
from phalanx.framework.node_column import NodeColumn
from phalanx.framework.nominator import Nominator
from phalanx.framework.per_node import PerNodeFilter, PerNodeScore, node_filter, node_score
from phalanx.framework.plugin import (
    MAX_SCORE,
    Args,
    BindPlugin,
    Depends,
    FilterPlugin,
    GangPlugin,
    PermitPlugin,
    Plugin,
    PostBindPlugin,
    PostFilterPlugin,
    PreBindPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreScorePlugin,
    QueueSortPlugin,
    Remedy,
    ReservePlugin,
    ScorePlugin,
    Steps,
    Wakes,
    at_once,
)
from phalanx.framework.points import Point
from phalanx.framework.ports import ApiClient, ApiError, ClientConfig, EventRecorder, EventType, Manifest
from phalanx.framework.rationing import CappingPlugin, Holding, RationingPlugin
from phalanx.framework.room import Room, SizingPlugin
from phalanx.framework.scoring import scale_to_max
from phalanx.framework.shapes import Shape, ShapingPlugin, shapes_of
from phalanx.framework.sharing import BORROWED, SHARES_CHANGED, Standing
from phalanx.framework.state import CycleState
from phalanx.framework.status import SKIP, Code, Status
from phalanx.framework.sweep import Sweep
from phalanx.framework.volumes import VolumeBinder
from phalanx.framework.waiting import WaitingPod, WaitingPods

__all__ = [
    "BORROWED",
    "MAX_SCORE",
    "NODE_CHANGES",
    "OWN_POD_REMOVED",
    "SHARES_CHANGED",
    "SKIP",
    "ApiClient",
    "ApiError",
    "Args",
    "BindPlugin",
    "CappingPlugin",
    "Change",
    "ClientConfig",
    "Code",
    "CycleState",
    "Depends",
    "Diagnosis",
    "DryRun",
    "EventRecorder",
    "EventType",
    "Extender",
    "FilterPlugin",
    "Freed",
    "Gang",
    "GangPlugin",
    "Handle",
    "HeldTerm",
    "Holding",
    "Ints",
    "Layout",
    "LayoutPlugin",
    "LazyColumns",
    "Manifest",
    "Mask",
    "NodeColumn",
    "NodeInfo",
    "NodeSet",
    "Nodes",
    "Nominator",
    "PerNodeFilter",
    "PerNodeScore",
    "PermitPlugin",
    "Plugin",
    "PodQuery",
    "Point",
    "PostBindPlugin",
    "PostFilterPlugin",
    "PreBindPlugin",
    "PreEnqueuePlugin",
    "PreFilterPlugin",
    "PreScorePlugin",
    "QueueSortPlugin",
    "RationingPlugin",
    "Remedy",
    "ReservePlugin",
    "Room",
    "ScorePlugin",
    "SelectorIndex",
    "Shape",
    "ShapingPlugin",
    "Signal",
    "SizingPlugin",
    "Snapshot",
    "Stage",
    "Standing",
    "Status",
    "Steps",
    "Store",
    "Sweep",
    "Transaction",
    "VolumeBinder",
    "WaitingPod",
    "WaitingPods",
    "Wake",
    "Wakes",
    "at_once",
    "discard_nested",
    "node_filter",
    "node_score",
    "scale_to_max",
    "shapes_of",
    "summarize",
]
