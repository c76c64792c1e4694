"""The names that the API server accepts."""

import re

from phalanx.model.quantity import is_extended

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")
_SHORT_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_QUOTA_PREFIX = "requests."


def is_object_name(name: str) -> bool:
    return len(name) <= 253 and _SUBDOMAIN.fullmatch(name) is not None


def is_namespace_name(name: str) -> bool:
    return len(name) <= 63 and "." not in name and is_object_name(name)


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return (not slash or is_object_name(prefix)) and _SHORT_NAME.fullmatch(name) is not None


def is_label_value(value: str) -> bool:
    return not value or _SHORT_NAME.fullmatch(value) is not None


def is_extended_resource_name(name: str) -> bool:
    return is_extended(name) and not name.startswith(_QUOTA_PREFIX) and is_label_key(_QUOTA_PREFIX + name)
