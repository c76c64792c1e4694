"""From a file or a document to a Config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from phalanx.config.catalog import Catalog
from phalanx.config.decoding import decode
from phalanx.config.errors import ConfigError
from phalanx.config.extenders import check_extenders, resources_left_to
from phalanx.config.profiles import build_profile, ignoring_resources
from phalanx.config.schema import HEADER, Document, ProfileSection
from phalanx.config.serving import served_profiles
from phalanx.config.settings import DEFAULT_NAME, Config, LeaderElection
from phalanx.framework.registry import Registry

_KUBE_SCHEDULER_LEASE = "kube-scheduler"


def default_config(scheduler_names: Sequence[str] = (), registry: Registry | None = None) -> Config:
    return config_from({}, scheduler_names, registry)


def load_config(
    path: Path | None, scheduler_names: Sequence[str] = (), registry: Registry | None = None
) -> Config:
    if path is None:
        return default_config(scheduler_names, registry)
    from phalanx.config.reading import read_document  # Only a file needs PyYAML.

    try:
        document = read_document(path)
        if not isinstance(document, dict):
            raise ConfigError("", f"expected a {HEADER['kind']}, which starts with apiVersion and kind")
        config = config_from(document, scheduler_names, registry)
        _check_header(dict.fromkeys(HEADER) | document)
    except ConfigError as error:
        raise ConfigError(str(path), str(error)) from error.__cause__
    return config


def config_from(
    document: Mapping[str, Any], scheduler_names: Sequence[str] = (), registry: Registry | None = None
) -> Config:
    """Unlike a file, a document may leave out `apiVersion` and `kind`."""
    _check_header(HEADER | dict(document))
    notes: list[str] = []
    written = decode(document, Document, "", notes)
    initial, longest = written.pod_initial_backoff_seconds, written.pod_max_backoff_seconds
    if longest < initial:
        raise ConfigError(
            "podMaxBackoffSeconds", f"{longest} is less than podInitialBackoffSeconds, {initial}"
        )
    check_extenders(written.extenders)

    catalog = Catalog(Registry() if registry is None else registry)
    profiles = []
    for i, section in enumerate(written.profiles or [ProfileSection()]):
        path = f"profiles[{i}]"
        profile = build_profile(section, path, catalog, notes)
        profiles.append(ignoring_resources(profile, resources_left_to(written.extenders), path, notes))
    return Config(
        profiles=served_profiles(profiles, scheduler_names, notes),
        parallelism=written.parallelism,
        initial_backoff=initial,
        max_backoff=longest,
        leader_election=_with_own_lease(written.leader_election, notes),
        client_connection=written.client_connection,
        extenders=tuple(sorted(written.extenders, key=lambda extender: extender.ignorable)),
        notes=tuple(notes),
    )


def _check_header(document: Mapping[str, object]) -> None:
    for field in ("kind", "apiVersion"):
        if (given := document[field]) != HEADER[field]:
            found = "but it is missing" if given is None else f"got {given!r:.80}"
            raise ConfigError(field, f"expected {HEADER[field]}, {found}")


def _with_own_lease(election: LeaderElection, notes: list[str]) -> LeaderElection:
    if election.resource_name != _KUBE_SCHEDULER_LEASE:
        return election
    notes.append(
        f"leaderElection.resourceName is read as {DEFAULT_NAME}: "
        f"to take the Lease {_KUBE_SCHEDULER_LEASE} would stop the cluster's own scheduler"
    )
    return msgspec.structs.replace(election, resource_name=DEFAULT_NAME)
