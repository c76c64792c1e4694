"""What the Binding of a gang's member records, so that any later scheduler knows how its start went."""

import msgspec

from phalanx.model.meta import Wire
from phalanx.model.pod import Pod

START_ANNOTATION = "phalanx.scheduling/start"


class StartRecord(Wire, frozen=True):
    """A stored format: fields may be added with defaults, and never renamed or removed."""

    group: str
    """The PodGroup's UID."""
    time: float
    """When the attempt was planned, in seconds since the epoch. It also identifies the attempt."""
    size: int
    """How many members it planned to bind."""
    spare: int
    """How many of the members that were unbound then could stay so with the quorum still met."""
    newest: float
    """When the youngest of those members was created."""

    def annotations(self) -> dict[str, str]:
        return {START_ANNOTATION: msgspec.json.encode(self).decode()}


def start_record(pod: Pod, group_uid: str) -> StartRecord | None:
    """The record on a pod, if it has a readable one from this very group."""
    try:
        record = msgspec.json.decode(pod.annotations[START_ANNOTATION], type=StartRecord)
    except (KeyError, ValueError):
        return None
    return record if record.group == group_uid else None
