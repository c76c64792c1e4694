"""Parses a YAML or JSON file, within limits."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from phalanx.config.errors import ConfigError

MAX_BYTES = 2**20
MAX_DEPTH = 64
MAX_VALUES = 100_000
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class _Loader(yaml.SafeLoader):
    """Leaves what looks like a date as text, as Kubernetes does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_document(path: Path) -> object:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError("", f"is larger than {MAX_BYTES // 2**20} MiB")
    try:
        documents = [document for document in _parse(content) if document is not None]
    except RecursionError:
        raise ConfigError("", _TOO_DEEP) from None
    if len(documents) != 1:
        found = f"holds {len(documents)} documents" if documents else "is empty"
        raise ConfigError("", f"{found}; expected one KubeSchedulerConfiguration")
    return documents[0]


def _parse(content: bytes) -> list[object]:
    # JSON goes first because the YAML parser refuses its tabs.
    try:
        document = json.loads(content, object_pairs_hook=_json_object)
    except ValueError as error:
        not_json = error
    else:
        _check_extent([document], _json_children)
        return [document]
    try:
        return _parse_yaml(content)
    except yaml.MarkedYAMLError as error:
        if isinstance(not_json, json.JSONDecodeError) and not_json.doc.lstrip().startswith("{"):
            where = f"line {not_json.lineno}, column {not_json.colno}"
            raise ConfigError(where, f"not valid JSON: {not_json.msg}") from None
        # The error's own text quotes the line, which may hold a key.
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise ConfigError(_position(error.problem_mark), f"not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError("", f"is not UTF-8 text: {error.reason} at offset {error.position}") from None
    except (ValueError, LookupError) as error:  # From PyYAML's conversion of a scalar.
        raise ConfigError("", f"not valid YAML: {error!s:.80}") from None


def _parse_yaml(content: bytes) -> list[object]:
    roots = list(yaml.compose_all(content, _Loader))
    _check_extent(roots, _yaml_children)  # Before construction, which copies merged mappings.
    return [_Loader("").construct_document(root) for root in roots]


def _check_extent(roots: list[Any], children: Callable[[Any], Iterable[Any]]) -> None:
    pending = [(root, 1) for root in roots]
    seen = len(pending)
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise ConfigError("", _TOO_DEEP)
        below = [(child, depth + 1) for child in children(value)]
        seen += len(below)
        if seen > MAX_VALUES:
            raise ConfigError("", f"holds more than {MAX_VALUES:,} values, with any aliases expanded")
        pending += below


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    _refuse_repeated_keys((key, None) for key, _ in pairs)
    return dict(pairs)


def _json_children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _yaml_children(node: yaml.Node) -> Iterable[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else ()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(_position(key.start_mark), "a key must be text; is this an unfilled template?")
    _refuse_repeated_keys((key.value, key.start_mark) for key, _ in node.value)
    return [value for _, value in node.value]


def _refuse_repeated_keys(keys: Iterable[tuple[str, Any]]) -> None:
    seen = set()
    for key, mark in keys:
        if key in seen:
            raise ConfigError(_position(mark), f"the key {key!r:.80} is given twice")
        seen.add(key)


def _position(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
