"""Writes holds to the cluster, and waits for its controllers to bind the claims."""

import asyncio
from collections.abc import Sequence
from itertools import count

from phalanx.framework import ApiError, Handle, Manifest
from phalanx.model import NODES, Node
from phalanx.model.storage import BOUND_BY_CONTROLLER, CLAIMS, SELECTED_NODE, VOLUMES, Claim, PersistentVolume
from phalanx_plugins.volumes.holds import Hold, Holds
from phalanx_plugins.volumes.mounts import Mounts
from phalanx_plugins.volumes.places import within
from phalanx_plugins.write_retries import TRIES, pause_after

# A large gang's writes must leave connections for binds.
_WRITES_AT_ONCE = 16
_CONFLICT, _TOO_MANY_REQUESTS = 409, 429


class BindingError(Exception):
    """The claim will not be bound as was planned."""


class Handover:
    def __init__(self, handle: Handle, mounts: Mounts, holds: Holds) -> None:
        self._handle, self._mounts, self._holds = handle, mounts, holds
        self._writing = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._waiting_on: dict[asyncio.Event, str] = {}
        handle.informer(NODES).on_change(self._node_changed)

    async def complete(self, holds: Sequence[Hold], node_name: str, deadline: float) -> None:
        """Returns when every claim is bound to a volume that the node can reach."""
        changed = asyncio.Event()
        cancel_timer = self._handle.call_at(deadline, changed.set)
        self._waiting_on[changed] = node_name
        for hold in holds:
            hold.watchers.add(changed)
        try:
            while unready := [hold for hold in holds if not self._is_ready(hold, node_name)]:
                changed.clear()
                if due := [(hold, version) for hold in unready if (version := self._due(hold)) is not None]:
                    await self._write(*due[0])
                elif self._handle.now >= deadline:
                    raise BindingError("context deadline exceeded")
                else:
                    await changed.wait()
        finally:
            cancel_timer()
            del self._waiting_on[changed]
            for hold in holds:
                hold.watchers.discard(changed)

    def _is_ready(self, hold: Hold, node_name: str) -> bool:
        node = self._handle.snapshot.node(node_name)
        if node is None:
            raise BindingError(f'node "{node_name}" was deleted')
        claim = self._mounts.claims.get(hold.claim.name, hold.claim.namespace)
        if claim is None or claim.uid != hold.claim.uid or claim.terminating:
            raise BindingError(f'persistentvolumeclaim "{hold.claim.name}" was deleted')
        volume = self._mounts.volumes.get(claim.volume_name)
        if volume and not within(volume.affinity, self._handle.snapshot.view(node))[0]:
            raise BindingError(f'pv "{volume.name}" node affinity doesn\'t match node "{node_name}"')
        return claim.is_bound and volume is not None

    def _due(self, hold: Hold) -> str | None:
        """The resource version to write the hold over, if it is time to."""
        claim = self._mounts.claims.get(hold.claim.name, hold.claim.namespace)
        if claim and claim.volume_name:
            return None
        target = self._holds.target(hold)
        if target is None or target.terminating:
            raise BindingError(f'pv "{hold.volume_name}" was deleted')
        if isinstance(target, Claim):
            is_free, is_ours = target.selected_node is None, target.selected_node == hold.node_name
            loss = f'provisioning failed for PVC "{target.name}"'
        else:
            is_free, is_ours = target.claim is None, bool(target.claim and target.claim.means(hold.claim))
            loss = f'ClaimRef got reset for pv "{target.name}"' if is_free else _taken(target)
        hold.is_recorded |= is_ours
        if is_ours or target.resource_version == hold.sent_over:
            return None
        if hold.is_recorded or not is_free:
            raise BindingError(loss)
        return target.resource_version

    async def _write(self, hold: Hold, version: str) -> None:
        """The version is a precondition, so nothing that another scheduler has written is ever replaced."""
        hold.sent_over, is_answered = version, False
        try:
            await self._insist(hold, version)
            hold.is_recorded = is_answered = True
        except ApiError as error:
            # The watch will bring the version that it lost to.
            is_answered = error.status == _CONFLICT
            if not is_answered:
                raise BindingError(str(error)) from error
        finally:
            if not is_answered:
                hold.sent_over = None
                hold.tell_watchers()

    async def _insist(self, hold: Hold, version: str) -> None:
        for failures in count(1):
            async with self._writing:
                try:
                    await self._send(hold, version)
                    return
                except ApiError as error:
                    if not error.transient or failures == TRIES:
                        raise
                    pause = pause_after(error, failures)
                    if error.status == _TOO_MANY_REQUESTS:
                        # It keeps its turn, or the next in line would be sent in its place.
                        await self._sleep(pause)
                        continue
            await self._sleep(pause)

    async def _send(self, hold: Hold, version: str) -> None:
        claim, client = hold.claim, self._handle.client
        if hold.volume_name:
            await client.patch(VOLUMES, hold.volume_name, "", _earmark(claim, version))
        else:
            metadata = {"resourceVersion": version, "annotations": {SELECTED_NODE: hold.node_name}}
            await client.patch(CLAIMS, claim.name, claim.namespace, {"metadata": metadata})

    async def _sleep(self, seconds: float) -> None:
        is_over = asyncio.Event()
        self._handle.call_at(self._handle.now + seconds, is_over.set)
        await is_over.wait()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is None:
            for changed, node_name in self._waiting_on.items():
                if node_name == old.name:
                    changed.set()


def _earmark(claim: Claim, version: str) -> Manifest:
    reference = {"apiVersion": "v1", "kind": CLAIMS.name, "namespace": claim.namespace, "name": claim.name}
    return {
        "metadata": {"resourceVersion": version, "annotations": {BOUND_BY_CONTROLLER: "yes"}},
        "spec": {"claimRef": reference | {"uid": claim.uid}},
    }


def _taken(volume: PersistentVolume) -> str:
    return f'pv "{volume.name}" was taken by another claim'
