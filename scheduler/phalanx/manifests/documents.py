"""Finds the Kubernetes objects in parsed files, and leaves each in JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from phalanx.manifests.errors import InputError, located, within
from phalanx.manifests.files import STDIN, Source, content_of, files_of
from phalanx.manifests.kinds import CLUSTER_SCOPED, KNOWN, NAMESPACED
from phalanx.manifests.limits import MAX_DEPTH, too_deep
from phalanx.manifests.syntax import parse
from phalanx.manifests.tidying import Json, tidy
from phalanx.model import Wire

_BY_SPELLING = {kind.lower().removesuffix("s"): kind for kind in (*KNOWN, "List")}


class Identity(Wire, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Document(NamedTuple):
    api_version: str
    kind: str
    identity: Identity
    raw: Json
    place: str
    """The file, and the line or item in it."""

    @property
    def is_stored(self) -> bool:
        """Whether an API server has held it, and so has given it its defaults."""
        return bool(self.identity.uid and self.identity.resource_version)

    def namespace(self, default: str) -> str:
        if self.kind in CLUSTER_SCOPED:
            return ""
        return self.identity.namespace or (default if self.kind in NAMESPACED else "")


class _Head(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: Identity = Identity()
    items: list[msgspec.Raw] | None = None


class _Outline(Wire, frozen=True):
    kind: object = None
    metadata: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_outline = msgspec.json.Decoder(_Outline).decode


def read_documents(sources: Iterable[Source], note: Callable[[str], None]) -> Iterator[Document]:
    for path, is_named in files_of(sources):
        yield from _read_file(path, note, is_named)


def documents_of(manifests: Iterable[Mapping[str, Any]]) -> Iterator[Document]:
    for manifest in manifests:
        yield from documents_in(msgspec.json.encode(manifest), "")


def _read_file(path: str, note: Callable[[str], None], is_named: bool) -> Iterator[Document]:
    name = "standard input" if path == STDIN else path or '""'
    with within(name):
        parsed = parse(content_of(path))
    if not parsed and is_named:
        raise InputError(name, "is empty")
    is_found, skipped = not is_named, []
    for where, raw in parsed:
        place = f"{name}: {where}" if where else name
        if (len(parsed) > 1 or not is_named) and _is_foreign(raw):
            skipped.append(place)
        else:
            is_found = True
            yield from documents_in(raw, place)
    if not is_found:
        raise InputError(name, "holds no Kubernetes object")
    if skipped:
        note(f"{skipped[0]}: skipped, since it is not a Kubernetes object")


def _is_foreign(raw: Json) -> bool:
    """Such as a chart's values, or the lines that Helm prints before the manifests."""
    try:
        return _decode_outline(raw) == _Outline()
    except msgspec.ValidationError:
        return not _is_array_of_objects(raw)


def _is_array_of_objects(raw: Json) -> bool:
    try:
        return any(each.kind for each in msgspec.json.decode(raw, type=list[_Outline]))
    except msgspec.ValidationError:
        return False


def documents_in(
    raw: Json, place: str, api_version: str = "", kind: str = "", depth: int = 0
) -> Iterator[Document]:
    """The object, or each item of the list. The items of a typed list take their kind from it."""
    try:
        head, raw = _head_of(raw)
    except (InputError, ValueError) as error:
        raise located(error, place) from None
    except RecursionError:
        raise InputError(place, too_deep()) from None
    api_version, kind = head.api_version or api_version, head.kind or kind or ("List" if head.items else "")
    if kind.endswith("List") and (head.items is not None or not head.metadata.name):
        if depth >= MAX_DEPTH // 2:
            raise InputError(place.partition(": items[")[0], too_deep())
        of_items = "" if kind == "List" else api_version, kind.removesuffix("List")
        for index, item in enumerate(head.items or ()):
            yield from documents_in(item, f"{place}: items[{index}]", *of_items, depth + 1)
    elif not kind:
        raise InputError(place, "has no kind, so it is not a Kubernetes object")
    elif not api_version and kind in KNOWN:
        raise InputError(place, f"the {kind} has no apiVersion")
    elif kind not in KNOWN and (problem := _misspelling(api_version, kind)):
        raise InputError(place, problem)
    else:
        yield Document(api_version, kind, head.metadata, raw, place)


def _misspelling(api_version: str, kind: str) -> str:
    """Such an object would pass for one of an unrelated kind, and be missed."""
    group = api_version.rpartition("/")[0]
    meant = _BY_SPELLING.get(kind.lower().removesuffix("s"))
    if meant and ("." not in group or group.endswith("k8s.io")):
        return f"unknown kind {kind!r:.80}; did you mean {meant}?"
    return "" if kind.isascii() and kind.replace("-", "").isalnum() else f"{kind!r:.80} cannot be a kind"


def _head_of(raw: Json) -> tuple[_Head, Json]:
    try:
        return _decode_head(raw), raw
    except msgspec.ValidationError:
        start = bytes(memoryview(raw)[:1024]).lstrip()[:1]
    if start == b"[":  # As jq prints a selection.
        return _Head(kind="List", items=msgspec.json.decode(raw, type=list[msgspec.Raw])), raw
    if start != b"{":
        raise InputError("", "expected a Kubernetes object, which starts with apiVersion and kind")
    try:
        raw = msgspec.json.encode(tidy(raw))
        return _decode_head(raw), raw
    except msgspec.ValidationError:
        kind = _decode_outline(raw).kind
        if isinstance(kind, str) and kind and kind not in KNOWN and not kind.endswith("List"):
            return _Head(kind=kind), b"{}"  # Unrelated, and free to have any shape.
        raise
