"""Keyed shuffles with random access: a sorted table up to `TABLE_SIZE` items, and a Feistel network above."""

from __future__ import annotations

import numpy as np

from ..arguments import integer, shown
from ..limits import MAX_SAMPLES
from ..ragged import arange, ranges, starts_of
from .constants import MOST_TABLED, TABLE_SIZE, TINY_GROUP
from .feistel import networks_of, walk
from .hash_order import group_orders, shuffled_rows
from .hashing import derive_key, hashes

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
