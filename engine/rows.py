"""Steps as they travel from the engine to the store and the socket."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blocks import Floats

LOSS, LR, GRAD_NORM, PARAMS = range(4)
WIDTH = PARAMS + 2


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one optimizer, from step `first`.

    Row n holds the loss, the gradient norm and the parameters after n updates, and the rate that
    the next update uses. Every value is finite.
    """

    optimizer: int
    first: int
    rows: Floats

    @property
    def next(self) -> int:
        """The step after the last row."""
        return self.first + len(self.rows)

    def between(self, first: int, stop: int) -> "Batch":
        """The rows of steps `first` to `stop − 1` that this batch has."""
        first = max(first, self.first)
        rows = self.rows[first - self.first : max(stop - self.first, 0)]
        return Batch(self.optimizer, first, rows)

    def split(self, size: int) -> list["Batch"]:
        """The same rows in batches of at most `size`."""
        return [self.between(n, n + size) for n in range(self.first, self.next, size)]

    def columns(self) -> dict[str, NDArray[Any]]:
        """The rows as named columns, which are views."""
        return {
            "step": np.arange(self.first, self.next),
            "loss": self.rows[:, LOSS],
            "lr": self.rows[:, LR],
            "grad_norm": self.rows[:, GRAD_NORM],
            "params": self.rows[:, PARAMS:],
        }

    @staticmethod
    def joined(batches: list["Batch"]) -> "Batch":
        """Consecutive batches of one optimizer as one."""
        head = batches[0]
        if len(batches) == 1:
            return head
        return Batch(head.optimizer, head.first, np.concatenate([b.rows for b in batches]))
