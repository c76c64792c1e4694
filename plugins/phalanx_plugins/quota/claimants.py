"""Keeps track of what waiting work with a claim to borrowed room needs to be told."""

from collections.abc import Mapping

from phalanx.framework import BORROWED, Handle, Signal
from phalanx.model import PODS, GroupRef, Pod
from phalanx_plugins.quota.accounts import Account

WITHDRAWN = Signal("ElasticQuotaClaimWithdrawn")
"""A pod that may have had a claim was deleted while it waited."""


class Claimants:
    def __init__(self, handle: Handle, governed: Mapping[str, Account]) -> None:
        self._handle, self._governed = handle, governed
        self.gangs: set[GroupRef] = set()
        """Those that were refused although their quorum is within its quota's min."""
        self._awaited: set[Signal] = set()
        self._is_listening = False

    def note_claim(self, pod: Pod) -> None:
        if pod.group:
            self.gangs.add(pod.group)
            self._listen()

    def expect(self, signal: Signal) -> None:
        """Has it announced the next time that it happens."""
        self._awaited.add(signal)
        self._listen()

    def _listen(self) -> None:
        if not self._is_listening:
            self._is_listening = True
            self._handle.informer(PODS).on_change(self._pod_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and not old.node_name:
            is_deleted = new is None or new.terminating
            if old.group and (new is None or is_deleted or new.node_name or new.group != old.group):
                self.gangs.discard(old.group)
            if is_deleted and old.namespace in self._governed:
                self._announce(WITHDRAWN)
        if BORROWED in self._awaited and new and new.node_name and not (old and old.node_name):
            account = self._governed.get(new.namespace)
            is_ours = old is not None and new.spec.scheduler_name in self._handle.scheduler_names
            if account and not is_ours and account.borrows(new.held.amounts):
                self._announce(BORROWED)

    def _announce(self, signal: Signal) -> None:
        if signal in self._awaited:
            self._awaited.remove(signal)
            self._handle.announce(signal)
