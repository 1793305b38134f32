"""Cells' summaries: as they travel and are stored, and gathered into grids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..blocks import Floats

COLUMNS = (
    *("cell", "status", "loss", "best", "steps", "steps_to_target", "x", "y"),
    *("validation_loss", "validation_accuracy"),
)
"""The rows of a summary array, which has a column for each cell. This is a stored format. NaN means
"none", and a surface stops before the last two."""
SURFACE_COLUMNS = COLUMNS[:-2]

STATUSES = ("finished", "converged", "diverged", "waiting")
FINISHED, CONVERGED, DIVERGED, WAITING = range(len(STATUSES))


class Grid:
    """One optimizer's cells, filled in as they come."""

    def __init__(self, shape: tuple[int, ...], *, network: bool) -> None:
        self._shape, self._names = shape, (COLUMNS if network else SURFACE_COLUMNS)[1:]
        self._table = np.full((len(self._names), int(np.prod(shape))), np.nan)
        self._table[0] = WAITING

    def add(self, summary: Floats) -> None:
        cells = summary[0].astype(np.int64)
        if len(cells) == cells[-1] + 1 - cells[0] and (np.diff(cells) == 1).all():
            self._table[:, cells[0] : cells[-1] + 1] = summary[1:]
        else:
            self._table[:, cells] = summary[1:]

    def columns(self) -> dict[str, Floats]:
        """Each quantity as one number for each cell, in the cells' order."""
        return dict(zip(self._names, self._table, strict=True))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Each quantity nested by axis: `status` as words, and the end point as `params`."""
        arrays = {name: column.reshape(self._shape) for name, column in self.columns().items()}
        point = np.stack([arrays.pop("x"), arrays.pop("y")], axis=-1)
        return arrays | {
            "status": np.array(STATUSES).take(arrays["status"].astype(np.intp)),
            "steps": np.nan_to_num(arrays["steps"]).astype(np.int64),
            "params": point,
        }
