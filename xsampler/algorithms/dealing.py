"""Dealing samples to batches, and cutting a batch into parts."""

from __future__ import annotations

from typing import Any

import numpy as np


def dealt_in_turn(positions: np.ndarray, total: int, size: int, spread: int) -> np.ndarray:
    """Deal `total` items to `spread` batches of `size` at a time, one by one. Return the item at each position."""
    if spread == 1:
        return positions
    inside = positions % (size * spread)
    first = positions - inside
    batch, place = np.divmod(inside, size)
    # At the epoch's end there may be fewer batches, and the last may be short. It is skipped once it is full.
    samples = np.minimum(total - first, size * spread)
    count = -(-samples // size)
    dealt: np.ndarray = first + place * count + batch - np.maximum(0, place - (samples - (count - 1) * size))
    return dealt


def edge(sizes: Any, split: int, parts: Any) -> Any:
    """Where a part of a batch begins. 10 samples in 4 parts are cut at 0, 3, 6, 8 and 10."""
    return parts * (sizes // split) + np.minimum(parts, sizes % split)
