"""Which groups have turns in each batch, in version 2 and in `Interleaved`.

A *window* is a stretch that is small enough to halve all the way down to its batches at once. There, the groups with an
odd number of turns pair up, and a coin decides whose spare turn goes to which half.
"""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges, starts_of
from .constants import TURNS_TO_RESHUFFLE, WINDOW_ENTRIES, WINDOW_TURNS
from .hash_order import order_within
from .hashing import derive_key, hashes
from .stretches import Stretch, Stretches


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
            height = min(self._window_height, (self._length - first).bit_length() - 1)
            earlier = self._stretches.before(np.full((1, self._num_groups), first, dtype=np.int64))[0]
            known = self._before = first, earlier, self.take(first + arange(1 << height))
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

    def _out_of_order(self, batches: np.ndarray) -> Stretch:
        """Sort first, so that each window is laid out only once."""
        distinct, which = np.unique(batches, return_inverse=True)
        taken = self.take(distinct)
        sizes = np.bincount(starts_of(taken.counts) // (taken.counts.sum() // len(distinct)))
        return taken.at(ranges(starts_of(sizes)[which], sizes[which]))

    def _window(self, first: int) -> _Window:
        recent = self._recent
        if recent is None or recent[0] != first:
            height = min(self._window_height, (self._length - first).bit_length() - 1)
            stretch = self._stretches.stretch(height, first >> height)
            recent = self._recent = first, _Window(stretch, height, derive_key(self._key, "window", first))
        return recent[1]


class _Window:
    """A stretch's batches. Its stretches of one height are halved together, end to end in the same arrays."""

    def __init__(self, stretch: Stretch, height: int, key: int) -> None:
        self._stretch = stretch = stretch.at(order_within(key, len(stretch.groups)))
        total, rows = int(stretch.counts.sum()), arange(1)
        # A tag's high half is a group's place in `stretch`. Its low half counts the group's earlier turns in it.
        tags, counts = arange(len(stretch.groups)) << 32, stretch.counts.astype(np.int32)
        for depth in range(height):
            # Neighbours pair up, so they share a batch less often than others. Reshuffle them where that is cheap.
            if depth and len(counts) * TURNS_TO_RESHUFFLE <= total:
                stretches = starts_of(counts) // (total >> depth)
                order = order_within(derive_key(key, "order", depth), len(counts), stretches, depth)
                tags, counts = tags.take(order), counts.take(order)
            odd = np.flatnonzero((counts & 1).astype(bool))  # Each stretch has an even number of these.
            left = counts >> 1
            left[odd.take(np.arange(0, len(odd), 2) + _coins(derive_key(key, "coins", depth), len(odd) // 2))] += 1
            tags, counts = np.concatenate([tags, tags + left]), np.concatenate([left, counts - left])
            kept = np.flatnonzero(counts > 0)
            tags, counts = tags.take(kept), counts.take(kept)
            rows = (rows[:, None] + [0, len(rows)]).reshape(-1)  # All left halves come before all right halves.
        edges = np.searchsorted(np.cumsum(counts), arange(len(rows) + 1) * (total >> height), side="right")
        self._tags, self._counts, self._starts, self._sizes = tags, counts, edges[rows], np.diff(edges)[rows]

    def take(self, batches: np.ndarray) -> Stretch:
        places = ranges(self._starts.take(batches), self._sizes.take(batches))
        tags = self._tags.take(places)
        own = tags >> 32
        tags &= 0xFFFFFFFF
        tags += self._stretch.firsts.take(own)
        return Stretch(self._stretch.groups.take(own), tags, self._counts.take(places).astype(np.int64))


def _coins(key: int, count: int) -> np.ndarray:
    return np.unpackbits(hashes(key, arange(-(-count // 64))).astype("<u8", copy=False).view(np.uint8), count=count)
