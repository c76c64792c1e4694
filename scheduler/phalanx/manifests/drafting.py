"""Makes a Template of a workload, as its controller and then the API server would."""

import msgspec

from phalanx.manifests.admission import Admission, check_spec
from phalanx.manifests.controllers import draft_of
from phalanx.manifests.errors import InputError
from phalanx.manifests.kinds import Manifest
from phalanx.manifests.objects import Objects
from phalanx.manifests.spelling import unknown_fields
from phalanx.manifests.template import Template
from phalanx.model import GROUP_KINDS, GroupRef, object_key
from phalanx.model.dialects import joined_group
from phalanx.model.starts import START_ANNOTATION
from phalanx.model.storage import CLAIMS


def template_of(manifest: Manifest, cluster: Objects, admission: Admission, is_stored: bool) -> Template:
    kind, name, namespace = manifest["kind"], manifest["metadata"]["name"], manifest["metadata"]["namespace"]
    draft = draft_of(msgspec.json.decode(msgspec.json.encode(manifest)), cluster)
    spec = draft.spec
    is_running = is_stored and kind == "Pod"
    if is_running:
        check_spec(spec)
    elif not spec.get("containers"):
        raise InputError("spec.containers", "a pod needs at least one container")
    else:
        admission.admit_spec(spec, namespace)
    for line in () if is_stored else unknown_fields(spec):
        cluster.note(f"{kind} {namespace}/{name}: {line}")
    if spec.pop("nodeName", "") and not is_running:
        cluster.note(f"{kind} {namespace}/{name}: nodeName is ignored, since it bypasses any scheduler")
    for claim in draft.claims:
        admission.admit_claim(claim)
    # What this scheduler recorded when it bound the pod is not true of a copy.
    annotations = {key: text for key, text in draft.annotations.items() if key != START_ANNOTATION}
    metadata: Manifest = {"labels": draft.labels, "annotations": annotations}
    if draft.owner:
        metadata["ownerReferences"] = [msgspec.to_builtins(draft.owner)]
    native = spec.get("schedulingGroup", {}).get("podGroupName", "")
    group = _group(joined_group(namespace, draft.labels, annotations, native), cluster)
    base = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    existing = [key for key in cluster.raw(CLAIMS) if key.startswith(f"{namespace}/")] if draft.claims else []
    template = Template(
        kind,
        namespace,
        name,
        draft.replicas,
        base,
        group,
        tuple(draft.claims),
        draft.first_ordinal,
        frozenset(key.partition("/")[2] for key in existing),
    )
    check_spec(template.pod["spec"])  # Any fault shows here, where its place is known.
    return template


def _group(reference: GroupRef | None, cluster: Objects) -> Manifest | None:
    if reference is None:
        return None
    key = object_key(reference.namespace, reference.name)
    kinds = (kind for version, kind in GROUP_KINDS.items() if version.startswith(f"{reference.dialect}/"))
    return next(filter(None, (cluster.manifest(kind, key) for kind in kinds)), None)
