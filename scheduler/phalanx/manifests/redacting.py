"""Takes out of an object what may be confidential. Scheduling reads none of it."""

import re
from functools import lru_cache
from typing import Any

from phalanx.manifests.kinds import Manifest

_OF_CONTAINERS = (
    *("env", "envFrom", "command", "args"),
    *("lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
)
# A container's last words, or the command that it could not start.
_OF_STATUSES = ("state", "lastState")
# What goes from the value of each field, or from each of its entries.
_DROPPED = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers"), _OF_CONTAINERS),
    **dict.fromkeys(
        ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"), _OF_STATUSES
    ),
    "metadata": ("managedFields",),
    "csi": ("volumeAttributes",),
    "flexVolume": ("options",),
    "volumes": ("gitRepo",),
    "spec": ("mountOptions",),
    # Some drivers take a password among a StorageClass's parameters.
    "": ("mountOptions", "parameters"),
}
# Many tools keep a copy of the object, or the command line that changed it, in an annotation.
_NAMES_A_COPY = re.compile(r"last-applied|last-handled|/applied$|/original(-diff)?$|/change-cause$")
_HOLDS_A_COPY = re.compile(r"""\b(env|command|args|containers)\\?["']?: ?[\[\n]""")
# Agents such as Datadog's and Elastic's are given the password of what they watch in an annotation.
_CREDENTIAL = (
    r"(password|passwd|secret|token|credentials?|authorization|(api|access|private|license)[-_]?key)"
)
_NAMES_A_CREDENTIAL = re.compile(rf"{_CREDENTIAL}$", re.IGNORECASE)
_HOLDS_A_CREDENTIAL = re.compile(rf"""{_CREDENTIAL}\\?["']? ?[:=]|://[^/@:\s]*:[^/@\s]+@""", re.IGNORECASE)


def redact(value: Any, field: str = "") -> None:
    """In place, and at any depth, since a workload of any kind may hold a pod template."""
    if type(value) is dict:
        if field == "annotations":
            _drop_revealing(value)
        for name in _DROPPED.get(field, ()):
            value.pop(name, None)
        for name, each in value.items():
            if type(each) in (dict, list):
                redact(each, name)
    elif type(value) is list:
        for each in value:
            redact(each, field)


def _drop_revealing(annotations: Manifest) -> None:
    for name, text in list(annotations.items()):
        if _has_a_telling_name(name) or _is_revealing(str(text)):
            del annotations[name]


@lru_cache(maxsize=1024)
def _has_a_telling_name(name: str) -> bool:
    return bool(_NAMES_A_COPY.search(name) or _NAMES_A_CREDENTIAL.search(name))


def _is_revealing(text: str) -> bool:
    """Both patterns need one of these signs, which are far quicker to look for."""
    return (":" in text or "=" in text) and bool(
        _HOLDS_A_COPY.search(text) or _HOLDS_A_CREDENTIAL.search(text)
    )
