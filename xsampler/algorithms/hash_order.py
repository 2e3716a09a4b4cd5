"""Shuffles of a few items: the order of their hashes.

An item's position is in the low bits of what is sorted. No two values are then equal, so every sorting algorithm gives
the same order and the fastest may be used.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..ragged import arange, starts_of
from .constants import SHORT_ROW, TABLE_SIZE
from .hashing import hashes, rewound


def shuffled_rows(keys: np.ndarray, n: int) -> np.ndarray:
    """One whole shuffle of `0 … n-1` for each key, as the rows of an `int64` array."""
    return _order_of_rows(hashes(keys[:, None], arange(n))).view(np.int64)


def reshuffled_rows(keys: np.ndarray, n: int) -> np.ndarray:
    """Like `shuffled_rows`, for items that are in a random order already.

    A rare tie then favours no item, so half a hash is enough.
    """
    if n > SHORT_ROW:
        return shuffled_rows(keys, n)
    halves = hashes(keys[:, None], arange(-(-n // 2))).astype("<u8", copy=False).view("<u4")
    return _order_of_rows(halves[:, :n]).astype(np.int64)


def _order_of_rows(tagged: np.ndarray) -> np.ndarray:
    n = tagged.shape[1]
    low_bits = tagged.dtype.type((1 << (n - 1).bit_length()) - 1)
    tagged &= ~low_bits
    tagged |= np.arange(n, dtype=tagged.dtype)
    tagged.sort(axis=1)
    tagged &= low_bits
    return tagged


def group_orders(sizes: np.ndarray, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few groups at a time, with an order that shuffles inside each of them. They lie end to end.

    A group has at most `TABLE_SIZE` items. What is sorted is 16 bits of group, 32 of hash and 16 of place.
    """
    used = np.flatnonzero(sizes)
    starts = starts_of(sizes[used])
    edges = np.unique([*np.searchsorted(starts, np.arange(0, sizes.sum(), 8 * TABLE_SIZE)), len(used)]).tolist()
    for first, last in zip(edges, edges[1:]):
        groups = used[first:last]
        places = np.arange(sizes[groups].sum(), dtype=np.uint64)
        own_keys = rewound(keys[groups], starts[first:last] - starts[first])
        tagged = hashes(np.repeat(own_keys, sizes[groups]), places)
        tagged &= np.uint64(0xFFFFFFFF << 16)
        tagged |= places
        tagged |= np.repeat(np.arange(len(groups), dtype=np.uint64) << np.uint64(48), sizes[groups])
        tagged.sort()
        tagged &= np.uint64(0xFFFF)
        yield groups, tagged.view(np.int64)


def order_within(key: int, count: int, parts: np.ndarray | None = None, part_bits: int = 0) -> np.ndarray:
    """A shuffle of `count` items. With `parts`, which rise and fit in `part_bits`, each item stays in its part."""
    places, low_bits = arange(count), np.int64((1 << count.bit_length()) - 1)
    tagged: np.ndarray = (hashes(key, places) >> np.uint64(2 + part_bits)).view(np.int64)
    tagged &= ~low_bits
    tagged |= places
    if parts is not None:
        tagged |= parts << (62 - part_bits)
    tagged.sort()
    tagged &= low_bits
    return tagged
