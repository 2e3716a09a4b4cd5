"""Shuffles that need no memory: a six-round Feistel network with cycle walking (Black and Rogaway, 2002).

It is measurably uneven on a handful of items, and it is not for cryptography.
"""

from __future__ import annotations

import numpy as np

from ..ragged import arange
from .constants import FEISTEL_MULTIPLIERS, FEISTEL_ROUNDS, FEISTEL_SHIFT, FEISTEL_TIGHT_BITS

_CHUNK = 1 << 16  # items worked on at once, so that the arrays stay in the processor's cache
_POWERS_OF_TWO = np.int64(1) << arange(63)


def networks_of(sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A column for each size, with the rows that `_encipher` unpacks.

    The range of the low half is a power of two. The range of the high half is only as large as needed, so that few
    positions must walk. That range is even, because an odd one could give only the even permutations. If it is too wide
    to divide 32 bits of noise evenly, it is a power of two as well.
    """
    sizes = np.maximum(sizes, 1)  # An empty group's network is never used.
    bits = np.searchsorted(_POWERS_OF_TWO, sizes).astype(np.int64)
    low_bits, last = bits // 2, sizes - 1
    last_high, last_low = last >> low_bits, last & (_POWERS_OF_TWO[low_bits] - 1)
    high_range = np.where(bits > FEISTEL_TIGHT_BITS, _POWERS_OF_TWO[bits - low_bits], (last_high | 1) + 1)
    rows = [low_bits, high_range, -(-(1 << 32) // high_range), last_high, last_low]
    return np.array([row.astype(np.uint32) for row in (*rows, keys, keys >> np.uint64(32) | np.uint64(1))])


def walk(positions: np.ndarray, networks: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Send each position through its group's network (or the only one) until it lands on an item that exists."""
    items, past = np.empty(len(positions), dtype=np.int64), [arange(0)]
    word = np.uint32 if groups is None and networks[0, 0] < 16 else np.uint64  # what holds both halves
    for start in range(0, len(positions), _CHUNK):
        part = slice(start, start + _CHUNK)
        network = networks[:, 0] if groups is None else networks.take(groups[part], axis=1)
        low_bits, whole = network[0].astype(word, copy=False), positions[part].astype(word)
        high = (whole >> low_bits).astype(np.uint32, copy=False)
        low = whole.astype(np.uint32, copy=False)
        low &= (np.uint32(1) << network[0]) - np.uint32(1)
        past.append(start + _encipher(high, low, network))
        whole = high.astype(word, copy=False)
        whole <<= low_bits
        whole |= low
        items[part] = whole
    walking = np.concatenate(past)
    if len(walking):  # At most about half must walk again, so the recursion is never deep.
        items[walking] = walk(items.take(walking), networks, None if groups is None else groups.take(walking))
    return items


def _encipher(high: np.ndarray, low: np.ndarray, network: np.ndarray) -> np.ndarray:
    """Run the six rounds in place; return which results lie past the last item."""
    low_bits, high_range, noise_per_high, last_high, last_low, first_key, key_step = network
    noise, spare = np.empty_like(low), np.empty_like(low)
    key, low_shift = np.array(first_key), np.uint32(32) - low_bits

    def noise_of(half: np.ndarray) -> np.ndarray:
        mixed: np.ndarray = np.bitwise_xor(half, key, out=noise)
        mixed *= FEISTEL_MULTIPLIERS[0]
        mixed ^= np.right_shift(mixed, FEISTEL_SHIFT, out=spare)
        mixed *= FEISTEL_MULTIPLIERS[1]
        np.add(key, key_step, out=key)
        return mixed

    for _ in range(FEISTEL_ROUNDS // 2):
        high += np.floor_divide(noise_of(low), noise_per_high, out=noise)
        np.minimum(high, np.subtract(high, high_range, out=spare), out=high)  # modulo the range: below 0 wraps high
        low ^= np.right_shift(noise_of(high), low_shift, out=noise)
    near = np.flatnonzero(high >= last_high)
    if network.ndim > 1:
        last_high, last_low = last_high.take(near), last_low.take(near)
    past: np.ndarray = near[(high.take(near) > last_high) | (low.take(near) > last_low)]
    return past
