"""A matrix with a row for each sample and a column for each class. A mark is an entry that is not 0.

Sparse matrices are known by their methods, so that neither SciPy nor torch is imported.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import check_listed_size, shown, unwrapped

_ENTRIES_AT_ONCE = 1 << 20


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocoo") or str(getattr(matrix, "layout", "")).startswith("torch.sparse")


def marks_of_sparse(matrix: Any) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of rows, and each mark's row and column. A value above 1 counts a class several times."""
    shape = tuple(matrix.shape)
    if len(shape) != 2 or not shape[0]:
        raise ValueError(f"label_sets has shape {shape}. Pass a row for each sample and a column for each class.")
    check_listed_size("label_sets", shape[0])
    rows, columns, values = _entries_of(matrix)
    for bad in np.flatnonzero(~((values >= 0) & (values == np.floor(values))) if values.dtype.kind != "b" else [])[:1]:
        raise ValueError(
            f"label_sets[{rows[bad]}, {columns[bad]}] is {shown(values[bad])}, which does not say whether the sample "
            "has that class. Pass a matrix of 0 and 1."
        )
    marked = slice(None) if values.all() else values != 0
    return shape[0], rows[marked], columns[marked]


def marks_of_dense(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each mark's row and column, or None if some value is neither 0 nor 1."""
    size, width = matrix.shape
    rows, columns, stride = [], [], max(1, _ENTRIES_AT_ONCE // width)
    for start in range(0, size, stride):
        block = matrix[start : start + stride].reshape(-1)
        places = np.flatnonzero(block != 0)
        if (block[places] != 1).any():
            return None
        rows.append((places // width + start).astype(np.int32))
        columns.append((places % width).astype(np.int32))
    return np.concatenate(rows), np.concatenate(columns)


def _entries_of(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo()
        return entries.row, entries.col, entries.data
    entries = (matrix if matrix.is_sparse else matrix.to_sparse_coo()).coalesce()
    places, values = unwrapped(entries.indices()), unwrapped(entries.values())
    if len(places) != 2:
        raise ValueError("label_sets is sparse only in its rows. Pass label_sets.to_dense().")
    return places[0], places[1], values
