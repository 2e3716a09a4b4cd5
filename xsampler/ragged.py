"""Arithmetic on parts of different lengths that lie end to end in one flat array."""

from __future__ import annotations

import numpy as np


def arange(stop: int) -> np.ndarray:
    """`np.arange` in 64 bits, which is not the default on every platform."""
    return np.arange(stop, dtype=np.int64)


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each part begins: sizes 2, 3, 1 give 0, 2, 5."""
    starts: np.ndarray = np.cumsum(sizes, dtype=np.int64) - sizes
    return starts


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(start, start + size)` for each pair, end to end."""
    if len(sizes) and sizes[-1] <= sizes[0] and (sizes[:-1] == sizes[0]).all():  # all alike, but for a short last
        flat: np.ndarray = (starts[:, None] + arange(sizes[0])).reshape(-1)[: sizes.sum()]
    else:
        flat = np.repeat(starts - starts_of(sizes), sizes) + arange(sizes.sum())
    return flat
