"""Keyed shuffles with random access. Not for cryptography.

Up to `TABLE_SIZE` items, a shuffle is the order of their hashes. Above it, it is a six-round Feistel network with
cycle walking (Black and Rogaway, 2002), which needs no memory but is measurably uneven on a handful of items.

Wherever hashes are sorted, the item's position is in the low bits. No two values are then equal, so every sorting
algorithm gives the same order and the fastest may be used.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .arguments import integer, shown
from .hashing import derive_key, hashes, rewound
from .limits import MAX_SAMPLES
from .ragged import arange, ranges, starts_of

TABLE_SIZE, _SHORT_ROW, _TINY = 1 << 12, 1 << 10, 1 << 5
_MOST_TABLED = 1 << 19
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
        for part in key:
            if not isinstance(part, (str, int, np.integer)):
                raise TypeError(f"A key is made of integers and strings, got {shown(part)}. Pass str() of it.")
        keys = np.array([derive_key(*key)], dtype=np.uint64)
        self._table = shuffled_rows(keys, n)[0] if n <= TABLE_SIZE else None
        self._network = _networks(np.array([n], dtype=np.int64), keys)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """The items at these positions, as `int64` in the same shape."""
        positions = np.asarray(positions)
        flat = positions.astype(np.int64, copy=False).reshape(-1) if positions.dtype.kind in "iu" else arange(0)
        if positions.size and (not flat.size or int(flat.view(np.uint64).max()) >= self._n):
            raise ValueError(f"positions must be integers from 0 to {self._n - 1}, got {positions!r}.")
        items = _walk(flat, self._network, None) if self._table is None else self._table.take(flat)
        return items.reshape(positions.shape)


class GroupPermutations:
    """An independent shuffle inside each of many groups that lie end to end."""

    def __init__(self, sizes: np.ndarray, keys: np.ndarray) -> None:
        self._starts = starts_of(sizes)
        # Where the tables would grow with the data, small groups go through two networks, which evens them out.
        crowded = sizes[sizes <= TABLE_SIZE].sum() > _MOST_TABLED
        self._large = sizes > (_TINY if crowded else TABLE_SIZE)
        all_keys = [keys, hashes(1, keys)][: 1 + bool(crowded)] if self._large.any() else []
        self._networks = [_networks(sizes, own) for own in all_keys]
        tabled = np.where(self._large, 0, sizes)
        self._table_starts = starts_of(tabled)
        self._table = shuffled_groups(ranges(np.zeros_like(tabled), tabled).astype(np.uint16), tabled, keys)

    def __call__(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The item at each position of each group, numbered across all groups. The arguments are flat."""
        if not self._networks:
            inside = self._look_up(groups, positions)
        elif not self._table.size:
            inside = self._walked(groups, positions)
        else:
            is_large = self._large.take(groups)
            large, small = np.flatnonzero(is_large), np.flatnonzero(~is_large)
            inside = np.empty(len(groups), dtype=np.int64)
            inside[large] = self._walked(groups.take(large), positions.take(large))
            inside[small] = self._look_up(groups.take(small), positions.take(small))
        items: np.ndarray = self._starts.take(groups) + inside
        return items

    def _walked(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        for networks in self._networks:
            positions = _walk(positions, networks, groups)
        return positions

    def _look_up(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        inside: np.ndarray = self._table.take(self._table_starts.take(groups) + positions)
        return inside


def shuffled_groups(items: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """All of `items` shuffled inside each group, at a third of the cost of asking GroupPermutations for each."""
    shuffled, starts, large = np.empty_like(items), starts_of(sizes), sizes > TABLE_SIZE
    for groups, order in _sorted_by_hash(np.where(large, 0, sizes), keys):
        first, last = groups[0], groups[-1]
        if last - first + 1 == len(groups):
            part = slice(starts[first], starts[last] + sizes[last])
            shuffled[part] = items[part].take(order)
        else:
            places = ranges(starts[groups], sizes[groups])
            shuffled[places] = items.take(places).take(order)
    for start, size, network in zip(starts[large], sizes[large], _networks(sizes[large], keys[large]).T):
        for offset in range(0, size, 8 * _CHUNK):
            order = _walk(np.arange(offset, min(size, offset + 8 * _CHUNK), dtype=np.int64), network[:, None], None)
            shuffled[start + offset :][: len(order)] = items[start:].take(order)
    return shuffled


def shuffled_rows(keys: np.ndarray, n: int) -> np.ndarray:
    """One whole shuffle of `0 … n-1` for each key, as the rows of an `int64` array."""
    return _order_of_rows(hashes(keys[:, None], arange(n))).view(np.int64)


def reshuffled_rows(keys: np.ndarray, n: int) -> np.ndarray:
    """The same for items that are in a random order already. A rare tie then favours none, and half a hash will do."""
    if n > _SHORT_ROW:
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


def _sorted_by_hash(sizes: np.ndarray, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few groups at a time, with the order that shuffles each of them when they lie end to end.

    What is sorted is 16 bits of group, 32 of hash and 16 of place.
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
    if len(walking):  # About half at most go on each time, so this is never deep.
        items[walking] = _walk(items.take(walking), networks, None if groups is None else groups.take(walking))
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
