"""Finds pod and node templates, in files or in a cluster."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from phalanx.manifests.admission import Admission, check_spec
from phalanx.manifests.controllers import draft_of, has_template
from phalanx.manifests.documents import Document, documents_of, read_documents
from phalanx.manifests.errors import InputError, within
from phalanx.manifests.files import Source
from phalanx.manifests.kinds import DAEMON_SETS, WORKLOADS, Manifest
from phalanx.manifests.objects import Objects, read_objects
from phalanx.manifests.spelling import unknown_fields
from phalanx.manifests.storing import made_up_uid, stamp
from phalanx.manifests.template import Template
from phalanx.manifests.tidying import tidy
from phalanx.model import GROUP_KINDS, NODES, PODS, AnyKind, GroupRef, object_key
from phalanx.model.dialects import joined_group
from phalanx.model.starts import START_ANNOTATION
from phalanx.model.storage import CLAIMS

_BINDABLE = ("PersistentVolumeClaim", "PersistentVolume", "ResourceClaim")
_SHORT_NAMES = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
    "rc": "replicationcontroller",
}


def read_templates(sources: Sequence[Source], cluster: Objects, namespace: str = "default") -> list[Template]:
    """One for each Pod or workload. What else the files hold is added to `cluster`, as if it were applied."""
    templates = _templates_in(read_documents(sources, cluster.note), cluster, namespace)
    if not templates:
        raise InputError(", ".join(map(str, sources)), "holds no Pod, and nothing with a pod template")
    return templates


def templates_of(
    manifests: Iterable[Mapping[str, Any]], cluster: Objects, namespace: str = "default"
) -> list[Template]:
    return _templates_in(documents_of(manifests), cluster, namespace)


def parse_reference(reference: str, namespace: str) -> tuple[AnyKind, str, str]:
    """From `KIND/NAME`, or a pod's `NAME` or `NAMESPACE/NAME`, to the kind, namespace and name."""
    first, _, name = reference.rpartition("/")
    word = first.lower().partition(".")[0]
    for kind in (PODS, *WORKLOADS):
        if _SHORT_NAMES.get(word, word) in (kind.name.lower(), kind.plural):
            return kind, namespace, name
    return PODS, first or namespace, name


def template_from(reference: str, cluster: Objects, namespace: str = "default") -> Template:
    kind, namespace, name = parse_reference(reference, namespace)
    key = object_key(namespace, name)
    manifest = cluster.manifest(kind, key)
    if manifest is None:
        raise InputError(reference, f"there is no {kind.name} {key}")
    with within(cluster.place((kind.api_version, kind.name), key)):
        return _template(manifest, cluster, Admission(cluster, strict=True), is_stored=True)


def daemon_templates(cluster: Objects) -> list[Template]:
    """Of every DaemonSet that is not being deleted, whichever nodes it selects."""
    templates, admission = [], Admission(cluster)
    for key, manifest in zip(cluster.raw(DAEMON_SETS), cluster.manifests(DAEMON_SETS), strict=True):
        if "deletionTimestamp" not in manifest["metadata"]:
            with within(cluster.place(("apps/v1", "DaemonSet"), key)):
                templates.append(_template(manifest, cluster, admission, is_stored=True))
    return templates


def read_nodes(sources: Sequence[Source], cluster: Objects | None = None) -> list[Manifest]:
    """What else the files hold, such as the nodes' ResourceSlices, is added to `cluster`."""
    objects = read_objects(sources)
    nodes = objects.decoded(NODES)
    if not nodes:
        raise InputError(", ".join(map(str, sources)), "holds no Node")
    for name, node in nodes.items():
        if not node.allocatable:
            raise InputError(
                objects.place(("v1", "Node"), name), "needs status.allocatable or status.capacity"
            )
    if cluster is not None:
        for note in objects.notes:
            cluster.note(note)
        cluster.add(
            *(each for kind in objects.kinds if kind[1] != NODES.name for each in objects.manifests(kind))
        )
    return list(objects.manifests(NODES))


def _templates_in(documents: Iterable[Document], cluster: Objects, namespace: str) -> list[Template]:
    workloads: dict[str, tuple[Document, Manifest]] = {}
    beside = []
    for number, document in enumerate(documents):
        with within(document.place):
            manifest = tidy(document.raw)
        manifest.update(apiVersion=document.api_version, kind=document.kind)
        if has_template(manifest):
            identity = document.identity
            name = identity.name or identity.generate_name.rstrip("-") or f"{document.kind.lower()}-{number}"
            key = object_key(identity.namespace or namespace, name)
            uid = identity.uid or made_up_uid(document.kind, key)
            stamp(manifest.setdefault("metadata", {}), identity.namespace or namespace, name, uid)
            title = f"{document.kind} {key}"
            if title in workloads and workloads[title][1] != manifest:
                cluster.note(f"{title} is given twice; the last one counts")
            workloads[title] = document, manifest
        elif not _is_in_use(document, cluster, namespace):
            beside.append(document)
    cluster.take(beside, namespace)
    admission, templates = Admission(cluster, strict=True), []
    for title, (document, manifest) in workloads.items():
        with within(document.place, title):
            templates.append(_template(manifest, cluster, admission, document.is_stored))
        # Pods are spread away from the others of their owner, which is found by name.
        if document.kind != "Pod":
            cluster.add(manifest)
    joined = {each.group["metadata"]["name"] for each in templates if each.group}
    for document in beside:
        if document.kind == "PodGroup" and document.identity.name not in joined and templates:
            cluster.note(f"{document.place}: no pod template joins PodGroup {document.identity.name}")
    return templates


def _is_in_use(document: Document, cluster: Objects, namespace: str) -> bool:
    """Applying a claim or a volume again does not undo its binding."""
    key = object_key(document.namespace(namespace), document.identity.name)
    return document.kind in _BINDABLE and key in cluster.raw((document.api_version, document.kind))


def _template(manifest: Manifest, cluster: Objects, admission: Admission, is_stored: bool) -> Template:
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
