"""The rows of `Packed`. Their shapes are fixed, and an epoch only changes which sample is in which place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..labels.class_index import ClassIndex
from ..ragged import arange, starts_of
from .constants import MOST_PILES, PILE_ROWS, PILE_SHAPES, PILE_SPARE, RARE_LENGTH
from .hashing import derive_key, hashes
from .packing import packing, swap_alike
from .permutation import Permutation, shuffled_groups
from .weighted_line import WeightedLine


class Filled(NamedTuple):
    """An epoch's `samples` and the room for each, row by row, and the `order` in which the rows go into batches."""

    samples: np.ndarray
    lengths: np.ndarray
    order: np.ndarray


class Rows:
    """Every sample once. The classes of `by_length` are the negative lengths. `sizes` counts each row's samples."""

    def __init__(self, by_length: ClassIndex, capacity: int) -> None:
        self._by_length, self._capacity = by_length, capacity
        row_of_each = packing(-by_length.classes, by_length.counts, capacity)
        self._places = np.argsort(row_of_each, kind="stable").astype(np.int32)
        sizes = np.bincount(row_of_each)
        self.sizes = sizes.astype(np.min_scalar_type(sizes.max()))

    def filled(self, key: int) -> Filled:
        index, sizes = self._by_length, self.sizes.astype(np.int64)
        samples = shuffled_groups(index.members, index.counts, hashes(key, arange(len(index.counts))))[self._places]
        lengths = np.repeat(-index.classes, index.counts)[self._places]
        rare = np.flatnonzero(np.repeat(index.counts < RARE_LENGTH, index.counts)[self._places])
        if len(rare):  # Few samples have these lengths, so the shuffle alone would keep them with the same neighbours.
            swap_alike(samples, lengths, sizes, rare, self._capacity, key)
        return Filled(samples, lengths, Permutation(len(sizes), key, "rows")(arange(len(sizes))))


class PiledRows:
    """Weighted draws. They are dealt round some *piles*, which parts their copies, and each pile has rows of its own.

    A place has room for the longest sample that its draw can be. A pile wastes about half a row, so a small epoch
    may have fewer piles than copies.
    """

    def __init__(self, by_length: ClassIndex, capacity: int, line: WeightedLine) -> None:
        self._line, longest = line, np.repeat(-by_length.classes, line.counts)
        self._piles = _piles(longest, 1, capacity)
        fewest = len(self._piles[0].sizes)
        count = min(int(line.copies.max()), fewest // PILE_ROWS, MOST_PILES)
        while count > 1:
            piles = _piles(longest, count, capacity)
            if sum(len(rows.sizes) for rows in piles) <= fewest + fewest // PILE_SPARE:
                self._piles = piles
                break
            count -= 1 + count // PILE_SHAPES
        self.sizes = np.concatenate([rows.sizes for rows in self._piles])

    def filled(self, key: int) -> Filled:
        draws, count, parts = self._line.draws(key), len(self._piles), []
        firsts = starts_of(np.array([len(rows.sizes) for rows in self._piles], dtype=np.int64))
        for pile, rows in enumerate(self._piles):
            places, lengths, order = rows.filled(derive_key(key, "pile", pile))
            parts.append((draws[pile::count][places], lengths, firsts[pile] + order))
        return Filled(*map(np.concatenate, zip(*parts)))


def _piles(longest: np.ndarray, count: int, capacity: int) -> list[Rows]:
    """No draw is longer than the one before it. So a pile fits in the last pile's rows, if it has as many draws."""
    piles: list[Rows] = []
    for pile in range(count):
        is_new = pile % -(-count // PILE_SHAPES) == 0 or pile == len(longest) % count
        piles.append(Rows(ClassIndex(-longest[pile::count]), capacity) if is_new else piles[-1])
    return piles
