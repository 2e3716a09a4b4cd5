"""Keyed shuffles with random access: a sorted table up to `TABLE_SIZE` items, and a Feistel network above.

The table is the order of the items' hashes. An item's position is in the low bits of what is sorted. No two values are
then equal, so every sorting algorithm gives the same order and the fastest may be used.

The network has six rounds and cycle walking (Black and Rogaway, 2002), and needs no memory. It is measurably uneven on
a handful of items, and it is not for cryptography.
"""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..arguments import MAX_SAMPLES, integer, shown
from ..ragged import arange, ranges, starts_of
from .constants import (
    FEISTEL_MULTIPLIERS,
    FEISTEL_ROUNDS,
    FEISTEL_SHIFT,
    FEISTEL_TIGHT_BITS,
    MOST_TABLED,
    SHORT_ROW,
    TABLE_SIZE,
    TINY_GROUP,
)
from .hashing import derive_key, hashes, rewound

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


TOO_MANY_FOR_CHANCE = 12  # Fewer distinct items than this may get the same order again by chance.
_ITEMS_AT_ONCE = 1 << 19


class Permutation:
    """A shuffle of `0 … n-1`. It maps positions to items in constant memory.

    Args:
        n: The number of items.
        *key: Integers and strings that choose the shuffle, such as a name, a seed and an epoch.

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
        if self._table is None:
            self._network = networks_of(np.array([n], dtype=np.int64), keys)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """The items at these positions, as `int64` in the same shape."""
        positions = np.asarray(positions)
        flat = positions.astype(np.int64, copy=False).reshape(-1) if positions.dtype.kind in "iu" else arange(0)
        if positions.size and (not flat.size or int(flat.view(np.uint64).max()) >= self._n):
            raise ValueError(f"positions must be integers from 0 to {self._n - 1}, got {positions!r}.")
        items = walk(flat, self._network, None) if self._table is None else self._table.take(flat)
        return items.reshape(positions.shape)


class GroupPermutations:
    """An independent shuffle inside each of many groups that lie end to end."""

    def __init__(self, sizes: np.ndarray, keys: np.ndarray) -> None:
        self._starts = starts_of(sizes)
        # If the tables would be too large, small groups get networks too. One network is uneven on few items, so every
        # group then goes through two.
        crowded = sizes[sizes <= TABLE_SIZE].sum() > MOST_TABLED
        self._large = sizes > (TINY_GROUP if crowded else TABLE_SIZE)
        all_keys = [keys, hashes(1, keys)][: 1 + bool(crowded)] if self._large.any() else []
        self._networks = [networks_of(sizes, own) for own in all_keys]
        tabled = np.where(self._large, 0, sizes)
        self._table_starts = starts_of(tabled)
        self._table = shuffled_groups(ranges(np.zeros_like(tabled), tabled).astype(np.uint16), tabled, keys)

    def __call__(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The item at each position of each group, numbered across all groups. The arguments are flat."""
        items: np.ndarray = self._starts.take(groups) + self.inside(groups, positions)
        return items

    def inside(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Like a call, but the items are numbered from 0 in each group."""
        if not self._networks:
            return self._look_up(groups, positions)
        if not self._table.size:
            return self._walked(groups, positions)
        is_large = self._large.take(groups)
        large, small = np.flatnonzero(is_large), np.flatnonzero(~is_large)
        inside = np.empty(len(groups), dtype=np.int64)
        inside[large] = self._walked(groups.take(large), positions.take(large))
        inside[small] = self._look_up(groups.take(small), positions.take(small))
        return inside

    def _walked(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        for networks in self._networks:
            positions = walk(positions, networks, groups)
        return positions

    def _look_up(self, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
        inside: np.ndarray = self._table.take(self._table_starts.take(groups) + positions)
        return inside


def shuffled_groups(
    items: np.ndarray, sizes: np.ndarray, keys: np.ndarray, starts: np.ndarray | None = None
) -> np.ndarray:
    """All of `items` shuffled inside each group, at a third of the cost of asking GroupPermutations for each.

    The groups lie end to end, unless they have `starts`. Items between them then stay in their places.
    """
    shuffled, starts = (np.empty_like(items), starts_of(sizes)) if starts is None else (items.copy(), starts)
    large = sizes > TABLE_SIZE
    for groups, order in group_orders(np.where(large, 0, sizes), keys):
        first, last = groups[0], groups[-1]
        part = slice(starts[first], starts[last] + sizes[last])
        if part.stop - part.start == len(order):
            shuffled[part] = items[part].take(order)
        else:
            places = ranges(starts[groups], sizes[groups])
            shuffled[places] = items.take(places).take(order)
    for start, size, network in zip(starts[large], sizes[large], networks_of(sizes[large], keys[large]).T):
        for offset in range(0, size, _ITEMS_AT_ONCE):
            order = walk(np.arange(offset, min(size, offset + _ITEMS_AT_ONCE), dtype=np.int64), network[:, None], None)
            shuffled[start + offset :][: len(order)] = items[start:].take(order)
    return shuffled
