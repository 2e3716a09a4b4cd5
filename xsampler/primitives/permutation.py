"""Keyed shuffles with random access. Not for cryptography.

Up to `TABLE_SIZE` items, a shuffle is the order of their hashes. Above it, it is a six-round Feistel network with
cycle walking (Black and Rogaway, 2002), which needs no memory but is measurably uneven on a handful of items.

Wherever hashes are sorted, the item's position is in the low bits. No two values are then equal, so every sorting
algorithm gives the same order and the fastest may be used.
"""

from __future__ import annotations

import numpy as np

from .arguments import integer
from .hashing import derive_key, hashes
from .limits import MAX_SAMPLES
from .ragged import arange, ranges, starts_of

_TABLE_BITS = 12
TABLE_SIZE = 1 << _TABLE_BITS
_CHUNK = 1 << 16  # items worked on at once, so that the arrays stay in the processor's cache
_MULTIPLIERS, _SHIFT = (np.uint32(0x21F0AAAD), np.uint32(0x735A2D97)), np.uint32(15)
_POWERS_OF_TWO = np.int64(1) << arange(63)


class Permutation:
    """A shuffle of `0 … n-1`, chosen by integers and strings. It maps positions to items in constant memory.

    >>> shuffle = Permutation(5, "my plan", 0)
    >>> sorted(shuffle(np.arange(5)).tolist())
    [0, 1, 2, 3, 4]
    """

    def __init__(self, n: int, *key: int | str) -> None:
        self._n = integer("n", n, 1, MAX_SAMPLES)
        keys = np.array([derive_key(*key)], dtype=np.uint64)
        self._table = shuffled_rows(keys, n)[0] if n <= TABLE_SIZE else None
        self._network = _networks(np.array([n], dtype=np.int64), keys)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """The items at these positions, as `int64` in the same shape."""
        positions = np.asarray(positions)
        if positions.size and (positions.dtype.kind not in "iu" or positions.min() < 0 or positions.max() >= self._n):
            raise ValueError(f"positions must be integers from 0 to {self._n - 1}, got {positions!r}.")
        flat = positions.astype(np.int64, copy=False).reshape(-1)
        items = _walk(flat, self._network, None) if self._table is None else self._table.take(flat)
        return items.reshape(positions.shape)


class GroupPermutations:
    """An independent shuffle inside each of many groups that lie end to end."""

    def __init__(self, sizes: np.ndarray, keys: np.ndarray) -> None:
        self._starts = starts_of(sizes)
        self._large = sizes > TABLE_SIZE
        self._networks = _networks(sizes, keys) if self._large.any() else None
        tabled = np.where(self._large, 0, sizes)
        self._table_starts = starts_of(tabled)
        self._table = _tables(tabled, keys)

    def __call__(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The item at each position of each group, numbered across all groups. The arguments are flat."""
        if self._networks is None:
            inside = self._look_up(groups, positions)
        elif not self._table.size:
            inside = _walk(positions, self._networks, groups)
        else:
            is_large = self._large.take(groups)
            large, small = np.flatnonzero(is_large), np.flatnonzero(~is_large)
            inside = np.empty(len(groups), dtype=np.int64)
            inside[large] = _walk(positions.take(large), self._networks, groups.take(large))
            inside[small] = self._look_up(groups.take(small), positions.take(small))
        items: np.ndarray = self._starts.take(groups) + inside
        return items

    def _look_up(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        inside: np.ndarray = self._table.take(self._table_starts.take(groups) + positions)
        return inside


def shuffled_rows(keys: np.ndarray, n: int) -> np.ndarray:
    """One whole shuffle of `0 … n-1` for each key, as the rows of an `int64` array."""
    low_bits = np.uint64((1 << int(n - 1).bit_length()) - 1)
    positions = np.arange(n, dtype=np.uint64)
    tagged = hashes(keys[:, None], positions)
    tagged &= ~low_bits
    tagged |= positions
    tagged.sort(axis=1)
    tagged &= low_bits
    return tagged.view(np.int64)


def _tables(sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The shuffles of small groups, end to end. What is sorted is 20 bits of group, 32 of hash and 12 of position."""
    table = np.empty(int(sizes.sum()), dtype=np.uint16)
    used = np.flatnonzero(sizes)
    sizes, keys = sizes[used], keys[used]
    starts = starts_of(sizes)
    edges = [*np.searchsorted(starts, np.arange(0, len(table), 4 * TABLE_SIZE)).tolist(), len(sizes)]
    for first, last in zip(edges, edges[1:]):
        if first == last:
            continue
        part = sizes[first:last]
        positions = ranges(np.zeros_like(part), part).view(np.uint64)
        tagged = hashes(np.repeat(keys[first:last], part), positions)
        tagged &= np.uint64(0xFFFFFFFF << _TABLE_BITS)
        tagged |= positions
        tagged |= np.repeat(np.arange(len(part), dtype=np.uint64) << np.uint64(32 + _TABLE_BITS), part)
        tagged.sort()
        table[starts[first] : starts[first] + len(tagged)] = tagged & np.uint64(TABLE_SIZE - 1)
    return table


def _networks(sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A column for each size, with the rows that `_encipher` unpacks.

    The low half has whole bits. The high half counts only as far as it must, so that hardly any position has to walk.
    Its range is even, or only the even permutations could come; where it is too wide to cut 32 bits of noise into
    evenly, it is a power of two.
    """
    bits = np.searchsorted(_POWERS_OF_TWO, sizes).astype(np.int64)
    low_bits, last = bits // 2, sizes - 1
    last_high, last_low = last >> low_bits, last & (_POWERS_OF_TWO[low_bits] - 1)
    high_range = np.where(bits > 40, _POWERS_OF_TWO[bits - low_bits], (last_high | 1) + 1)
    rows = [low_bits, high_range, -(-(1 << 32) // high_range), last_high, last_low]
    return np.array([row.astype(np.uint32) for row in (*rows, keys, keys >> np.uint64(32) | np.uint64(1))])


def _walk(positions: np.ndarray, networks: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Send each position through its group's network (or the only one) until it lands on an item that exists."""
    items = np.empty(len(positions), dtype=np.int64)
    for start in range(0, len(positions), _CHUNK):
        part = slice(start, start + _CHUNK)
        network = networks[:, 0] if groups is None else networks.take(groups[part], axis=1)
        low_bits, joined = network[0].astype(np.int64), items[part]
        high = np.right_shift(positions[part], low_bits, out=joined).astype(np.uint32)
        low = positions[part].astype(np.uint32)
        low &= (np.uint32(1) << network[0]) - np.uint32(1)
        walking = _encipher(high, low, network)
        while len(walking):
            some_high, some_low = high.take(walking), low.take(walking)
            still = _encipher(some_high, some_low, network if groups is None else network.take(walking, axis=1))
            high[walking], low[walking] = some_high, some_low
            walking = walking.take(still)
        joined[:] = high
        joined <<= low_bits
        joined |= low
    return items


def _encipher(high: np.ndarray, low: np.ndarray, network: np.ndarray) -> np.ndarray:
    """Run the six rounds in place; return which results lie past the last item."""
    low_bits, high_range, noise_per_high, last_high, last_low, first_key, key_step = network
    noise, spare = np.empty_like(low), np.empty_like(low)
    key, low_shift = np.array(first_key), np.uint32(32) - low_bits

    def noise_of(half: np.ndarray) -> np.ndarray:
        mixed: np.ndarray = np.bitwise_xor(half, key, out=noise)
        mixed *= _MULTIPLIERS[0]
        mixed ^= np.right_shift(mixed, _SHIFT, out=spare)
        mixed *= _MULTIPLIERS[1]
        np.add(key, key_step, out=key)
        return mixed

    for _ in range(3):
        high += np.floor_divide(noise_of(low), noise_per_high, out=noise)
        np.minimum(high, np.subtract(high, high_range, out=spare), out=high)  # modulo the range: below 0 wraps high
        low ^= np.right_shift(noise_of(high), low_shift, out=noise)
    near = np.flatnonzero(high >= last_high)
    if network.ndim > 1:
        last_high, last_low = last_high.take(near), last_low.take(near)
    past: np.ndarray = near[(high.take(near) > last_high) | (low.take(near) > last_low)]
    return past
