"""Writes objects as one v1 List, without what may be confidential."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from phalanx.manifests.errors import InputError
from phalanx.manifests.files import Source
from phalanx.manifests.kinds import Manifest
from phalanx.manifests.objects import Objects
from phalanx.manifests.printing import json_text, yaml_text
from phalanx.manifests.redacting import redact


def save_objects(path: Source, objects: Objects) -> None:
    write_atomically(path, as_list(objects, as_yaml=is_named_yaml(path)))


def is_named_yaml(path: Source) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def as_list(objects: Objects, *, as_yaml: bool = False) -> Iterator[bytes]:
    """In JSON, one object a line."""
    if as_yaml:
        yield b"apiVersion: v1\nkind: List\nitems:" + (b"\n" if objects.kinds else b" []\n")
        yield from (yaml_text([item]) for item in _items(objects))
        return
    yield b'{"apiVersion": "v1", "kind": "List", "items": ['
    for index, item in enumerate(_items(objects)):
        yield (b",\n" if index else b"\n") + json_text(item)
    yield b"\n]}\n"


def _items(objects: Objects) -> Iterator[Manifest]:
    for kind in sorted(objects.kinds):
        for manifest in objects.manifests(kind) if kind != ("v1", "Secret") else ():
            redact(manifest)
            yield manifest


def write_atomically(path: Source, chunks: Iterable[bytes]) -> None:
    """The file is whole or as it was, and only its owner may read it."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
            with target.open("wb") as stream:
                stream.writelines(chunks)
            return
        target = target.resolve()
        descriptor, partial = tempfile.mkstemp(dir=target.parent, prefix=".phalanx-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(str(path), f"cannot be written: {error.strerror}") from None
