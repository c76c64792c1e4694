"""Trying changes on the snapshot, with a way back."""

from collections.abc import Callable
from functools import partial
from typing import Self

from phalanx.cluster.snapshot import Snapshot
from phalanx.model import Pod


class Transaction:
    """An undo log. Leaving its `with` block undoes whatever was not committed.

    One opened inside another must end first.
    """

    __slots__ = ("_snapshot", "_undo")

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._undo: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.roll_back()

    def place(self, pod: Pod, node_name: str) -> Pod:
        """Returns the pod as the snapshot now holds it."""
        placed = pod.on(node_name)
        self._snapshot.add_pod(placed)
        self._undo.append(partial(self._snapshot.remove_pod, placed))
        return placed

    def remove(self, pod: Pod) -> None:
        self._snapshot.remove_pod(pod)
        self._undo.append(partial(self._snapshot.add_pod, pod))

    def on_roll_back(self, undo: Callable[[], object]) -> None:
        """Has state kept elsewhere, such as a plugin's, undone in step with the snapshot."""
        self._undo.append(undo)

    def checkpoint(self) -> int:
        return len(self._undo)

    def roll_back(self, checkpoint: int = 0) -> None:
        while len(self._undo) > checkpoint:
            self._undo.pop()()

    def commit(self) -> None:
        self._undo.clear()
