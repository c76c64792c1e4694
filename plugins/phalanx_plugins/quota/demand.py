"""How much pods and gangs ask of a quota."""

from collections import Counter
from collections.abc import Iterable, Sequence

from phalanx.framework import Gang
from phalanx.model import Amounts, Pod, largest, sum_of


def needed_by(gang: Gang | None) -> int:
    """How many pods must be placed at once."""
    return max(gang.group.min_member - gang.started, 1) if gang and gang.group else 1


def asked_by(pods: Iterable[Pod], gang: Gang | None) -> Amounts:
    return _with_min_resources(sum_of([pod.spec.requests.amounts for pod in pods]), gang)


def asked_by_a_quorum_like(pod: Pod, gang: Gang | None) -> Amounts:
    asked = pod.spec.requests.amounts
    if gang is None:
        return asked
    needed = needed_by(gang)
    return _with_min_resources({name: needed * amount for name, amount in asked.items()}, gang)


def least_asked_by(pods: Sequence[Pod], needed: int, gang: Gang) -> Amounts:
    """Whichever `needed` of them are placed."""
    if needed == len(pods):
        return asked_by(pods, gang)
    shapes, least = Counter(pod.spec.requests for pod in pods), Counter[str]()
    for name in {name for shape in shapes for name in shape.amounts}:
        left = needed
        for amount, count in sorted((shape.amounts.get(name, 0), count) for shape, count in shapes.items()):
            least[name] += amount * min(count, left)
            left -= min(count, left)
    return _with_min_resources(+least, gang)


def _with_min_resources(asked: Amounts, gang: Gang | None) -> Amounts:
    """A Spark driver starts alone, and only `minResources` tells of its executors."""
    if gang and gang.group and gang.group.min_resources and not gang.started:
        return {name: amount for name, amount in largest([asked, gang.group.min_resources]).items() if amount}
    return asked
