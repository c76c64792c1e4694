"""Kubernetes quantities as exact integers: millicores for cpu, whole units for the rest."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
ResourceList = dict[str, Quantity]
Amounts = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
EPHEMERAL_STORAGE = "ephemeral-storage"
POD_SLOTS = "pods"

# Scores multiply an amount by 100 in int64. A node offers at most this much, so more never fits.
MAX_ALLOCATABLE = 2**55
TOO_MUCH = MAX_ALLOCATABLE + 1

_SYNTAX = re.compile(
    r"\+?(\d{1,64}(?:\.\d{0,64})?|\.\d{1,64})(?:[eE]([+-]?\d{1,19})|([KMGTPE]i|[numkMGTPE])?)", re.ASCII
)
_MULTIPLIERS: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}
_DECIMAL = 1000, ("", "k", "M", "G", "T", "P")
_BINARY = 1024, ("", "Ki", "Mi", "Gi", "Ti", "Pi")
# Past this, any mantissa rounds to the smallest or the largest amount.
_MAX_EXPONENT = 100


@lru_cache(maxsize=16384)
def parse_milli(quantity: Quantity) -> int:
    """Thousandths of a unit, rounded up as the API server does."""
    return math.ceil(parse_exact(quantity) * 1000)


def parse_exact(quantity: Quantity) -> Fraction:
    match = _SYNTAX.fullmatch(str(quantity).strip())
    if match is None:
        raise ValueError(f"{quantity!r:.80} is not a quantity of zero or more, such as 500m, 2 or 16Gi")
    number, exponent, suffix = match.groups()
    power = max(-_MAX_EXPONENT, min(int(exponent or 0), _MAX_EXPONENT))
    return Fraction(number) * _MULTIPLIERS[suffix] * Fraction(10) ** power


def milli_amounts(resources: ResourceList) -> dict[str, int]:
    return {name: parse_milli(quantity) for name, quantity in resources.items()}


def round_amounts(milli: Amounts, limit: int = TOO_MUCH) -> dict[str, int]:
    """Rounds up to scheduling units. Sums are taken first, so that fractions of a byte are not lost."""
    return {name: min(amount if name == CPU else -(-amount // 1000), limit) for name, amount in milli.items()}


def parse_amounts(resources: ResourceList, limit: int = TOO_MUCH) -> dict[str, int]:
    return round_amounts(milli_amounts(resources), limit)


def as_quantity(resource: str, amount: int) -> str:
    """As a manifest spells it: exact, with the largest suffix that allows that."""
    if resource == CPU:
        if amount % 1000:
            return f"{amount}m"
        amount //= 1000
    is_bytes = resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-")
    base, suffixes = _BINARY if is_bytes else _DECIMAL
    power = 0
    while amount and not amount % base and power < len(suffixes) - 1:
        amount, power = amount // base, power + 1
    return f"{amount}{suffixes[power]}"


def is_extended(resource: str) -> bool:
    """Whether a device plugin or an administrator defines the resource, as with `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource
