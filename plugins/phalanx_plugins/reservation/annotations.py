"""Reads this plugin's annotations on pods and groups, from the time that the process leads."""

from phalanx.framework import Handle
from phalanx.model import GROUP_KINDS, PODS, RUNTIME_ANNOTATION, Pod, PodGroup
from phalanx_plugins.reservation.bounds import BACKFILL_ANNOTATION
from phalanx_plugins.reservation.notices import warn_of_bad_runtime
from phalanx_plugins.reservation.overruns import Overruns


class AnnotationReader:
    def __init__(self, handle: Handle, overruns: Overruns) -> None:
        self._handle, self._overruns = handle, overruns
        handle.informer(PODS).on_change(self._pod_changed)
        for pod in handle.informer(PODS):
            self._pod_changed(None, pod)
        for kind in GROUP_KINDS.values():
            handle.informer(kind).on_change(self._group_changed)
            for group in handle.informer(kind):
                self._group_changed(None, group)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and BACKFILL_ANNOTATION in old.annotations:
            self._overruns.note(old, is_present=False)
        if new and new.annotations and new.spec.scheduler_name in self._handle.scheduler_names:
            if BACKFILL_ANNOTATION in new.annotations:
                self._overruns.note(new, is_present=True)
            if RUNTIME_ANNOTATION in new.annotations:
                warn_of_bad_runtime(self._handle, old, new)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new:
            warn_of_bad_runtime(self._handle, old, new)
