"""Commands as a user runs them: a new process that reads a cluster and prints JSON."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.request import ProxyHandler, build_opener

import msgspec

from benchmarks.objects import as_stored
from benchmarks.observer import peak_memory_mib
from benchmarks.report import Figures
from phalanx.manifests.printing import yaml_text
from phalanx.testing.builders import Manifest

_BETWEEN_LOOKS = 0.02
_DOES_NOT_FIT = 1


def write_list(path: Path, manifests: Iterable[Manifest], indent: int = 0) -> Path:
    """As stored objects, in JSON or YAML by the name. kubectl indents by 4, and leaves out managedFields."""
    items = map(_stored, enumerate(manifests, 1))
    with path.open("wb") as file:
        if path.suffix == ".yaml":
            file.write(b"apiVersion: v1\nitems:\n")
            file.writelines(yaml_text([item]) for item in items)
            file.write(b"kind: List\n")
        else:
            whole = {"apiVersion": "v1", "items": [msgspec.Raw(msgspec.json.encode(each)) for each in items]}
            file.write(msgspec.json.format(msgspec.json.encode(whole | {"kind": "List"}), indent=indent))
    return path


def _stored(numbered: tuple[int, Manifest]) -> Manifest:
    serial, manifest = numbered
    manifest["metadata"].pop("managedFields", None)
    return as_stored(manifest, serial)


def timed(name: str, *arguments: object) -> tuple[Figures, str]:
    """Returns what it printed too."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        with _clocked(name) as figures, _start(arguments, stdout=output, stderr=errors) as process:
            while process.returncode is None:
                # The kernel's own total for a child starts from the size of its parent.
                with suppress(ValueError):  # It has just ended.
                    figures[f"{name}_peak_mib"] = peak_memory_mib(process.pid)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_BETWEEN_LOOKS)
        if process.returncode not in (0, _DOES_NOT_FIT):
            errors.seek(0)
            raise RuntimeError(f"{name} failed: {errors.read()}")
        output.seek(0)
        return figures, output.read()


def ask(name: str, *arguments: object) -> tuple[Figures, Any]:
    figures, output = timed(name, *arguments, "-o", "json")
    return figures, json.loads(output)


def first_data(name: str, *arguments: object) -> tuple[Figures, Any]:
    """The dashboard, until its page would also list what waits."""
    with _start(("dashboard", *arguments), stdout=subprocess.PIPE, text=True) as process:
        try:
            start = time.perf_counter()
            assert process.stdout
            _, url, *_ = process.stdout.readline().split()
            with build_opener(ProxyHandler({})).open(f"{url}state") as reply:
                state = json.load(reply)
            seconds = time.perf_counter() - start
            return {f"{name}_seconds": seconds, f"{name}_peak_mib": peak_memory_mib(process.pid)}, state
        finally:
            process.kill()


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"expected {wanted} {what}, and found {found}")


def _start(arguments: Iterable[object], **streams: Any) -> "subprocess.Popen[Any]":
    return subprocess.Popen([sys.executable, "-m", "phalanx", *map(str, arguments)], **streams)


@contextmanager
def _clocked(name: str) -> Iterator[Figures]:
    def cpu_seconds() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    figures = {f"{name}_seconds": -time.perf_counter(), f"{name}_cpu_seconds": -cpu_seconds()}
    yield figures
    figures[f"{name}_seconds"] += time.perf_counter()
    figures[f"{name}_cpu_seconds"] += cpu_seconds()
