"""Plays the resource claim controller, the garbage collector for its claims, and a new node's drivers."""

from collections import defaultdict
from itertools import count

from phalanx.framework.ports import Manifest
from phalanx.model import Pod
from phalanx.model.devices import API_VERSION, FINALIZER
from phalanx.simulate.api import MemoryApi
from phalanx.simulate.controllers.base import Controller
from phalanx.simulate.store import POD
from phalanx.simulate.stored import address_of, merged

_CLAIM, _TEMPLATE, _SLICE = (
    f"{API_VERSION}/{kind}" for kind in ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice")
)


class ResourceClaims(Controller):
    kinds = frozenset({_CLAIM, _TEMPLATE, _SLICE})

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._slices_of: defaultdict[str, set[str]] = defaultdict(set)
        self._lacking: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        """The names of the pods that wait for a template, by its namespace and name."""

    def follows(self, pod: Pod) -> bool:
        return bool(pod.spec.resource_claims)

    def changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new is None:
            return
        kind, namespace, name = address_of(new)
        if kind == _SLICE:
            self._slices_of[new["spec"].get("nodeName", "")].add(name)
        elif kind == _TEMPLATE:
            for pod_name in self._lacking.pop((namespace, name), ()):
                self._make_claims(namespace, pod_name)
        else:
            self._release(namespace, name)

    def pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        pod = new or old
        if pod is None:
            return
        _, namespace, name = address_of(pod)
        if self._is_live(namespace, pod["metadata"]):
            self._make_claims(namespace, name)
            return
        for reference in (*pod["spec"].get("resourceClaims", ()), *_claim_statuses(pod)):
            self._release(namespace, reference.get("resourceClaimName") or "", pod["metadata"]["uid"])

    def node_copied(self, template: Manifest, copy: Manifest) -> None:
        source, node = template["metadata"]["name"], copy["metadata"]["name"]
        for name in sorted(self._slices_of.get(source, ())):
            original = self.api.peek(_SLICE, name)
            if original is not None and original["spec"].get("nodeName") == source:
                pool = {"name": f"{node}/{original['spec']['pool']['name']}"}
                spec = merged(original["spec"], {"nodeName": node, "pool": pool})
                self.api.store(original | {"metadata": {"name": f"{node}-{name}"}, "spec": spec})

    def _make_claims(self, namespace: str, name: str) -> None:
        pod = self.api.peek(POD, name, namespace)
        if pod is None or _is_done(pod):
            return
        statuses, made = _claim_statuses(pod), []
        for reference in pod["spec"].get("resourceClaims", ()):
            template_name = reference.get("resourceClaimTemplateName")
            if not template_name or any(each["name"] == reference["name"] for each in statuses):
                continue
            if template := self.api.peek(_TEMPLATE, template_name, namespace):
                claim_name = self._make_claim(pod, reference["name"], template["spec"])
                made.append({"name": reference["name"], "resourceClaimName": claim_name})
            else:
                self._lacking[namespace, template_name][name] = None
        if made:
            self.api.change((POD, namespace, name), {"status": {"resourceClaimStatuses": statuses + made}})

    def _make_claim(self, pod: Manifest, reference: str, template: Manifest) -> str:
        _, namespace, pod_name = address_of(pod)
        names = (f"{pod_name}-{reference}-{serial}" for serial in count())
        name = next(each for each in names if not self.api.peek(_CLAIM, each, namespace))
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": pod["metadata"]["uid"]}
        metadata = {"name": name, "namespace": namespace, "ownerReferences": [owner | {"controller": True}]}
        self.api.store(
            {
                "apiVersion": API_VERSION,
                "kind": "ResourceClaim",
                "metadata": metadata,
                "spec": template["spec"],
            }
        )
        return name

    def _release(self, namespace: str, name: str, owner_uid: str = "") -> None:
        """Drops the reservations of pods that have ended. The claim goes if `owner_uid` owned it."""
        claim = self.api.peek(_CLAIM, name, namespace)
        if claim is None:
            return
        metadata, consumers = claim["metadata"], claim.get("status", {}).get("reservedFor") or []
        left = [each for each in consumers if each["resource"] != "pods" or self._is_live(namespace, each)]
        if not left and any(each["uid"] == owner_uid for each in metadata.get("ownerReferences", ())):
            self.api.remove(address_of(claim))
        elif len(left) < len(consumers):
            is_over = not left and FINALIZER in metadata.get("finalizers", ())
            status = {"reservedFor": left or None} | ({"allocation": None} if is_over else {})
            self.api.change(address_of(claim), {"status": status})

    def _is_live(self, namespace: str, reference: Manifest) -> bool:
        pod = self.api.peek(POD, reference["name"], namespace)
        return pod is not None and pod["metadata"]["uid"] == reference["uid"] and not _is_done(pod)


def _claim_statuses(pod: Manifest) -> list[Manifest]:
    return list(pod.get("status", {}).get("resourceClaimStatuses") or ())


def _is_done(pod: Manifest) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
