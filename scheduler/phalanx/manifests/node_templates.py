"""Reads template nodes from files."""

from collections.abc import Sequence

from phalanx.manifests.errors import InputError
from phalanx.manifests.files import Source
from phalanx.manifests.kinds import Manifest
from phalanx.manifests.objects import Objects, read_objects
from phalanx.model import NODES


def read_nodes(sources: Sequence[Source], cluster: Objects | None = None) -> list[Manifest]:
    """What else the files hold, such as the nodes' ResourceSlices, is added to `cluster`."""
    objects = read_objects(sources)
    nodes = objects.decoded(NODES)
    if not nodes:
        raise InputError(", ".join(map(str, sources)), "holds no Node")
    for name, node in nodes.items():
        if not node.allocatable:
            raise InputError(
                objects.place(("v1", "Node"), name), "needs status.allocatable or status.capacity"
            )
    if cluster is not None:
        for note in objects.notes:
            cluster.note(note)
        cluster.add(
            *(each for kind in objects.kinds if kind[1] != NODES.name for each in objects.manifests(kind))
        )
    return list(objects.manifests(NODES))
