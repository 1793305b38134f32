"""Sweeps from Python, with no server."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..blocks import Floats
from ..checkpoint import Path
from ..cores import usable_cpus
from ..devices import Device
from ..problems import Network
from .cost import admit
from .grid import Grid
from .pieces import Piece, advance_piece, pieces
from .spec import SweepSpec


@dataclass(frozen=True, eq=False)
class SweepResult:
    """One optimizer's cells. The arrays are nested by axis, and NaN means "none"."""

    label: str
    path: Path
    fields: list[str]
    values: list[Floats] = field(repr=False)
    status: NDArray[np.str_] = field(repr=False)
    loss: Floats = field(repr=False)
    best: Floats = field(repr=False)
    steps: NDArray[np.int64] = field(repr=False)
    steps_to_target: Floats = field(repr=False)
    params: Floats = field(repr=False)
    validation_loss: Floats | None = field(default=None, repr=False)
    validation_accuracy: Floats | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A finished sweep: `results[k]` belongs to `spec.run.optimizers[k]`."""

    spec: SweepSpec
    device: Device
    results: list[SweepResult]


def new_grids(spec: SweepSpec) -> list[Grid]:
    network = isinstance(spec.run.problem, Network)
    return [Grid(spec.shape, network=network) for _ in spec.run.optimizers]


def headings(spec: SweepSpec) -> list[dict[str, Any]]:
    """For each optimizer, its `label` and what its axes are: their `fields` and `values`."""
    return [
        {"label": label, "fields": [x.name for x in spec.fields(k)], "values": spec.values(k)}
        for k, label in enumerate(spec.run.labels())
    ]


def collect(
    spec: SweepSpec,
    device: Device,
    *,
    eager: bool = False,
    watch: Callable[[int], None] = lambda _: None,
) -> tuple[list[Grid], list[Path | None]]:
    """Each optimizer's cells and path. `watch` is told how many more cells are done."""
    grids = new_grids(spec)
    paths: list[Path | None] = [None] * len(grids)

    def finish(piece: Piece) -> None:
        while piece.summary is None:
            piece = advance_piece(spec, piece)
        grids[piece.optimizer].add(piece.summary)
        paths[piece.optimizer] = piece.path
        watch(len(piece.cells))

    # Only the kernels let go of the interpreter for long.
    if eager or device != "cpu" or isinstance(spec.run.problem, Network):
        for piece in pieces(spec, device, eager=eager):
            finish(piece)
    else:
        with ThreadPoolExecutor(usable_cpus()) as pool:
            list(pool.map(finish, pieces(spec, device)))
    return grids, paths


def sweep(spec: SweepSpec | Mapping[str, Any], *, eager: bool = False) -> Sweep:
    """Run every cell of `spec`, on all usable cores or a GPU, and keep a summary of each.

    `eager` runs the torch reference instead of the kernels. A bad spec, one that would take too
    long, or a device that is not there raises a `ValueError` that names the cause.
    """
    spec = spec if isinstance(spec, SweepSpec) else SweepSpec.model_validate(dict(spec))
    device, _ = admit(spec)
    results = []
    for heading, grid, path in zip(
        headings(spec), *collect(spec, device, eager=eager), strict=True
    ):
        fields: dict[str, Any] = {**heading, **grid.arrays(), "path": path}
        results.append(SweepResult(**fields))
    return Sweep(spec, device, results)
