"""Tells the keeper of the changes in the cluster that bear on a hold, or on who waits for one."""

from operator import attrgetter

from phalanx.framework import Handle
from phalanx.model import ELASTIC_QUOTAS, GROUP_KINDS, NODES, PODS, Node, Pod, PodGroup
from phalanx_plugins.reservation.keeper import Keeper

# Changes that seldom matter are looked at together.
_SOON = 1.0
_NODE_TERMS = attrgetter("labels", "taints", "unschedulable", "allocatable")


class Lookout:
    def __init__(self, handle: Handle, keeper: Keeper) -> None:
        self._keeper, self._applicants, self._pace = keeper, keeper.applicants, keeper.pace
        handle.informer(PODS).on_change(self._pod_changed)
        handle.informer(NODES).on_change(self._node_changed)
        handle.informer(ELASTIC_QUOTAS).on_change(self._quota_changed)
        for kind in GROUP_KINDS.values():
            handle.informer(kind).on_change(self._group_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._applicants:
            return
        keeper = self._keeper
        if old and old.group in self._applicants and not old.node_name and _has_left(old, new):
            if keeper.tenure_of(self._applicants[old.group]):
                self._pace.review_within(0)
            else:
                keeper.withdraw(old.group)
        if old and not new:
            keeper.lasting.discard(old.uid)
        pod = new or old
        if keeper.tenure and pod and pod.node_name:
            has_come = old is None or not old.node_name
            keeper.tenure.drain.pod_changed(pod, has_come, new is None or new.finished or new.terminating)
            self._pace.review_within(_SOON)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if self._applicants and node and not (old and new and _NODE_TERMS(old) == _NODE_TERMS(new)):
            for applicant in self._applicants.values():
                applicant.reconsider()
            if tenure := self._keeper.tenure:
                tenure.drain.node_changed(node.name)
            self._pace.review_within(0)

    def _quota_changed(self, old: object, new: object) -> None:
        if self._keeper.tenure:
            self._pace.review_within(_SOON)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old is None or (applicant := self._applicants.get(old.ref)) is None:
            return
        if new is None or new.defect or new.uid != old.uid:
            self._keeper.withdraw(old.ref)
        elif old.terms != new.terms:
            applicant.reconsider()
            if tenure := self._keeper.tenure_of(applicant):
                tenure.drain.is_stale = True
            self._pace.review_within(0)


def _has_left(old: Pod, new: Pod | None) -> bool:
    """Whether a waiting member waits no more."""
    return new is None or bool(new.node_name) or new.terminating or new.finished or new.group != old.group
