"""Which claim holds which device. All profiles share one ledger."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from phalanx.framework import Handle, Signal, discard_nested
from phalanx.model import PODS, Pod
from phalanx.model.devices import FINALIZER, RESOURCE_CLAIMS, Allocation, Consumer, DeviceId, ResourceClaim
from phalanx_plugins.dynamic_resources.catalog import Catalog
from phalanx_plugins.dynamic_resources.entry import Entry, Seat, claim_keys

DEVICES_FREED = Signal("ResourceClaimDeallocated")
# How long the claim controller is given to deallocate a claim after its last pod.
PATIENCE = 60.0


class Ledger:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._snapshot = handle, handle.snapshot
        self.catalog = Catalog(handle)
        self.entries: dict[str, Entry] = {}
        self.holders: dict[DeviceId, list[Entry]] = {}
        """A device has more than one while it passes from claim to claim."""
        self.seated: dict[str, list[Entry]] = {}
        """By pod UID."""
        self.waiting: dict[str, dict[str, Pod]] = {}
        """The unbound pods of each claim, whether or not the claim exists."""
        self._reserved: dict[str, dict[str, Entry]] = {}
        """The claims that are reserved for each pod UID."""
        self.releasing = 0
        self.on_review: Callable[[Entry], None] = lambda entry: None
        self._pods = handle.informer(PODS)
        self._pods.on_change(self._pod_changed)
        claims = handle.informer(RESOURCE_CLAIMS)
        claims.is_ledger = True
        claims.on_change(self._claim_changed)

    def seat(self, pod: Pod, entries: list[Entry], planned: Mapping[Entry, Allocation]) -> None:
        self.seated[pod.uid] = entries
        for entry in entries:
            if (allocation := entry.allocation) is None:
                allocation = entry.planned = planned[entry]
            entry.seats[pod.uid] = Seat(pod, allocation, self._is_new(entry))
            self._refresh(entry)

    def unseat(self, pod: Pod, *, is_bound: bool = False) -> None:
        """Takes back whatever PreBind may have written, unless the pod is bound."""
        for entry in self.seated.pop(pod.uid, ()):
            seat = entry.seats.pop(pod.uid)
            if seat.answer is not None and not (is_bound and entry.is_reserved_for(pod.uid)):
                seat.tell("the pod was deleted, or bound by another scheduler")
                is_ours = seat.is_new or FINALIZER in entry.claim.finalizers
                self.give_up(entry, [pod.uid], seat.allocation if is_ours else None)
            elif entry.unwanted:
                self.review_soon(entry)
            self._refresh(entry)

    def give_up(self, entry: Entry, uids: Iterable[str], allocation: Allocation | None) -> None:
        """Has these pods' reservations removed, and the allocation too if that leaves none."""
        entry.unwanted |= frozenset(uids)
        entry.abandoned = allocation or entry.abandoned
        self._refresh(entry)
        self.review_soon(entry)

    def settle(self, entry: Entry) -> None:
        """Nothing is left of what was given up."""
        entry.unwanted, entry.abandoned = frozenset(), None
        self._wake_pods(entry.claim.key)
        self._review(entry)

    def review_soon(self, entry: Entry) -> None:
        self._handle.call_at(0, partial(self._review, entry))

    def is_leaving(self, entry: Entry) -> bool:
        """Whether the claim is being released, or would be now that a trial has taken its pods away."""
        if entry.is_releasing:
            return True
        placed, consumers = self._snapshot.pod, entry.claim.reserved_for
        for consumer in consumers:
            if placed(consumer.uid) or not (consumer.uid in entry.seats or self._has_run(entry, consumer)):
                return False
        return not any(map(placed, entry.seats)) and entry.ends_with_its_pods and not entry.is_stuck

    def pod_of(self, entry: Entry, consumer: Consumer) -> Pod | None:
        """Unless it has finished or gone."""
        pod = self._pods.get(consumer.name, entry.claim.namespace)
        return pod if pod is not None and pod.uid == consumer.uid and not pod.finished else None

    def _is_new(self, entry: Entry) -> bool:
        claim = entry.claim
        has_run = any(self._has_run(entry, consumer) for consumer in claim.reserved_for)
        return entry.planned is not None or (FINALIZER in claim.finalizers and not has_run)

    def _has_run(self, entry: Entry, consumer: Consumer) -> bool:
        pod = self.pod_of(entry, consumer)
        return consumer.is_pod and (pod is None or bool(pod.node_name))

    def _refresh(self, entry: Entry) -> bool:
        """Returns whether devices came free. It tells nobody, since a trial may undo the change."""
        if entry.claim.allocation or not (entry.seats or entry.unwanted):
            entry.planned = None
        old, taken = entry.taken, entry.allocation.taken if entry.allocation else frozenset()
        is_releasing = bool(taken) and not entry.is_stuck and self._is_unused(entry)
        if (taken, is_releasing) == (old, entry.is_releasing):
            return False
        for device in old - taken:
            self.holders[device].remove(entry)
            if not self.holders[device]:
                del self.holders[device]
        for device in taken - old:
            self.holders.setdefault(device, []).append(entry)
        if entry.stop_waiting:
            entry.stop_waiting()
        entry.stop_waiting = None
        if is_releasing:
            entry.stop_waiting = self._handle.call_at(
                self._handle.now + PATIENCE, partial(self._stuck, entry)
            )
        self.releasing += is_releasing - entry.is_releasing
        entry.taken, entry.is_releasing = taken, is_releasing
        self.catalog.touch(old | taken)
        return is_releasing or not old <= taken

    def _is_unused(self, entry: Entry) -> bool:
        if entry.seats or not entry.ends_with_its_pods:
            return False
        return all(
            each.uid in entry.unwanted or (each.is_pod and not self.pod_of(entry, each))
            for each in entry.claim.reserved_for
        )

    def _review(self, entry: Entry) -> None:
        """Between cycles: lets the claim, and those that wait for its devices, take their next step."""
        held = entry.taken
        if self._refresh(entry):
            self._handle.announce(DEVICES_FREED)
        heirs = (other for device in held | entry.taken for other in self.holders.get(device, ()))
        for each in dict.fromkeys((entry, *heirs)):
            self.on_review(each)

    def _stuck(self, entry: Entry) -> None:
        entry.is_stuck = True
        self._wake_pods(entry.claim.key)
        self._review(entry)

    def _wake_pods(self, key: str) -> None:
        for pod in self.waiting.get(key, {}).values():
            if pod.uid not in self.seated:
                self._handle.wake(pod, "ResourceClaimUpdate")

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        claim = new or old
        # A listing may repeat a version, which says nothing of how a write ended.
        if claim is None or (old and new and old.resource_version == new.resource_version != ""):
            return
        entry = self.entries.setdefault(claim.key, Entry(claim))
        entry.claim, entry.is_gone, entry.is_being_written = claim, new is None, False
        if new is None:
            del self.entries[claim.key]
        before, after = _consumer_uids(old), _consumer_uids(new)
        if before != after:
            entry.is_stuck = False
            self.catalog.touch(entry.taken)
        for uid in before - after:
            discard_nested(self._reserved, uid, claim.key)
        for uid in after - before:
            self._reserved.setdefault(uid, {})[claim.key] = entry
        if old is None or old.allocation != claim.allocation or before - after:
            self._wake_pods(claim.key)
        self._review(entry)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        if pod.spec.resource_claims:
            self._follow(old, pod, is_waiting=new is not None and not new.node_name and not new.finished)
        if pod.uid in self._reserved and (old is None or new is None or new.finished):
            for entry in self._reserved[pod.uid].values():
                self.catalog.touch(entry.taken)
                self._review(entry)

    def _follow(self, old: Pod | None, pod: Pod, is_waiting: bool) -> None:
        for key in claim_keys(old) if old else ():
            discard_nested(self.waiting, key, pod.uid)
        if not is_waiting:
            self.unseat(pod, is_bound=bool(pod.node_name))
            return
        for key in claim_keys(pod):
            self.waiting.setdefault(key, {})[pod.uid] = pod
        if old is not None and old.generated_claims != pod.generated_claims:
            self._handle.wake(pod, "PodUpdateGeneratedResourceClaim")


def _consumer_uids(claim: ResourceClaim | None) -> set[str]:
    return {consumer.uid for consumer in claim.reserved_for} if claim else set()
