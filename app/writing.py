"""Batches of steps as JSON and as CSV. Numbers are written so that they read back exactly."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from ..engine.rows import Batch

MAX_MESSAGE = 256 * 1024
"""Bytes in a socket message; some proxies drop larger ones."""

CSV_HEADER = b"optimizer,label,step,loss,lr,grad_norm,x,y\r\n"

_LONGEST_NUMBER = len("-1.2345678901234567e-100,")
_CSV_ROWS = 8192


def to_json(value: Any) -> bytes:
    """Strict JSON, in which a NaN or an infinity becomes null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def columns(batch: Batch) -> dict[str, Any]:
    """A batch as the API has it, ready for `to_json`."""
    arrays = {name: np.ascontiguousarray(column) for name, column in batch.columns().items()}
    return {"optimizer": batch.optimizer, **arrays}


def step_messages(batch: Batch, **fields: Any) -> Iterator[str]:
    """`batch` as socket messages, each under `MAX_MESSAGE`."""
    row = _LONGEST_NUMBER * batch.rows.shape[1] + len("10000000,[]")
    for part in batch.split((MAX_MESSAGE - 1024) // row):
        yield to_json({"type": "steps", **fields, **columns(part)}).decode()


def _cell(text: str) -> bytes:
    """A CSV cell that a spreadsheet shows as text, not as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    line = io.StringIO()
    csv.writer(line).writerow([text])
    return line.getvalue().removesuffix("\r\n").encode()


def csv_lines(batch: Batch, label: str) -> Iterator[bytes]:
    """The rows of `batch` under `CSV_HEADER`, some thousands of lines at a time."""
    lead = b"%d,%s," % (batch.optimizer, _cell(label))
    for part in batch.split(_CSV_ROWS):
        rows = to_json(np.ascontiguousarray(part.rows))[2:-2].split(b"],[")
        yield b"".join(b"%s%d,%s\r\n" % (lead, n, row) for n, row in enumerate(rows, part.first))
