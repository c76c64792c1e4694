"""What the answers share."""

from collections.abc import Iterable

import msgspec

from phalanx.framework.status import PluginError
from phalanx.model import Pod
from phalanx.simulate.simulator import Simulator


class Result(msgspec.Struct, frozen=True, rename="camel"):
    pass


def notes_on(simulator: Simulator) -> list[str]:
    notes = []
    if simulator.config.extenders:
        notes.append("extenders are not called, so what they would refuse or prefer is not in this answer")
    if unknown := sorted(name for name, info in simulator.snapshot.table.by_name.items() if info.row < 0):
        notes.append(
            f"pods are on {counted(len(unknown), 'node')} that the input lacks, such as {unknown[0]}"
        )
    return notes


def refusal_for(simulator: Simulator, pods: Iterable[Pod]) -> str:
    """What the first without a node was told. A plugin's error is no answer, so it is raised."""
    for error in simulator.errors:
        if isinstance(error, PluginError):
            raise error
    return next((simulator.why(pod).message for pod in pods if not simulator.node_of(pod)), "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
