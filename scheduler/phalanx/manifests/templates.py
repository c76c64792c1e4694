"""Finds pod templates, in files or in a cluster."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from phalanx.manifests.admission import Admission
from phalanx.manifests.controllers import has_template
from phalanx.manifests.documents import Document, documents_of, read_documents
from phalanx.manifests.drafting import template_of
from phalanx.manifests.errors import InputError, within
from phalanx.manifests.files import Source
from phalanx.manifests.kinds import DAEMON_SETS, Manifest
from phalanx.manifests.objects import Objects
from phalanx.manifests.references import parse_reference
from phalanx.manifests.storing import made_up_uid, stamp
from phalanx.manifests.template import Template
from phalanx.manifests.tidying import tidy
from phalanx.model import object_key

_BINDABLE = ("PersistentVolumeClaim", "PersistentVolume", "ResourceClaim")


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


def template_from(reference: str, cluster: Objects, namespace: str = "default") -> Template:
    kind, namespace, name = parse_reference(reference, namespace)
    key = object_key(namespace, name)
    manifest = cluster.manifest(kind, key)
    if manifest is None:
        raise InputError(reference, f"there is no {kind.name} {key}")
    with within(cluster.place((kind.api_version, kind.name), key)):
        return template_of(manifest, cluster, Admission(cluster, strict=True), is_stored=True)


def daemon_templates(cluster: Objects) -> list[Template]:
    """Of every DaemonSet that is not being deleted, whichever nodes it selects."""
    templates, admission = [], Admission(cluster)
    for key, manifest in zip(cluster.raw(DAEMON_SETS), cluster.manifests(DAEMON_SETS), strict=True):
        if "deletionTimestamp" not in manifest["metadata"]:
            with within(cluster.place(("apps/v1", "DaemonSet"), key)):
                templates.append(template_of(manifest, cluster, admission, is_stored=True))
    return templates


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
            templates.append(template_of(manifest, cluster, admission, document.is_stored))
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
