"""Which groups have turns in each batch, in version 2 and in `Interleaved`.

A *window* is a stretch that is small enough to halve all the way down to its batches at once. There, the groups with an
odd number of turns pair up, and a coin decides whose spare turn goes to which half.
"""

from __future__ import annotations

import functools

import numpy as np

from ..ragged import arange, ranges, starts_of
from .constants import TURNS_TO_RESHUFFLE, WINDOW_ENTRIES, WINDOW_TURNS
from .hashing import derive_key
from .pairing import picked
from .permutation import order_within
from .stretches import Stretch, Stretches

_MOST_CELLS_FOR_ONE = 8  # A window collects its cells in use once there are this many cells for each.


class Halving:
    """`totals[g]` turns for each group `g`, in `length` batches that all have the same number of turns."""

    def __init__(self, totals: np.ndarray, length: int, *key: int | str) -> None:
        self._key, self._length, width = derive_key(*key), length, int(totals.sum()) // length
        batches = min(WINDOW_TURNS // width, WINDOW_ENTRIES // min(width, int(np.count_nonzero(totals))))
        self._window_height = max(1, batches).bit_length() - 1
        self._stretches = Stretches(totals, length, self._key, self._window_height)
        self._recent: tuple[int, _Window] | None = None
        self._width, self._num_groups = width, len(totals)
        self._before: tuple[int, np.ndarray, Stretch] | None = None

    def take(self, batches: np.ndarray) -> Stretch:
        """The groups of these batches, one batch after another. A group's turns are numbered in the order of time."""
        firsts = self._window_starts(batches)
        edges = [0, *(np.flatnonzero(np.diff(firsts)) + 1).tolist(), len(batches)]
        if len(edges) > 2 and (np.diff(firsts) < 0).any():
            return self._out_of_order(batches)
        parts = [self._window(int(firsts[a])).take(batches[a:b] - firsts[a]) for a, b in zip(edges, edges[1:])]
        return parts[0] if len(parts) == 1 else Stretch(*map(np.concatenate, zip(*parts)))

    def before(self, batch: int) -> np.ndarray:
        """How many turns each group has in the batches before this one."""
        first = int(self._window_starts(np.array([max(0, batch - 1)], dtype=np.int64))[0])
        known = self._before  # A training loop may ask at every step.
        if known is None or known[0] != first:
            earlier = self._stretches.before(np.full((1, self._num_groups), first, dtype=np.int64))[0]
            known = self._before = first, earlier, self.take(first + arange(1 << self._height_at(first)))
        _, earlier, (groups, _, counts) = known
        entries = np.searchsorted(np.cumsum(counts), (batch - first) * self._width, side="right")
        turns: np.ndarray = earlier + np.bincount(groups[:entries], counts[:entries], len(earlier)).astype(np.int64)
        return turns

    def _window_starts(self, batches: np.ndarray) -> np.ndarray:
        firsts: np.ndarray = batches >> self._window_height << self._window_height
        # The last windows are shorter. With windows of 8, 13 batches are cut into 8, 4 and 1.
        for height in reversed(range(1, self._window_height)):
            first = self._length >> height << height
            firsts[batches >= first] = first
        return firsts

    def _height_at(self, first: int) -> int:
        return min(self._window_height, (self._length - first).bit_length() - 1)

    def _out_of_order(self, batches: np.ndarray) -> Stretch:
        """Sort first, so that each window is laid out only once."""
        distinct, which = np.unique(batches, return_inverse=True)
        taken = self.take(distinct)
        sizes = np.bincount(starts_of(taken.counts) // self._width)
        return taken.at(ranges(starts_of(sizes)[which], sizes[which]))

    def _window(self, first: int) -> _Window:
        recent = self._recent
        if recent is None or recent[0] != first:
            height = self._height_at(first)
            stretch = self._stretches.stretch(height, first >> height)
            recent = self._recent = first, _Window(stretch, height, derive_key(self._key, "window", first))
        return recent[1]


class _Window:
    """A stretch's batches. Its stretches of one height are halved together, as the rows of one table.

    A cell holds one group's turns in one stretch. Both halves of a row keep its columns, so halving moves no cell, and
    more and more cells become empty. From time to time the cells in use are collected into a new table.
    """

    def __init__(self, stretch: Stretch, height: int, key: int) -> None:
        self._stretch = stretch = stretch.at(order_within(key, len(stretch.groups)))
        total, self._rows = int(stretch.counts.sum()), _rows_of_batches(height)
        self._lay(arange(len(stretch.groups)) << 32, stretch.counts, np.array([len(stretch.groups)]))
        for depth in range(height):
            used = int(np.count_nonzero(self._counts))
            # Neighbours pair up, so they share a batch less often than others. Reshuffle them where that is cheap.
            reshuffles = depth and used * TURNS_TO_RESHUFFLE <= total
            if reshuffles or self._counts.size > _MOST_CELLS_FOR_ONE * used:
                rows, tags, counts = self._cells(arange(1 << depth))
                if reshuffles:
                    order = order_within(derive_key(key, "order", depth), used, rows, depth)
                    tags, counts = tags.take(order), counts.take(order)
                self._lay(tags, counts, np.bincount(rows))
            self._halve(derive_key(key, "coins", depth))

    def take(self, batches: np.ndarray) -> Stretch:
        _, tags, counts = self._cells(self._rows.take(batches))
        own = tags >> 32
        tags &= 0xFFFFFFFF
        tags += self._stretch.firsts.take(own)
        return Stretch(self._stretch.groups.take(own), tags, counts.astype(np.int64))

    def _lay(self, tags: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> None:
        """Start a new table, with `sizes` cells in use in each row.

        A tag's high half is a group's place in the stretch. Its low half counts the group's earlier turns in it.
        """
        used = arange(sizes.max()) < sizes[:, None]
        self._tags = np.zeros(used.shape, dtype=np.int64)
        self._counts = np.zeros(used.shape, dtype=np.min_scalar_type(counts.max()))
        self._tags[used], self._counts[used] = tags, counts
        self._earlier = np.zeros_like(self._counts)  # the earlier turns that the tags do not count yet

    def _halve(self, key: int) -> None:
        """All left halves come before all right halves. Each row has an even number of odd cells."""
        counts, one = self._counts, self._counts.dtype.type(1)
        left = counts // (one + one)  # For narrow integers, NumPy divides faster than it shifts.
        left += picked((counts & one).astype(np.uint8, copy=False), key)
        self._counts = np.concatenate([left, counts - left])
        self._earlier = np.concatenate([self._earlier, self._earlier + left])

    def _cells(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell in use in these rows: which of them it is in, its tag and its count."""
        counts, columns = self._counts.take(rows, axis=0), self._counts.shape[1]
        cells = np.flatnonzero(counts > 0)
        which = cells // columns
        tags = self._tags.take(cells + ((rows % len(self._tags) - arange(len(rows))) * columns).take(which))
        tags += self._earlier.take(rows, axis=0).take(cells)
        return which, tags, counts.take(cells)


@functools.lru_cache(None)
def _rows_of_batches(height: int) -> np.ndarray:
    """Each batch's row in a window's last table. With 4 batches, they are 0, 2, 1, 3."""
    if not height:
        return arange(1)
    rows: np.ndarray = (_rows_of_batches(height - 1)[:, None] + [0, 1 << (height - 1)]).reshape(-1)
    return rows
