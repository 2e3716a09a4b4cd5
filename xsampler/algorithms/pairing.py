"""Items pair up in order, and a coin picks one item of each pair.

Here six of eight items take part, and the coins are 0, 1, 1:

    takes part   1 0 1 1 1 0 1 1
    pair         a . a b b . c c
    picked       1 0 0 0 1 0 0 1

Version 2 spends much of its time here. So the items are packed as bits, and a table picks among eight of them at once.
"""

from __future__ import annotations

import numpy as np

from ..ragged import arange
from .hashing import hashes

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)  # of each byte, from the highest down
_ONES = _BITS.sum(axis=1, dtype=np.int64)
# For a byte of coins, 16 bits that say whether each item of its 8 pairs is picked.
_PICKS = np.packbits(np.stack([1 - _BITS, _BITS], axis=2)).view(np.uint16)
# At `256 * picks + mask`: the highest bits of `picks`, moved in order to the places where `mask` has its ones.
_PLACED = np.packbits(_BITS[:, np.cumsum(_BITS, axis=1, dtype=np.int64) - 1] & _BITS)


def picked(takes_part: np.ndarray, key: int) -> np.ndarray:
    """1 for each item that is picked, and 0 for the others. The items are read row by row."""
    masks = np.packbits(takes_part)
    ones = _ONES.take(masks)
    earlier = np.cumsum(ones)
    coins = hashes(key, arange(int(earlier[-1]) // 128 + 1)).astype("<u8", copy=False).view(np.uint8)
    earlier -= ones
    # The picks of a mask may begin in the middle of a byte, so they are cut out of that byte and the next.
    picks = _PICKS.take(coins).view(np.uint8)
    two_bytes = picks.astype(np.uint16) << np.uint16(8)
    two_bytes[:-1] |= picks[1:]
    own = two_bytes.take(earlier >> 3)
    own <<= earlier.astype(np.uint16) & np.uint16(7)
    own &= np.uint16(0xFF00)
    own |= masks
    return np.unpackbits(_PLACED.take(own), count=takes_part.size).reshape(takes_part.shape)
