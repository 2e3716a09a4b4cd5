from __future__ import annotations

from typing import Any, Iterable

import numpy as np

from ..inputs.arguments import integer, unwrapped
from ..inputs.limits import MAX_PACKED_TOKENS


def pack(sequences: Iterable[Any], max_tokens: int, *, rows: int = 1, pad_value: float = 0) -> dict[str, np.ndarray]:
    """Collate a batch of `Packed`, for either framework.

    Args:
        sequences: The tokens of each sample, in the order of the batch.
        max_tokens: The plan's `max_tokens`.
        rows: The plan's `rows`.
        pad_value: The token that fills the rest of each row.

    Returns:
        Three arrays of the shape `(rows, max_tokens)`. `tokens` has the sequences end to end. `positions` counts from 0
        in each sequence. `segments` numbers the sequences of each row from 1, and is 0 for padding.

    >>> {name: array.tolist() for name, array in pack([[7, 8], [9]], max_tokens=4).items()}
    {'tokens': [[7, 8, 9, 0]], 'positions': [[0, 1, 0, 0]], 'segments': [[1, 1, 2, 0]]}
    """
    max_tokens = integer("max_tokens", max_tokens, 1, MAX_PACKED_TOKENS)
    shape = integer("rows", rows, 1, MAX_PACKED_TOKENS // max_tokens), max_tokens
    arrays = [np.asarray(unwrapped(sequence)) for sequence in sequences]
    for number, array in enumerate(arrays):
        if array.ndim != 1 or array.dtype.kind not in "iuf" or not 0 < len(array) <= max_tokens:
            raise ValueError(
                f"Sequence {number} has the shape {array.shape} and the type {array.dtype}. "
                f"Pass flat lists of 1 to max_tokens={max_tokens} numbers."
            )
    kind = np.result_type(*{array.dtype for array in arrays}) if arrays else np.dtype(np.int64)
    tokens = np.full(shape, pad_value, dtype=kind if kind.kind == "f" else np.int64)
    positions, segments = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=np.int64)
    row = start = segment = 0
    for array in arrays:
        if start + len(array) > max_tokens:
            row, start, segment = row + 1, 0, 0
        if row == rows:
            raise ValueError(
                f"The sequences do not fit in {rows} row(s) of {max_tokens}. Pass the plan's max_tokens and rows, and "
                "give the plan the lengths that the dataset really returns, with any special tokens."
            )
        place, segment = (row, slice(start, start + len(array))), segment + 1
        tokens[place], positions[place], segments[place] = array, np.arange(len(array)), segment
        start += len(array)
    return {"tokens": tokens, "positions": positions, "segments": segments}
