"""An *aligned block* is `align` neighbouring batches that are alike, so that no rank of a step waits for another."""

from __future__ import annotations

import numpy as np

from ..ragged import arange
from .hashing import derive_key, hashes
from .permutation import Permutation, shuffled_rows


def shuffled_blocks(count: int, align: int, key: int, first_is_last: bool = False) -> np.ndarray:
    """An order for `count` batches that are sorted by cost. It keeps blocks together, and shuffles within each.

    The last block may be incomplete. It comes from a random place, since it may be dropped. With `first_is_last` it is
    taken from the start, and batch 0 is the very last.
    """
    others = (count - 1) // align
    size = count - others * align
    place = 0 if first_is_last else derive_key(key, "last run") % (others + 1)
    blocks = Permutation(others, key, "runs")(arange(others)) if others else arange(0)
    starts = blocks * align + size * (blocks >= place)
    within = shuffled_rows(hashes(derive_key(key, "within"), blocks), min(align, count))
    return np.append(starts[:, None] + within, place * align + arange(size)[::-1])


def realigned(numbers: np.ndarray, epoch: int, length: int, align: int) -> np.ndarray:
    """A child's batch numbers in one of its epochs. Its last few come first, to complete the open block."""
    early = -epoch * length % align
    turned: np.ndarray = (numbers - early) % length
    return turned
