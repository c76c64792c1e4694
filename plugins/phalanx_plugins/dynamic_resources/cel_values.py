"""Kubernetes' quantities and semantic versions, for CEL.

The library takes no types from Python, so each is bytes in a canonical form, which makes `==` right.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

from semver import Version

from phalanx.model import Quantity, parse_exact

_QUANTITY, _VERSION = b"quantity:", b"semver:"
_LEADING_ZEROS = re.compile(r"(^|\.)0+(?=\d)")


@lru_cache(256)
def quantity(text: Quantity) -> bytes:
    text = str(text)
    return _from_amount(-parse_exact(text[1:]) if text.startswith("-") else parse_exact(text))


@lru_cache(256)
def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        text = _LEADING_ZEROS.sub(r"\1", text.removeprefix("v"), count=3)
    version = Version.parse(text, optional_minor_and_patch=normalize)
    return _VERSION + str(version.replace(build=None)).encode()


def _from_amount(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _amount(value: bytes | int) -> Fraction:
    return Fraction(value if isinstance(value, int) else _untagged(value, _QUANTITY))


def _version(value: bytes) -> Version:
    return Version.parse(_untagged(value, _VERSION))


def _untagged(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise ValueError(f"expected a {tag[:-1].decode()}")
    return value.removeprefix(tag).decode()


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_VERSION):
        return _version(left).compare(_version(right))
    return _sign(_amount(left) - _amount(right))


def _sign(amount: Fraction) -> int:
    return (amount > 0) - (amount < 0)


def _is_integer(value: bytes) -> bool:
    amount = _amount(value)
    return amount.denominator == 1 and -(2**63) <= amount < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(_amount(value))


def _succeeds(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def test(*args: object) -> bool:
        with suppress(ValueError):
            return bool(parse(*args))
        return False

    return test


Function = tuple[str, tuple[type, ...], type, Callable[..., Any]]
"""Name, parameters, result and body."""

FUNCTIONS: tuple[Function, ...] = (
    ("quantity", (str,), bytes, quantity),
    ("isQuantity", (str,), bool, _succeeds(quantity)),
    ("sign", (bytes,), int, lambda value: _sign(_amount(value))),
    *(("semver", parameters, bytes, semver) for parameters in ((str,), (str, bool))),
    *(("isSemver", parameters, bool, _succeeds(semver)) for parameters in ((str,), (str, bool))),
)
METHODS: tuple[Function, ...] = (
    ("compareTo", (bytes, bytes), int, _compare),
    ("isGreaterThan", (bytes, bytes), bool, lambda left, right: _compare(left, right) > 0),
    ("isLessThan", (bytes, bytes), bool, lambda left, right: _compare(left, right) < 0),
    ("isInteger", (bytes,), bool, _is_integer),
    ("asInteger", (bytes,), int, _as_integer),
    ("asApproximateFloat", (bytes,), float, lambda value: float(_amount(value))),
    *(("add", (bytes, of), bytes, lambda a, b: _from_amount(_amount(a) + _amount(b))) for of in (bytes, int)),
    *(("sub", (bytes, of), bytes, lambda a, b: _from_amount(_amount(a) - _amount(b))) for of in (bytes, int)),
    ("major", (bytes,), int, lambda value: _version(value).major),
    ("minor", (bytes,), int, lambda value: _version(value).minor),
    ("patch", (bytes,), int, lambda value: _version(value).patch),
)
