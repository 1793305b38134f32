"""Processor time to read a table of 100,000 rows, in the forms that people bring."""

import io
import time

import numpy as np
import xlsxwriter

from optiplay.engine.data.tables.building import read_table
from optiplay.engine.data.tables.options import Options

ROWS = 100_000
GERMAN = str.maketrans(",.", ".,")


def rows_of(width):
    numbers = np.random.default_rng(0).normal(0, 1000, (ROWS, width - 1)).round(2).tolist()
    header = [f"column {k}" for k in range(width)]
    return [header, *([*row, "abc"[k % 3]] for k, row in enumerate(numbers))]


def as_text(rows, separator=",", number=str):
    lines = (separator.join(c if isinstance(c, str) else number(c) for c in row) for row in rows)
    return "\n".join(lines).encode()


def as_workbook(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return file.getvalue()


def main():
    narrow = rows_of(10)
    files = {
        "CSV, 10 columns": as_text(narrow),
        "xlsx, 10 columns": as_workbook(narrow),
        "CSV, 10 columns of 1.234,50 €": as_text(
            narrow, ";", lambda value: f"{value:,.2f} €".translate(GERMAN)
        ),
        "CSV, 100 columns": as_text(rows_of(100)),
    }
    for name, data in files.items():
        began = time.process_time()
        assert read_table(data, Options()).facts.rows == ROWS
        print(f"{name}: {len(data) / 1e6:.0f} MB, {time.process_time() - began:.1f} s")


if __name__ == "__main__":
    main()
