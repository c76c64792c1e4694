"""Which pods a pod with no constraints of its own is spread away from."""

from phalanx.framework import Handle, SelectorIndex
from phalanx.model import (
    EVERYTHING,
    LabelSelector,
    Pod,
    Resource,
    Selector,
    Wire,
    compile_selector,
    resource_kind,
)


class _PlainSpec(Wire, frozen=True):
    selector: dict[str, str] = {}


class _Plain(Wire, frozen=True):
    spec: _PlainSpec = _PlainSpec()

    @property
    def selector(self) -> Selector:
        return Selector.of(self.spec.selector)

    def added_to(self, services: Selector) -> Selector:
        """A ReplicationController's value replaces a Service's for the same label."""
        labels = self.spec.selector
        return Selector.of(labels, (each for each in services.requirements if each.key not in labels))


class _RichSpec(Wire, frozen=True):
    selector: LabelSelector = LabelSelector()


class _Rich(Wire, frozen=True):
    spec: _RichSpec = _RichSpec()

    def added_to(self, services: Selector) -> Selector:
        return services & compile_selector(self.spec.selector)


SERVICES = resource_kind("v1", "Service", "services", _Plain)
OWNERS = (
    resource_kind("v1", "ReplicationController", "replicationcontrollers", _Plain),
    resource_kind("apps/v1", "ReplicaSet", "replicasets", _Rich),
    resource_kind("apps/v1", "StatefulSet", "statefulsets", _Rich),
)


class Siblings:
    def __init__(self, handle: Handle) -> None:
        self._owners = {(kind.api_version, kind.name): handle.informer(kind) for kind in OWNERS}
        self._services = SelectorIndex[tuple[str, Selector]]()
        handle.informer(SERVICES).on_change(self._service_changed)

    def selector(self, pod: Pod) -> Selector:
        """That of its Services and its controller together; EVERYTHING if it has none."""
        combined = EVERYTHING
        for _, selector in self._services.matching(pod.labels, pod.namespace) if self._services else ():
            combined &= selector
        controller = pod.controller
        if controller and (owners := self._owners.get((controller.api_version, controller.kind))):
            owner = owners.get(controller.name, pod.namespace)
            return owner.body.added_to(combined) if owner else combined
        return combined

    def _service_changed(self, old: Resource[_Plain] | None, new: Resource[_Plain] | None) -> None:
        if old is not None:
            self._services.discard((old.key, old.body.selector))
        if new is not None and new.body.spec.selector:
            self._services.add((new.key, new.body.selector), new.body.selector, [new.namespace])
