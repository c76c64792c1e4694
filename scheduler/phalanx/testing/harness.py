"""The real engine and plugins, in memory and on a clock that the test moves."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, overload

import msgspec

from phalanx.config import default_config, profile_of
from phalanx.framework import ApiError, CycleState, Extender, Handle, NodeInfo, Plugin, Point, Status
from phalanx.framework.ports import Manifest
from phalanx.framework.profile import Profile
from phalanx.framework.shared import Shared
from phalanx.model import PODS, AnyKind, Kind, Pod, object_key
from phalanx.model.kinds import T
from phalanx.simulate.controllers.base import Controller
from phalanx.simulate.host import MemoryHost
from phalanx.simulate.store import POD
from phalanx.simulate.stored import Address
from phalanx.testing.fakes import RecordedEvents, RecordingClient

EPOCH = 1_800_000_000.0


class Harness(MemoryHost):
    """Schedules manifests with `plugins`: names or classes, or the default profile if left out.

    `args`, `weights` and `defaults` are those of `phalanx.config.profile_of`. Nothing is placed until
    `run` or `advance` is called. An exception in a plugin is raised from there, unless `strict` is off.
    `controllers` are stand-ins from `phalanx.simulate.controllers`.
    """

    def __init__(
        self,
        objects: Iterable[Manifest] = (),
        plugins: Sequence[str | type[Plugin]] | None = None,
        *,
        args: Mapping[str, Mapping[str, Any]] = {},
        weights: Mapping[str, int] = {},
        defaults: bool = False,
        profiles: Sequence[Profile] = (),
        extenders: Sequence[Extender] = (),
        controllers: Sequence[type[Controller]] = (),
        seed: int = 0,
        strict: bool = True,
    ) -> None:
        if profiles:
            self._profiles = profiles
        elif plugins is None and not args and not weights:
            self._profiles = _default_profiles()
        else:
            self._profiles = [
                profile_of(plugins or (), args=args, weights=weights, defaults=defaults or plugins is None)
            ]
        self._extenders, self._strict = extenders, strict
        self.client = RecordingClient(lambda: self.now)
        self.events = RecordedEvents()
        super().__init__(self.client, EPOCH, controllers, seed)
        self.add(*objects)
        self.restart()

    def restart(self) -> None:
        """Replaces the scheduler, as after a crash: only what is in the objects survives."""
        shared = Shared(
            self.client, self.events, self.random, self.errors.append, self._extenders, now=self.now
        )
        self.build_engine(self._profiles, shared)
        self.waiting_pods = shared.waiting_pods
        self.start_engine()

    @property
    def handle(self) -> Handle:
        return self.framework.handle

    def plugin(self, name: str) -> Plugin:
        return self.framework.plugins[name]

    def node(self, name: str) -> NodeInfo:
        """As plugins see it, with its pods."""
        self.sync()
        node = self.snapshot.node(name)
        if node is None:
            raise KeyError(f"there is no Node {name}")
        return node

    def add(self, *manifests: Manifest) -> None:
        """Adds or replaces objects."""
        for manifest in manifests:
            self.client.store(manifest)

    def patch(self, kind: str, name: str, patch: Manifest, namespace: str | None = None) -> None:
        self.client.change(self._address(kind, name, namespace), patch)

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        self.client.remove(self._address(kind, name, namespace))

    def finish_deletions(self) -> None:
        """Plays the kubelet: terminating pods go."""
        for address, manifest in list(self.client.objects.items()):
            if "deletionTimestamp" in manifest["metadata"]:
                self.client.remove(address)

    def sync(self) -> None:
        """Lets the scheduler see every change so far, and place nothing."""
        super().sync()
        self._raise_errors()

    def settle(self) -> None:
        super().settle()
        self._raise_errors()

    def run(self) -> dict[str, str]:
        """Schedules until nothing more happens at this moment. Returns `placements()`."""
        self.settle()
        return self.placements()

    def advance(self, seconds: float) -> dict[str, str]:
        """Like `run`, while time passes."""
        self.pass_time(self.now + seconds)
        return self.placements()

    def pods(self, namespace: str | None = None) -> list[Manifest]:
        pods = self.client.by_kind[POD].items()
        return [each.manifest for at, each in pods if namespace in (None, at[1])]

    def placements(self) -> dict[str, str]:
        """The node of each pod that has one, by name; by `namespace/name` where pods share a name."""
        pods = [(pod["metadata"], pod["spec"].get("nodeName")) for pod in self.pods()]
        uses = Counter(metadata["name"] for metadata, _ in pods)
        return {
            object_key(metadata["namespace"] if uses[metadata["name"]] > 1 else "", metadata["name"]): node
            for metadata, node in pods
            if node
        }

    def pod(self, name: str, namespace: str | None = None) -> Pod:
        """As plugins see it."""
        return decode(self.client.find(self._address("Pod", name, namespace)))

    def is_gone(self, name: str, namespace: str | None = None) -> bool:
        """Whether the pod has been deleted, or is terminating."""
        named = (pod["metadata"] for pod in self.pods(namespace) if pod["metadata"]["name"] == name)
        return all("deletionTimestamp" in metadata for metadata in named)

    def nominated_node(self, name: str, namespace: str | None = None) -> str:
        return self.nominator.node_of(self.pod(name, namespace))

    def why(self, name: str, namespace: str | None = None) -> Status:
        """What the pod was last told."""
        status = self.refusal_of(self.pod(name, namespace))
        if status is None:
            raise KeyError(f"pod {name} is not refused: it is bound, held, gated, or has not been tried")
        return status

    def queued(self) -> dict[str, int]:
        """How many pods are `active`, in `backoff`, `unschedulable` or `gated`; zeros are left out."""
        return {str(place): pods for place, pods in self.engine.intake.pending().items() if pods}

    def evicted(self) -> list[str]:
        """The name of the pod in each eviction so far, sorted."""
        return sorted(write.name for write in self.client.writes if write.verb == "evict")

    def feasible(self, manifest: Manifest) -> list[str]:
        """The sorted names of the nodes where a pod would pass the filters."""
        self.sync()
        return sorted(node.name for node in self.framework.feasible(CycleState(), decode(manifest)))

    def scores(self, manifest: Manifest, plugin: str | None = None) -> dict[str, int]:
        """The weighted score of each feasible node: one plugin's, or the total."""
        if plugin is not None and plugin not in (each.name for each in self.handle.plugins(Point.SCORE)):
            raise KeyError(f"{plugin} is not a Score plugin of this profile")
        self.sync()
        state, pod = CycleState(), decode(manifest)
        nodes = self.framework.feasible(state, pod)
        self.handle.run_pre_score(state, pod, nodes)
        parts = [
            each for name, each in self.handle.run_score(state, pod, nodes).items() if plugin in (None, name)
        ]
        return {node.name: sum(int(part[index]) for part in parts) for index, node in enumerate(nodes)}

    def _address(self, kind: str, name: str, namespace: str | None) -> Address:
        found = [
            at
            for at in self.client.objects
            if at[2] == name and namespace in (None, at[1]) and f"/{at[0]}".endswith(f"/{kind}")
        ]
        if not found:
            raise KeyError(f"there is no {kind} {name}")
        if len({at[1] for at in found}) > 1:
            raise KeyError(f"several namespaces have a {kind} {name}: say which")
        return found[0]

    def _raise_errors(self) -> None:
        if self._strict:
            for error in self.errors:
                if not isinstance(error.__cause__ or error, ApiError):
                    raise error


@overload
def decode(manifest: Manifest) -> Pod: ...
@overload
def decode(manifest: Manifest, kind: Kind[T]) -> T: ...
def decode(manifest: Manifest, kind: AnyKind = PODS) -> Any:
    """A manifest as plugins see it. One without a UID is given its name for one."""
    metadata = {"uid": manifest["metadata"]["name"]} | manifest["metadata"]
    return kind.decode(msgspec.json.encode(manifest | {"metadata": metadata}))


@cache
def _default_profiles() -> Sequence[Profile]:
    return default_config().profiles
