"""Which nodes hold each image."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.arrays import Ints
from phalanx.cluster.node_info import NodeInfo


class Copies(NamedTuple):
    """Of one image: the rows of the nodes that hold it, and its size in bytes on each."""

    rows: NDArray[np.intp]
    sizes: Ints


class ImageIndex:
    def __init__(self) -> None:
        self._holders: dict[str, list[NodeInfo]] = {}
        # Most images are never asked about, so arrays are made only for those that are.
        self._copies: dict[str, Copies] = {}

    def copies(self, image: str) -> Copies | None:
        if image not in self._copies and (holders := self._holders.get(image)):
            self._copies[image] = Copies(
                np.array([info.row for info in holders], np.intp),
                np.array([info.node.images[image] for info in holders], np.int64),
            )
        return self._copies.get(image)

    def update(self, info: NodeInfo, before: Mapping[str, int], after: Mapping[str, int]) -> None:
        for image in after:
            if image not in before:
                self._holders.setdefault(image, []).append(info)
        for image in before:
            if image not in after:
                self._holders[image].remove(info)
                if not self._holders[image]:
                    del self._holders[image]
        for image, _ in before.items() ^ after.items() if self._copies else ():
            self._copies.pop(image, None)

    def moved(self, info: NodeInfo, old_row: int) -> None:
        for image in info.node.images.keys() & self._copies.keys():
            rows = self._copies[image].rows
            rows[rows == old_row] = info.row
