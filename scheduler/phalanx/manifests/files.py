"""From the names of files, folders and standard input to their text."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from phalanx.manifests.errors import InputError
from phalanx.manifests.limits import MAX_BYTES
from phalanx.manifests.syntax import as_utf8

Source = str | os.PathLike[str]
STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")
_CHUNK = 2**24


def files_of(sources: Iterable[Source]) -> Iterator[tuple[str, bool]]:
    """Each with whether it was named, and not just found in a folder."""
    for source in sources:
        path = os.path.expanduser(source)  # noqa: PTH111 (a Path would turn "" into ".")
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112
            yield path, True
        elif files := sorted(each for each in Path(path).rglob("*") if _is_manifest(each, Path(path))):
            yield from ((str(file), False) for file in files)
        else:
            raise InputError(path, f"holds no file that ends in {', '.join(_SUFFIXES)}")


def _is_manifest(file: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return file.suffix.lower() in _SUFFIXES and not is_hidden and file.is_file()


def content_of(source: str) -> bytes:
    try:
        if source == STDIN:
            content = _read_all(sys.stdin.buffer)
        else:
            with open(source, "rb") as file:  # noqa: PTH123
                content = _read_all(file, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise InputError("", f"cannot be read: {error.strerror}") from None
    if content.startswith(b"\x1f\x8b"):
        raise InputError("", "is compressed; pipe it through zcat and name - as the file")
    return as_utf8(content)


def _read_all(file: BinaryIO, size: int = 0) -> bytes:
    chunks: list[bytes] = []
    taken = 0
    while max(size, taken) <= MAX_BYTES:
        if not (chunk := file.read(max(size - taken, _CHUNK))):
            return b"".join(chunks)
        chunks.append(chunk)
        taken += len(chunk)
        if b"\0\0\0\0" in chunk[:1024]:
            raise InputError("", "is not text")
    raise InputError("", f"is larger than {MAX_BYTES // 2**30} GiB")
