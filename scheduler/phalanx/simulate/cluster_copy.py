"""The objects of a simulation: loading, changing, forking and saving them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import json, structs

from phalanx.framework.ports import Manifest
from phalanx.manifests import Objects
from phalanx.manifests.admission import Admission
from phalanx.manifests.documents import documents_of
from phalanx.manifests.errors import within
from phalanx.manifests.kinds import BUDGETS
from phalanx.manifests.saving import save_objects
from phalanx.manifests.storing import Storing
from phalanx.model import NODES, PODS, AnyKind, Pod
from phalanx.model.starts import START_ANNOTATION
from phalanx.simulate.budgets import Budgets
from phalanx.simulate.helpers import belongs_to_node, is_pending
from phalanx.simulate.host import MemoryHost
from phalanx.simulate.options import Options
from phalanx.simulate.store import NODE, POD, pod_address
from phalanx.simulate.stored import Stored, address_of, kind_name


class Fork:
    is_committed = False

    def commit(self) -> None:
        self.is_committed = True


class ClusterCopy(MemoryHost):
    source: Objects
    """The cluster as it was given."""
    budgets: Budgets
    """As they stood then."""

    def load(self, objects: Objects, options: Options) -> list[Pod]:
        """Call it once the engine is built. Returns the waiting pods that are left out."""
        self.source, self._storing, self._uids = objects, Storing(Admission(objects)), count(1)
        watched: dict[tuple[str, str], AnyKind] = {(k.api_version, k.name): k for k in self.engine.kinds}
        for name in objects.kinds:
            kind, full_name = watched.get(name), "/".join(name)
            for key, decoded in (objects.decoded(kind) if kind else dict.fromkeys(objects.raw(name))).items():
                namespace, _, own_name = key.rpartition("/")
                manifest: Callable[[], Any] = partial(objects.manifest, name, key)
                self.api.put((full_name, namespace, own_name), Stored(manifest, kind, decoded))
        self.budgets = Budgets(objects, self.api.pods())
        for key, allowed in self.budgets.worked_out.items():
            namespace, _, own_name = key.partition("/")
            address = kind_name(BUDGETS), namespace, own_name
            self.api.change(address, {"status": {"disruptionsAllowed": allowed}})
        self.tell_controllers()
        return self._apply(options)

    def add(self, *manifests: Manifest) -> list[Pod]:
        """Adds or replaces objects, and returns the pods among them."""
        addresses = [address_of(self.api.store(self.admitted(manifest))) for manifest in manifests]
        return [self.api.by_kind[POD][at].decoded(PODS) for at in addresses if at[0] == POD]

    def admitted(self, manifest: Manifest) -> Manifest:
        """With the API server's defaults, unless it has been stored before."""
        metadata = manifest["metadata"]
        if "resourceVersion" in metadata:
            return manifest
        (document,) = documents_of([manifest])
        namespace, uid = document.namespace("default"), metadata.get("uid") or f"added-{next(self._uids)}"
        with within(f"{document.kind} {metadata['name']}"):
            return json.decode(
                self._storing.stored(document, namespace, metadata["name"], uid), type=Manifest
            )

    def remove_pod(self, pod: Pod) -> None:
        if self.api.latest(pod):
            self.api.put(pod_address(pod), None)

    def remove_node(self, name: str) -> None:
        """Its pods go with it."""
        self.sync()
        for pod in list(self.snapshot.table.by_name[name].pods.values()):
            self.remove_pod(pod)
        self.api.remove((NODE, "", name))

    def take_pod(self, pod: Pod) -> Manifest:
        """Deletes a pod, and returns what its controller would make in its place."""
        old = self.api.by_kind[POD][pod_address(pod)].read()
        self.remove_pod(pod)
        return self.successor_of(old)

    def successor_of(self, old: Manifest, uid: str = "") -> Manifest:
        metadata = _without(old["metadata"], ["deletionTimestamp", "deletionGracePeriodSeconds"])
        metadata["uid"] = uid or f"again-{next(self._uids)}"
        if annotations := metadata.get("annotations"):
            metadata["annotations"] = _without(annotations, [START_ANNOTATION])
        return _without(old, ["status"]) | {"metadata": metadata, "spec": _without(old["spec"], ["nodeName"])}

    def renew_pod(self, pod: Pod) -> Pod:
        """Replaces a pod with one of the same name that waits for a node."""
        raw = bytes(self.source.raw(PODS).get(pod.key, b""))
        if pod.spec.resource_claims or START_ANNOTATION in pod.annotations or pod.uid.encode() not in raw:
            return self.add(self.take_pod(pod))[0]
        # Most pods need no new manifest, which costs several times what placing them does.
        # The old JSON still serves `Pod.manifest`, which is for the fields that scheduling does not read.
        address, uid = pod_address(pod), f"again-{next(self._uids)}"
        old = self.api.by_kind[POD][address]
        unstarted: dict[str, Any] = {"phase": "Pending", "started": None, "conditions": (), "leaves_by": None}
        new = structs.replace(
            pod, uid=uid, node_name="", nominated_node="", held=pod.spec.placed_requests, raw=raw, **unstarted
        )
        self.api.put(address, None)
        self.api.put(address, Stored(lambda: self.successor_of(old.read(), uid), PODS, new))
        return new

    @contextmanager
    def fork(self) -> Iterator[Fork]:
        """Leaving the block undoes every change to the objects, unless it was committed. Forks nest."""
        fork = Fork()
        with self.api.undoable() as undo:
            try:
                yield fork
            finally:
                if not fork.is_committed:
                    undo()
                    self.sync()

    def save(self, path: str | Path) -> None:
        """As a snapshot, which any what-if can read."""
        stored = (each for objects in self.api.by_kind.values() for each in objects.values())
        save_objects(path, Objects.of(each.read() for each in stored))

    def _apply(self, options: Options) -> list[Pod]:
        api, left_out = self.api, []
        excluded, wanted = frozenset(options.exclude_nodes), options.pending_pods
        for name in excluded:
            api.put((NODE, "", name), None)
        for address, node in list(api.by_kind[NODE].items()) if not options.node_images else ():
            if node.decoded(NODES).images:
                api.change(address, {"status": {"images": None}})
        for pod in api.pods():
            is_movable = not (pod.finished or pod.terminating or belongs_to_node(pod))
            is_stranded = pod.node_name in excluded
            if (pod.terminating and not options.terminating_pods) or (
                is_stranded and (options.ignore_pods_on_excluded_nodes or not is_movable)
            ):
                self.remove_pod(pod)
                continue
            if is_stranded or (is_movable and not options.scheduled_pods):
                pod = self.renew_pod(pod)
            if is_pending(pod) and not (wanted(pod) if callable(wanted) else wanted):
                self.remove_pod(pod)
                left_out.append(pod)
        return left_out


def _without(fields: Mapping[str, Any], names: Iterable[str]) -> Manifest:
    kept = dict(fields)
    for name in names:
        kept.pop(name, None)
    return kept
