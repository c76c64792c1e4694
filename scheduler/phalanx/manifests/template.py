"""A pod of which copies can be made."""

from dataclasses import dataclass

import msgspec

from phalanx.manifests.kinds import Manifest
from phalanx.manifests.pod_defaults import select_by_label_keys
from phalanx.manifests.storing import made_up_uid, stamp
from phalanx.model import object_key

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


@dataclass(frozen=True)
class Template:
    kind: str
    namespace: str
    name: str
    replicas: int
    """How many pods the workload runs at once."""
    base: Manifest
    """The pod before it has a name, and before its label keys are resolved."""
    group: Manifest | None = None
    """The PodGroup that its pods join."""
    claims: tuple[Manifest, ...] = ()
    """Of a StatefulSet: each pod gets its own copy of each."""
    first_ordinal: int | None = None
    """Set if the controller numbers its pods."""
    existing_claims: frozenset[str] = frozenset()
    """A StatefulSet's pod takes the claim that an earlier pod of its name left behind."""

    @property
    def title(self) -> str:
        return f"{self.kind} {object_key(self.namespace, self.name)}"

    @property
    def pod(self) -> Manifest:
        return self.replica(0)[0]

    def replica(self, index: int) -> tuple[Manifest, list[Manifest]]:
        """A new pod, and the PersistentVolumeClaims that its controller would make for it."""
        pod = _copy(self.base)
        metadata, spec = pod["metadata"], pod["spec"]
        ordinal = (self.first_ordinal or 0) + index
        uid = made_up_uid(self.title, ordinal)
        name = f"{self.name}-{ordinal}-{uid[:5]}"
        claims = []
        if self.kind == "StatefulSet":
            name = f"{self.name}-{ordinal}"
            metadata["labels"] |= {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(ordinal),
            }
            claims = [self._claim_for(name, spec, claim) for claim in self.claims]
            claims = [each for each in claims if each["metadata"]["name"] not in self.existing_claims]
        elif self.first_ordinal is not None:
            metadata["labels"][COMPLETION_INDEX] = metadata["annotations"][COMPLETION_INDEX] = str(ordinal)
        stamp(metadata, self.namespace, name, uid)
        select_by_label_keys(spec, metadata["labels"])
        return pod, claims

    def _claim_for(self, pod_name: str, spec: Manifest, template: Manifest) -> Manifest:
        """Also mounts it, in place of any volume of the same name."""
        claim, volume = _copy(template), template["metadata"]["name"]
        name = f"{volume}-{pod_name}"
        stamp(claim["metadata"], self.namespace, name, made_up_uid("claim", self.namespace, name))
        spec["volumes"] = [
            *(each for each in spec.get("volumes", ()) if each.get("name") != volume),
            {"name": volume, "persistentVolumeClaim": {"claimName": name}},
        ]
        return claim


def _copy(manifest: Manifest) -> Manifest:
    copy: Manifest = msgspec.json.decode(msgspec.json.encode(manifest))
    return copy
