"""Stores allocations and reservations, and takes them back.

A claim has one write under way at a time, which is conditional on the version that the watch last showed.
So a write can be sent again safely, and the next version that the watch shows tells how it ended.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from phalanx.framework import ApiError, Handle, Manifest
from phalanx.model.devices import FINALIZER, RESOURCE_CLAIMS, Consumer, ResourceClaim
from phalanx_plugins.dynamic_resources.entry import Entry, Seat
from phalanx_plugins.dynamic_resources.ledger import Ledger
from phalanx_plugins.write_retries import TRIES, pause_after

# Leaves connections for binds.
_AT_ONCE = 32


@dataclass(slots=True)
class _Write:
    entry: Entry
    base: ResourceClaim
    patch: Manifest
    purpose: str
    is_undo: bool
    failures: int = 0
    may_have_landed: bool = False

    @property
    def is_open(self) -> bool:
        return self.entry.claim is self.base and not self.entry.is_gone


class Writer:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.ledger = Ledger(handle)
        self.ledger.on_review = self._advance
        self._unanswered = 0
        self._in_line = OrderedDict[Entry, None]()
        """Each is looked at afresh when its turn comes, so that no stale plan is written."""

    def request(self, entry: Entry, seat: Seat) -> asyncio.Future[str]:
        """Done once the watch shows the claim reserved for the seat's pod, or with why it will not be."""
        seat.answer = asyncio.get_running_loop().create_future()
        self.ledger.review_soon(entry)
        return seat.answer

    def _advance(self, entry: Entry) -> None:
        if entry.is_being_written or not (entry.seats or entry.unwanted):
            return
        joining = self._answer_seats(entry)
        claim = entry.claim
        if entry.is_gone:
            return
        bound = (
            each for each in claim.reserved_for if (pod := self.ledger.pod_of(entry, each)) and pod.node_name
        )
        unwanted = entry.unwanted and entry.unwanted - {each.uid for each in bound}
        kept = [each for each in claim.reserved_for if each.uid not in unwanted]
        if joining and entry.planned and FINALIZER not in claim.finalizers:
            self._write(
                entry, {"metadata": {"finalizers": [*claim.finalizers, FINALIZER]}}, "add finalizer to"
            )
        elif joining and entry.planned:
            status = {"reservedFor": kept + joining, "allocation": entry.planned}
            self._write(entry, {"status": status}, "add allocation and reservation to")
        elif joining:
            self._write(entry, {"status": {"reservedFor": kept + joining}}, "add reservation to")
        elif entry.unwanted:
            self._undo(entry, kept)

    def _undo(self, entry: Entry, kept: Sequence[Consumer]) -> None:
        claim = entry.claim
        if claim.allocation and entry.has(entry.abandoned) and not kept:
            # A pod that has a seat will take the allocation over, or give it up in its turn.
            if not entry.seats:
                status = dict.fromkeys(("reservedFor", "allocation", "devices"))
                self._write(entry, {"status": status}, "deallocate", is_undo=True)
        elif len(kept) < len(claim.reserved_for):
            self._write(entry, {"status": {"reservedFor": kept}}, "remove reservation from", is_undo=True)
        else:
            self.ledger.settle(entry)

    def _answer_seats(self, entry: Entry) -> list[Consumer]:
        """Returns the pods for which the claim is to be reserved now."""
        asking = [seat for seat in entry.seats.values() if seat.answer is not None and not seat.answer.done()]
        if not asking:
            return []
        rivals = [other for each in entry.taken for other in self.ledger.holders[each] if other is not entry]
        reserved, joining = {each.uid for each in entry.claim.reserved_for}, []
        for seat in asking:
            if flaw := self._flaw(entry, seat, rivals):
                seat.tell(f"claim {entry.claim.key} {flaw} in the meantime")
            elif rivals and seat.is_new:
                continue
            elif seat.pod.uid in reserved:
                seat.tell("")
            else:
                joining.append(Consumer("pods", seat.pod.name, seat.pod.uid))
        return joining

    def _flaw(self, entry: Entry, seat: Seat, rivals: Sequence[Entry]) -> str:
        if entry.is_gone or entry.claim.terminating:
            return "got deleted"
        if not entry.has(seat.allocation):
            return "got allocated elsewhere" if entry.allocation else "got deallocated"
        if not seat.is_new:
            return ""
        if not all(other.is_releasing for other in rivals):
            return "lost a device to another claim"
        if any(self.ledger.catalog.home(device) is None for device in entry.taken):
            return "lost a device that its driver withdrew"
        return ""

    def _write(self, entry: Entry, change: Manifest, purpose: str, *, is_undo: bool = False) -> None:
        if self._unanswered >= _AT_ONCE:
            self._in_line[entry] = None
            # A claim that is half done goes first.
            self._in_line.move_to_end(entry, last="status" not in change)
            return
        claim, patch = entry.claim, msgspec.to_builtins(change)
        patch.setdefault("metadata", {}).update(uid=claim.uid, resourceVersion=claim.resource_version)
        entry.is_being_written = True
        self._start(_Write(entry, claim, patch, purpose, is_undo))

    def _start(self, write: _Write) -> None:
        if write.is_open:
            self._unanswered += 1
            self._handle.spawn(self._send(write))

    async def _send(self, write: _Write) -> None:
        claim, subresource = write.base, "status" if "status" in write.patch else ""
        try:
            stored = await self._handle.client.patch(
                RESOURCE_CLAIMS, claim.name, claim.namespace, write.patch, subresource
            )
            if stored["metadata"]["resourceVersion"] == claim.resource_version:
                raise ApiError(422, "the API server discarded the change")
        except ApiError as error:
            self._handle.call_at(0, partial(self._failed, write, error))
        finally:
            self._handle.call_at(0, self._answered)

    def _answered(self) -> None:
        self._unanswered -= 1
        while self._in_line and self._unanswered < _AT_ONCE:
            self._advance(self._in_line.popitem(last=False)[0])

    def _failed(self, write: _Write, error: ApiError) -> None:
        if not write.is_open:
            return
        entry, handle = write.entry, self._handle
        write.failures += 1
        write.may_have_landed |= _leaves_doubt(error)
        # After a conflict, a later version is on its way.
        if write.failures >= TRIES or not (error.transient or error.status in (404, 409)):
            message = f"{write.purpose} claim {write.base.key}: {error}"
            for seat in entry.seats.values():
                if not entry.is_reserved_for(seat.pod.uid):
                    seat.tell(message)
            if write.is_undo:
                handle.events.record(RESOURCE_CLAIMS, write.base, "Warning", "FailedRelease", message)
            elif not write.may_have_landed:
                entry.is_being_written = False
                self.ledger.review_soon(entry)
                return
        handle.call_at(handle.now + pause_after(error, write.failures), partial(self._start, write))


def _leaves_doubt(error: ApiError) -> bool:
    # Admission comes before storage, so a webhook's failure is a definite no although it is a 500.
    return error.transient and error.status not in (401, 429) and "webhook" not in str(error)
