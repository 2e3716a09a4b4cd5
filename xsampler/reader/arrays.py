"""Files whose columns have types, so that nothing is guessed: `.npy` and Parquet."""

from __future__ import annotations

import io
from typing import Any, BinaryIO

import numpy as np

from ..inputs.labels import flat_labels
from ..system.extras import require
from .cells import Request
from .label_values import Column, coded


def npy_column(data: bytes, column: int | str | None) -> np.ndarray:
    try:
        array: np.ndarray = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # Damage to the header surfaces as errors of the tokenizer, of memory and of NumPy.
        raise ValueError("it is damaged, or holds pickled objects. Save an array of numbers or strings.") from None
    if column is not None and (array.ndim, column) != (1, 0):
        try:
            array = array[column] if isinstance(column, str) else array[:, column]
        except (IndexError, ValueError):
            raise ValueError(f"its array of shape {array.shape} has no column={column!r}. Leave column out.") from None
    return _values(array)


def parquet_column(file: BinaryIO, request: Request) -> Any:
    """An array for numbers, a `Column` for text, and lists for lists. No other column is loaded."""
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        table = parquet.ParquetFile(file)
        names = table.schema_arrow.names
        is_numbered = isinstance(request.column, int) and -len(names) <= request.number < len(names)
        name = names[request.number] if is_numbered else request.field(names, "Parquet")
        cells = table.read([name]).column(0).to_pylist()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error}). Save it again.") from None
    for row in (row for row, cell in enumerate(cells) if cell is None or (type(cell) is list and None in cell)):
        raise ValueError(f"row {row} has no label (it is null). Give it one.")
    if cells and isinstance(cells[0], str):
        return Column(*coded(cells), np.arange(1, len(cells) + 1), is_text=True)
    return cells if cells and isinstance(cells[0], list) else _values(np.array(cells))


def _values(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f" and array.ndim == 1 and np.isfinite(array).all() and (array % 1).any():
        return array
    values = flat_labels(array).values
    return values.astype(str) if values.dtype.kind == "O" else values
