"""Holds back a pod until its selectors have run on every device, and for as long as one of them fails."""

import sys

from phalanx.framework import Change, Code, Handle, Status, Wakes
from phalanx.model import Pod
from phalanx.model.devices import DEVICE_CLASSES, RESOURCE_SLICES
from phalanx_plugins.dynamic_resources.catalog import Catalog
from phalanx_plugins.dynamic_resources.demand import Alternative
from phalanx_plugins.dynamic_resources.needs import Need
from phalanx_plugins.node_affinity import selected
from phalanx_plugins.taint_toleration import repelling

# In the units of `cel_cost`, of which ten take a microsecond at most.
BUDGET = 3_000_000
_UNITS_A_PLACEMENT = 1000
# Between the parts of a survey, for the other pods.
_PAUSE = 1.0
_REASON = "SchedulerError"
_UNFINISHED = "the pod's device selectors are still being evaluated"
_CURES: Wakes = frozenset(
    {DEVICE_CLASSES, RESOURCE_SLICES, Change.NODE_LABELS, Change.NODE_TAINTS, Change.NODE_REMOVED}
)


def screen(handle: Handle, catalog: Catalog, pod: Pod, need: Need) -> Status | None:
    catalog.refresh()
    budget = sys.maxsize if handle.is_what_if else BUDGET
    for demand in need.unallocated.values():
        for each in demand.alternatives:
            selection = each.selection
            if not selection.is_surveyed and handle.now >= selection.resumes_at:
                left = selection.survey(budget)
                handle.note_work((budget - left) // _UNITS_A_PLACEMENT)
                budget = left
                selection.resumes_at = 0.0 if selection.is_surveyed else handle.now + _PAUSE
            if not selection.is_surveyed:
                return Status(Code.BLOCKED, _UNFINISHED, _REASON, timeout=_PAUSE)
            if selection.failures and (failure := _failure(handle, catalog, pod, each)):
                return Status(Code.BLOCKED, f"request {each.name}: {failure}", _REASON, wakes=_CURES)
    return None


def _failure(handle: Handle, catalog: Catalog, pod: Pod, alternative: Alternative) -> str:
    """Devices on nodes that the pod would not go to anyway do not count."""
    nodes, failures = handle.snapshot.nodes, alternative.selection.failures
    for node in nodes[selected(pod, nodes) & ~repelling(pod, nodes)]:
        for shelf in catalog.shelves(node):
            if failure := failures.get(shelf):
                return f"{failure} (on a device of pool {shelf.spec.driver}/{shelf.spec.pool.name})"
    return ""
