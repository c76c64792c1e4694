"""Which nodes hold each image."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phalanx.cluster.arrays import Ints
from phalanx.cluster.selector_index import discard_nested


class Copies(NamedTuple):
    """Of one image: the rows of the nodes that hold it, and its size in bytes on each."""

    rows: NDArray[np.intp]
    sizes: Ints


class ImageIndex:
    def __init__(self) -> None:
        self._sizes: dict[str, dict[int, int]] = {}
        # Most images are never asked about, so arrays are made only for those that are.
        self._copies: dict[str, Copies] = {}

    def copies(self, image: str) -> Copies | None:
        if image not in self._copies and (by_row := self._sizes.get(image)):
            self._copies[image] = Copies(np.fromiter(by_row, np.intp), np.fromiter(by_row.values(), np.int64))
        return self._copies.get(image)

    def update(self, row: int, before: Mapping[str, int], after: Mapping[str, int]) -> None:
        for image in before:
            if image not in after:
                discard_nested(self._sizes, image, row)
                self._copies.pop(image, None)
        for image, size in after.items():
            if before.get(image) != size:
                self._sizes.setdefault(image, {})[row] = size
                self._copies.pop(image, None)
