"""The objects of a cluster, by kind. Each stays JSON until it is asked for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from phalanx.manifests.admission import Admission
from phalanx.manifests.batches import Batch, by_kind_and_name
from phalanx.manifests.documents import Document, documents_of, read_documents
from phalanx.manifests.errors import InputError, located, within
from phalanx.manifests.files import Source
from phalanx.manifests.kinds import KindName, Manifest
from phalanx.manifests.storing import Storing, made_up_uid
from phalanx.manifests.tidying import Json, tidy_object
from phalanx.model import NODES, PODS, AnyKind, Kind, Pod, object_key
from phalanx.model.kinds import Body, T

# These are given defaults from the other kinds, wherever in the input those stand.
_ADMITTED_LAST = ("PersistentVolumeClaim", "Pod")
_MOST_NOTES = 50
# What a later Kubernetes may put in a pod, unlike a bad quantity.
_UNKNOWN_CHOICE = "Invalid enum value"


class Objects:
    """As in an API server, each has a uid, its namespace and its defaults. The last of one name counts."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """What was skipped or assumed, for the user to read."""
        self._raw: defaultdict[KindName, dict[str, Json]] = defaultdict(dict)
        self._places: defaultdict[KindName, dict[str, str]] = defaultdict(dict)
        self._decoded: defaultdict[AnyKind, dict[str, tuple[Json, Any]]] = defaultdict(dict)
        """Each with the JSON that it was made from, since copies share this."""

    @classmethod
    def of(cls, manifests: Iterable[Mapping[str, Any]], namespace: str = "default") -> "Objects":
        objects = cls()
        objects.take(documents_of(manifests), namespace)
        return objects

    @property
    def kinds(self) -> list[KindName]:
        return [name for name, held in self._raw.items() if held]

    def raw(self, kind: AnyKind | KindName) -> Mapping[str, Json]:
        """By key. The JSON may lack `apiVersion` and `kind`."""
        return self._raw.get(_name_of(kind), {})

    def decoded(self, kind: Kind[T]) -> dict[str, T]:
        """By key, as `Engine.replace` takes them."""
        decoded, known, held = {}, self._decoded[kind], self.raw(kind)
        for key, raw in held.items():
            source, each = known.get(key, (None, None))
            if source is not raw:
                each = self._decode(kind, key, raw)
                known[key] = held[key], each
            if each is not None:
                decoded[key] = each
        return decoded

    def manifest(self, kind: AnyKind | KindName, key: str) -> Manifest | None:
        """A copy of the whole object."""
        return self._manifest(_name_of(kind), key) if key in self.raw(kind) else None

    def part(self, kind: AnyKind, key: str, fields: type[Body]) -> Body:
        """Just the fields of a struct, which is many times faster than the whole manifest."""
        try:
            return msgspec.json.decode(self.raw(kind)[key], type=fields)
        except msgspec.ValidationError:
            with within(self.place(_name_of(kind), key)):
                return msgspec.convert(self._manifest(_name_of(kind), key), fields)

    def manifests(self, kind: AnyKind | KindName) -> Iterator[Manifest]:
        return (self._manifest(_name_of(kind), key) for key in self.raw(kind))

    def add(self, *manifests: Mapping[str, Any]) -> None:
        self.take(documents_of(manifests), "default")

    def remove(self, kind: AnyKind, key: str) -> None:
        self._raw[_name_of(kind)].pop(key, None)

    def copy(self) -> "Objects":
        copy = Objects()
        copy.notes = self.notes  # What is found in reading a copy is true of the input.
        copy._decoded = self._decoded
        copy._raw.update((name, dict(held)) for name, held in self._raw.items())
        copy._places.update((name, dict(held)) for name, held in self._places.items())
        return copy

    def only(self, kinds: Iterable[AnyKind]) -> "Objects":
        copy = self.copy()
        for name in copy._raw.keys() - set(map(_name_of, kinds)):
            del copy._raw[name]
        return copy

    def without_nodes(self, names: Collection[str]) -> "Objects":
        """A copy that lacks these nodes and the pods on them."""
        copy = self.copy()
        for name in names:
            copy.remove(NODES, name)
        for key, pod in self.decoded(PODS).items() if names else ():
            if pod.node_name in names:
                copy.remove(PODS, key)
        return copy

    def note(self, text: str) -> None:
        if len(self.notes) <= _MOST_NOTES and text not in self.notes:
            self.notes.append(text if len(self.notes) < _MOST_NOTES else "further notes are left out")

    def note_other_versions(self, kinds: Iterable[AnyKind]) -> None:
        """Tells of objects that would be of one of these kinds, but for their apiVersion."""
        read = set(map(_name_of, kinds))
        for version, name in sorted(set(self.kinds) - read):
            group = version.rpartition("/")[0]
            others = sorted(
                other for other, each in read if each == name and group in ("", other.rpartition("/")[0])
            )
            if others:
                self.note(f"{name} objects of {version} are ignored; {name} is read as {' or '.join(others)}")

    def put_listed(self, kind: AnyKind, listed: Mapping[str, Json]) -> None:
        """Takes objects just as an API server gave them."""
        self._raw[_name_of(kind)].update(listed)

    def take(self, documents: Iterable[Document], namespace: str) -> None:
        """`namespace` is for those that name none."""
        batches = by_kind_and_name(documents, namespace, self.note)
        storing = Storing(Admission(self))
        for kind_name in sorted(batches, key=lambda each: each[1] in _ADMITTED_LAST):
            self._store(kind_name, batches[kind_name], storing)

    def _store(self, kind: KindName, batch: Batch, storing: Storing) -> None:
        held, places = self._raw[kind], self._places[kind]
        uids = {""}
        for (namespace, name), document in batch.items():
            key, identity, raw = object_key(namespace, name), document.identity, document.raw
            # An object that was copied and renamed still has the original's uid.
            uid = made_up_uid(kind[1], key) if identity.uid in uids else identity.uid
            uids.add(uid)
            is_whole = identity.namespace == namespace and identity.name == name and identity.uid == uid
            if not (is_whole and document.is_stored):
                try:
                    raw = storing.stored(document, namespace, name, uid)
                except (InputError, ValueError, OverflowError) as error:
                    raise located(error, document.place, f"{kind[1]} {key}") from None
            held[key], places[key] = raw, document.place

    def _decode(self, kind: Kind[T], key: str, raw: Json) -> T | None:
        try:
            decoded = kind.decode(raw)
        except (ValueError, OverflowError):
            return self._decode_tidied(kind, key)
        return self._decode_tidied(kind, key) if getattr(decoded, "defect", "") else decoded

    def _decode_tidied(self, kind: Kind[T], key: str) -> T | None:
        """A fault in a file is an error. One in a live cluster is passed over, as the scheduler does."""
        name = _name_of(kind)
        place, is_live = self.place(name, key), key not in self._places[name]
        raw = self._raw[name][key] = msgspec.json.encode(self._manifest(name, key))
        try:
            decoded = kind.decode(raw)
        except (ValueError, OverflowError) as error:
            if not is_live:
                raise located(error, place) from None
            self.note(f"{located(error, place)}; it is ignored")
            return None
        if isinstance(decoded, Pod) and decoded.defect:
            if not (is_live or decoded.defect.startswith(_UNKNOWN_CHOICE)):
                raise located(decoded.defect, place)
            self.note(
                f"{located(decoded.defect, place)}; it is not placed, and closes any node that it is on"
            )
        return decoded

    def _manifest(self, kind: KindName, key: str) -> Manifest:
        with within(self.place(kind, key)):
            return {"apiVersion": kind[0], "kind": kind[1]} | tidy_object(kind[1], self._raw[kind][key])

    def place(self, kind: KindName, key: str) -> str:
        """Where an object came from, for an error."""
        return ": ".join(filter(None, (self._places[kind].get(key), f"{kind[1]} {key}")))


def read_objects(sources: Iterable[Source], namespace: str = "default") -> Objects:
    """Each source is a file, a folder, or `-` for standard input."""
    objects = Objects()
    objects.take(read_documents(sources, objects.note), namespace)
    return objects


def _name_of(kind: AnyKind | KindName) -> KindName:
    return kind if isinstance(kind, tuple) else (kind.api_version, kind.name)
