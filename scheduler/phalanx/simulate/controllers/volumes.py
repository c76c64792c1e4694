"""Plays the PersistentVolume controller, the ephemeral volume controller, and a driver for every class."""

from functools import cached_property

from phalanx.framework.ports import Manifest
from phalanx.model import Pod
from phalanx.model.storage import (
    BIND_COMPLETED,
    CLAIMS,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    VOLUMES,
    Claim,
    PersistentVolume,
)
from phalanx.simulate.api import MemoryApi
from phalanx.simulate.controllers.base import Controller
from phalanx.simulate.controllers.provisioner import Provisioner, decoded
from phalanx.simulate.store import POD
from phalanx.simulate.stored import address_of, kind_name

_CLAIM, _VOLUME = kind_name(CLAIMS), kind_name(VOLUMES)
_CLASS, _CAPACITY = kind_name(STORAGE_CLASSES), kind_name(STORAGE_CAPACITIES)
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_FREE = {"spec": {"claimRef": None}, "status": {"phase": "Available"}}


class Volumes(Controller):
    kinds = frozenset({_CLAIM, _VOLUME, _CLASS, _CAPACITY})

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._provisioner = Provisioner(api)
        self._unserved: dict[tuple[str, str], Claim] = {}
        """The claims, by namespace and name, that a new volume or class may help."""
        self._earmarks: dict[tuple[str, str], str] = {}
        """The volumes that name a claim which did not exist."""

    def follows(self, pod: Pod) -> bool:
        return any(volume.ephemeral for volume in pod.spec.volumes)

    def changed(self, old: Manifest | None, new: Manifest | None) -> None:
        kind, namespace, name = address_of(new or old or {})
        if kind == _CLAIM:
            if old is not None and new is None:
                self._reclaim(old)
            if new is not None and (namespace, name) in self._earmarks:
                self._tend_volume(self._earmarks.pop((namespace, name)))
            self._serve(namespace, name)
        elif kind == _CAPACITY:
            self._provisioner.capacity_changed(namespace, name)
        elif kind == _VOLUME:
            self._tend_volume(name)
        else:
            for claim in list(self._unserved):
                self._serve(*claim)

    def pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        pod = new or old or {}
        _, namespace, pod_name = address_of(pod)
        uid, latest = pod["metadata"]["uid"], self.api.peek(POD, pod_name, namespace)
        exists = latest is not None and latest["metadata"]["uid"] == uid
        for source in filter(lambda each: each.get("ephemeral"), pod["spec"]["volumes"]):
            name = f"{pod_name}-{source['name']}"
            self._collect(namespace, name, pod_name)
            if exists and not self.api.peek(_CLAIM, name, namespace):
                template = source["ephemeral"].get("volumeClaimTemplate") or {}
                owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": uid, "controller": True}
                identity = {"name": name, "namespace": namespace, "ownerReferences": [owner]}
                metadata, spec = (template.get("metadata") or {}) | identity, template.get("spec") or {}
                self.api.store({"apiVersion": "v1", "kind": CLAIMS.name, "metadata": metadata, "spec": spec})

    def node_copied(self, template: Manifest, copy: Manifest) -> None:
        self._provisioner.equip(template, copy)

    def _collect(self, namespace: str, name: str, pod_name: str) -> None:
        """Deletes a claim that belonged to an earlier pod of this name."""
        claim, pod = self.api.peek(_CLAIM, name, namespace), self.api.peek(POD, pod_name, namespace)
        owners = (claim["metadata"].get("ownerReferences") or ()) if claim else ()
        uids = {
            each.get("uid") for each in owners if (each.get("kind"), each.get("name")) == ("Pod", pod_name)
        }
        if uids and not (pod and pod["metadata"]["uid"] in uids):
            self.api.remove((_CLAIM, namespace, name))

    @cached_property
    def _unclaimed(self) -> dict[str, PersistentVolume]:
        """The volumes that a claim may yet get. It is made at first use, when all have been loaded."""
        volumes = (stored.decoded(VOLUMES) for stored in self.api.by_kind[_VOLUME].values())
        return {volume.name: volume for volume in volumes if self._is_unclaimed(volume)}

    def _is_unclaimed(self, volume: PersistentVolume) -> bool:
        if volume.claim is None:
            return True
        claim = decoded(self.api, CLAIMS, volume.claim.name, volume.claim.namespace)
        return not (claim and claim.is_bound)

    def _tend_volume(self, name: str) -> None:
        self._unclaimed.pop(name, None)
        volume = decoded(self.api, VOLUMES, name)
        if volume is None or not self._is_unclaimed(volume):
            return
        self._unclaimed[name] = volume
        if volume.claim is not None:
            claim = decoded(self.api, CLAIMS, volume.claim.name, volume.claim.namespace)
            if claim is None:
                self._earmarks[volume.claim.namespace, volume.claim.name] = name
            elif _may_have(claim, volume) and claim.volume_name in ("", name):
                self._bind(claim, name)
        elif not volume.is_available:
            self.api.change((_VOLUME, "", name), _FREE)
        else:
            for address, claim in list(self._unserved.items()):
                if name in self._unclaimed and volume.suits(claim.terms):
                    self._serve(*address)

    def _serve(self, namespace: str, name: str) -> None:
        self._unserved.pop((namespace, name), None)
        claim = decoded(self.api, CLAIMS, name, namespace)
        if claim is None or claim.is_bound or claim.terminating or self._give_default_class(claim):
            return
        found = decoded(self.api, STORAGE_CLASSES, claim.terms.storage_class)
        storage_class = found.body if found else None
        if claim.volume_name:
            named = decoded(self.api, VOLUMES, claim.volume_name)
            volume_name = named.name if named and _may_have(claim, named) else None
        elif storage_class and storage_class.waits_for_pod and claim.selected_node is None:
            return
        else:
            volume_name = None if claim.selected_node else self._smallest_for(claim)
            if volume_name is None and storage_class and storage_class.provisions:
                volume_name = self._provisioner.provision(claim, storage_class)
        if volume_name:
            self._bind(claim, volume_name)
        else:
            self._unserved[namespace, name] = claim

    def _give_default_class(self, claim: Claim) -> bool:
        address = _CLAIM, claim.namespace, claim.name
        has_chosen = self.api.find(address)["spec"].get("storageClassName") is not None
        if has_chosen or claim.terms.storage_class or claim.volume_name:
            return False
        classes = (each["metadata"] for each in self.api.manifests(_CLASS))
        defaults = [each for each in classes if (each.get("annotations") or {}).get(_IS_DEFAULT) == "true"]
        if defaults:
            newest = max(defaults, key=lambda each: each.get("creationTimestamp") or "")
            self.api.change(address, {"spec": {"storageClassName": newest["name"]}})
        return bool(defaults)

    def _smallest_for(self, claim: Claim) -> str | None:
        # The index lags by the changes that are still to be announced.
        candidates = (name for name, each in self._unclaimed.items() if _may_have(claim, each))
        volumes = (decoded(self.api, VOLUMES, name) for name in candidates)
        suitable = (each for each in volumes if each and _may_have(claim, each))
        best = min(suitable, key=lambda each: (each.claim is None, each.terms.size), default=None)
        return best.name if best else None

    def _bind(self, claim: Claim, volume_name: str) -> None:
        self._unclaimed.pop(volume_name, None)
        reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
        bound = {"status": {"phase": "Bound"}}
        self.api.change((_VOLUME, "", volume_name), {"spec": {"claimRef": reference}} | bound)
        patch = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume_name}}
        self.api.change((_CLAIM, claim.namespace, claim.name), {**patch, **bound})

    def _reclaim(self, claim: Manifest) -> None:
        volume = decoded(self.api, VOLUMES, claim["spec"].get("volumeName") or "")
        if volume is None or volume.claim is None or volume.claim.uid != claim["metadata"]["uid"]:
            return
        address = _VOLUME, "", volume.name
        storage_class = decoded(self.api, STORAGE_CLASSES, volume.terms.storage_class)
        if self.api.find(address)["spec"].get("persistentVolumeReclaimPolicy", "Retain") == "Retain":
            self.api.change(address, {"status": {"phase": "Released"}})
        elif storage_class and storage_class.body.provisions:
            self._provisioner.delete(volume, claim)
        else:
            # A local disk is wiped and offered again.
            self.api.change(address, _FREE)


def _may_have(claim: Claim, volume: PersistentVolume) -> bool:
    if volume.claim is None:
        return volume.suits(claim.terms)
    return volume.claim.means(claim) and volume.could_hold(claim.terms)
