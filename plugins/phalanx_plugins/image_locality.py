"""Prefers nodes that already hold a pod's images."""

import numpy as np

from phalanx.framework import MAX_SCORE, CycleState, Depends, Ints, Nodes, ScorePlugin
from phalanx.model import Pod

_WORTHLESS_BYTES = 23 * 2**20
_PLENTY_BYTES_A_CONTAINER = 1000 * 2**20


class ImageLocality(ScorePlugin):
    depends_on = Depends.ALL_NODES

    def score_key(self, pod: Pod) -> tuple[str, ...]:
        return pod.spec.images

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        snapshot = self.handle.snapshot
        held = np.zeros(len(snapshot.nodes), np.int64)
        for image in map(_with_tag, pod.spec.images):
            if copies := snapshot.copies_of(image):
                # A rare image counts for less, or the first node to pull it would draw every replica.
                share = len(copies.rows) / len(held)
                held[copies.rows] += (copies.sizes * share).astype(np.int64)
        plenty = _PLENTY_BYTES_A_CONTAINER * max(len(pod.spec.images), 1)
        worth: Ints = held[nodes.rows].clip(_WORTHLESS_BYTES, plenty) - _WORTHLESS_BYTES
        return MAX_SCORE * worth // (plenty - _WORTHLESS_BYTES)


def _with_tag(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
