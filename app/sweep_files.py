"""A sweep's cells as JSON, CSV and NPZ."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine import SweepSpec
from ..engine.checkpoint import Path
from ..engine.devices import Device
from ..engine.sweeps.grid import STATUSES, Grid
from ..engine.sweeps.library import headings
from .writing import CSV_ROWS, csv_cell, csv_numbers, to_json

_JSON_NUMBERS = 2**15


class Swept(NamedTuple):
    spec: SweepSpec
    device: Device
    grids: Sequence[Grid]
    paths: Sequence[Path | None]


def _members(fields: dict[str, Any]) -> bytes:
    """A JSON object, still open."""
    return to_json(fields)[:-1]


def json_with_grids(whole: dict[str, Any], grids: Sequence[Grid]) -> Iterator[bytes]:
    """`whole`, with a grid's arrays in each of its `results`, some rows at a time."""
    yield _members({key: value for key, value in whole.items() if key != "results"})
    for k, (result, grid) in enumerate(zip(whole["results"], grids, strict=True)):
        yield (b"," if k else b',"results":[') + _members(result)
        for name in grid.names:
            array = grid.array(name)
            yield b',"%s":[' % name.encode()
            size = max(_JSON_NUMBERS // array[0].size, 1)
            for first in range(0, len(array), size):
                rows: Any = array[first : first + size]
                if name == "steps_to_target":
                    rows = np.where(np.isnan(rows), None, np.nan_to_num(rows).astype(int))
                rows = rows.tolist() if rows.dtype.kind in "UO" else rows
                yield b"," * bool(first) + to_json(rows)[1:-1]
            yield b"]"
        yield b"}"
    yield b"]}"


def _json(swept: Swept) -> Iterator[bytes]:
    parts = zip(headings(swept.spec), swept.paths, strict=True)
    whole = {"spec": swept.spec.model_dump(), "device": swept.device}
    return json_with_grids(
        whole | {"results": [x | {"path": path} for x, path in parts]}, swept.grids
    )


def _csv(swept: Swept) -> Iterator[bytes]:
    spec, words = swept.spec, [word.encode() for word in STATUSES]
    names = ["optimizer", "label", "status", *(axis.field for axis in spec.axes)]
    yield b",".join(map(csv_cell, [*names, *list(swept.grids[0].columns())[1:]])) + b"\r\n"
    for k, (label, grid) in enumerate(zip(spec.run.labels(), swept.grids, strict=True)):
        lead, (status, *columns) = b"%d,%s" % (k, csv_cell(label)), grid.columns().values()
        axes = [axis.ravel() for axis in np.meshgrid(*spec.values(k), indexing="ij")]
        for first in range(0, spec.cells, CSV_ROWS):
            span = slice(first, first + CSV_ROWS)
            rows = csv_numbers(np.column_stack([x[span] for x in (*axes, *columns)]))
            pairs = zip(status[span].astype(int).tolist(), rows, strict=True)
            yield b"".join(b"%s,%s,%s\r\n" % (lead, words[code], row) for code, row in pairs)


def _npz(swept: Swept) -> Iterator[bytes]:
    spec, own = swept.spec, swept.grids
    arrays: dict[str, Any] = {name: np.stack([x.array(name) for x in own]) for name in own[0].names}
    for axis in range(len(spec.axes)):
        arrays[f"axis_{axis}"] = np.stack([spec.values(k)[axis] for k in range(len(own))])
    arrays |= {"labels": np.array(spec.run.labels()), "spec": np.array(spec.model_dump_json())}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    yield file.getvalue()


FORMATS: dict[str, Callable[[Swept], Iterator[bytes]]] = {
    ".csv": _csv,
    ".json": _json,
    ".npz": _npz,
}
