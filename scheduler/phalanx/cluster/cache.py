"""What the API server has reported, merged with what this scheduler has done since."""

from collections.abc import Callable, Sequence
from typing import Any

from phalanx.cluster.changes import Change, Wake, group_changes, node_changes, placed_pod_changes, removal_of
from phalanx.cluster.gangs import Gang
from phalanx.cluster.snapshot import Snapshot
from phalanx.cluster.store import Store
from phalanx.model import GROUP_KINDS, NODES, PODS, AnyKind, GroupRef, Kind, Node, Pod, PodGroup
from phalanx.model.kinds import T


class Cache:
    """Keeps the snapshot and the gangs in step with the stores.

    A pod that the engine places is *assumed*: it takes its room at once. It stays so until the watch
    *confirms* it on a node or reports it gone, or until the engine *forgets* it because the bind failed.
    There is no expiry, since room must stay charged while a bind may have landed.
    """

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self.stores: dict[AnyKind, Store[Any]] = {}
        self.takes_new_kinds = True
        self.gangs: dict[GroupRef, Gang] = {}
        self.snapshot = Snapshot()
        self.snapshot.watchers.append(self._tell_gang)
        self.assumed: set[str] = set()
        self.evicting: set[str] = set()
        """The pods that this scheduler has begun to evict, until they are gone or forgotten."""
        self.on_change: Callable[[Sequence[Wake]], None] = lambda changes: None
        self.on_gang_change: list[Callable[[Gang], None]] = []
        self.pods = self.store(PODS)
        self.pods.on_change(self._pod_changed)
        self.store(NODES).on_change(self._node_changed)
        for kind in GROUP_KINDS.values():
            self.store(kind).on_change(self._group_changed)

    def store(self, kind: Kind[T]) -> Store[T]:
        if kind not in self.stores and not self.takes_new_kinds:
            raise LookupError(f"nothing watches {kind.plural}: ask for that informer in the plugin's setup")
        return self.stores.setdefault(kind, Store(self._on_error))

    def gang_of(self, pod: Pod) -> Gang | None:
        return self.gangs.get(pod.group) if pod.group else None

    def latest(self, pod: Pod) -> Pod | None:
        """The version of the pod that the API server last reported, if the pod still exists."""
        latest = self.pods.get(pod.name, pod.namespace)
        return latest if latest is not None and latest.uid == pod.uid else None

    def assume(self, pod: Pod) -> None:
        """Marks a pod that a committed transaction has placed."""
        self.assumed.add(pod.uid)
        self.on_change((Change.POD_PLACED,))

    def forget(self, pod: Pod) -> None:
        self.evicting.discard(pod.uid)
        placed = self.snapshot.pod(pod.uid)
        if placed is not None and pod.uid in self.assumed:
            self.assumed.remove(pod.uid)
            self.snapshot.remove_pod(placed)
            self.on_change(removal_of(placed))

    def _tell_gang(self, pod: Pod, sign: int) -> None:
        """In a transaction, no event says that a member has taken room or given it up."""
        if pod.group and (gang := self.gangs.get(pod.group)) and gang.watchers:
            gang.tell_watchers()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._update_room(old, new)
        if old is not None and old.group and (new is None or new.group != old.group):
            gang = self.gangs[old.group]
            gang.remove(old)
            self._gang_changed(gang)
        if new is not None and new.group:
            gang = self._gang(new.group)
            gang.put(new)
            self._gang_changed(gang)

    def _update_room(self, old: Pod | None, new: Pod | None) -> None:
        before = self.snapshot.pod(old.uid) if old else None
        after = None if new is None or new.finished else new
        if after is not None and not after.node_name:
            after = after.on(before.node_name) if before and before.uid in self.assumed else None
        elif before is not None:
            self.assumed.discard(before.uid)

        if before is not None and after is not None and before.node_name == after.node_name:
            changes = placed_pod_changes(before, after)
            if not changes and before.spec is after.spec:
                self.snapshot.replace_pod(before, after)
                return
        else:
            changes = removal_of(before) if before else []
            changes += [Change.POD_PLACED] if after else []
        if before is not None:
            self.snapshot.remove_pod(before)
        if after is not None:
            self.snapshot.add_pod(after)
            self.snapshot.recheck(after.node_name)
        self.on_change(changes)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None:
            self.snapshot.set_node(new)
            self.snapshot.recheck(new.name)
            changes = node_changes(old, new) if old else [Change.NODE_ADDED]
        elif old is not None:
            self.snapshot.remove_node(old.name)
            changes = [Change.NODE_REMOVED]
        self.on_change(changes)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        group = new or old
        if group is not None:
            gang = self._gang(group.ref)
            gang.set_group(new)
            self._gang_changed(gang)
        if old is not None and (changes := group_changes(old, new)):
            self.on_change(changes)

    def _gang(self, ref: GroupRef) -> Gang:
        if ref not in self.gangs:
            self.gangs[ref] = Gang(ref)
        return self.gangs[ref]

    def _gang_changed(self, gang: Gang) -> None:
        if gang.group is None and not gang.members:
            del self.gangs[gang.ref]
        for handler in self.on_gang_change:
            handler(gang)
