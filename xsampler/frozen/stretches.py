"""Spreading each group's turns evenly over time, by halving the time again and again.

A *turn* is one place in a batch. A *stretch* is 2, 4, 8, … neighbouring batches. When a stretch is halved, each half
gets half of every group's turns, and chance decides which half gets a spare one. Here the groups a, b and c have 4, 3
and 1 turns in 4 batches:

    a a a a b b b c
    a a b b | a a b c
    a b | a b | a c | a b

So a batch holds the floor or the ceiling of each group's quota, and groups meet by chance. To find a stretch, only the
stretches that contain it are halved. That also counts the turns which each group has had before it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .hash_order import order_within
from .hashing import derive_key

_HEIGHTS_KEPT = 10  # Each takes memory for every group.


class Stretch(NamedTuple):
    """The groups that have turns in a stretch. Each has `counts` turns in it, and has had `firsts` turns before it."""

    groups: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray

    def at(self, places: np.ndarray) -> Stretch:
        return Stretch(*(column.take(places) for column in self))


class Stretches:
    """`totals[g]` turns for each group `g`, in `length` batches that all have the same number of turns.

    The latest stretches are remembered, at a few heights from `lowest` up.
    """

    def __init__(self, totals: np.ndarray, length: int, key: int, lowest: int = 0) -> None:
        self._key, self._length, self._num_groups, self._lowest = key, length, len(totals), lowest
        used = np.flatnonzero(totals)
        self._whole = Stretch(used, np.zeros(len(used), dtype=np.int64), totals[used].astype(np.int64))
        self._halves: dict[int, tuple[int, tuple[Stretch, Stretch]]] = {}

    def stretch(self, height: int, number: int) -> Stretch:
        """The `2**height` batches from `number * 2**height` on, or those of them that exist."""
        half = 1 << height
        if half >= self._length:
            return self._whole
        kept = self._halves.get(height)
        if kept is None or kept[0] != number // 2:
            parent, length = self.stretch(height + 1, number // 2), min(2 * half, self._length - number // 2 * 2 * half)
            key = derive_key(self._key, height, number // 2)
            kept = number // 2, _cut(parent, half, length, key) if length > half else (parent, parent)
            if height < self._lowest + _HEIGHTS_KEPT:
                self._halves[height] = kept
        return kept[1][number % 2]

    def before(self, batch: int) -> np.ndarray:
        """How many turns each group has in the batches before this one."""
        counts = np.zeros(self._num_groups, dtype=np.int64)
        for height in reversed(range(batch.bit_length())):
            if batch >> height & 1:
                stretch = self.stretch(height, (batch >> height) - 1)
                counts[stretch.groups] += stretch.counts
        return counts


def _cut(stretch: Stretch, left: int, length: int, key: int) -> tuple[Stretch, Stretch]:
    """The first `left` of a stretch's `length` batches, and the rest. Systematic sampling rounds each group's quota."""
    groups, firsts, counts = stretch.at(order_within(key, len(stretch.groups)))
    ends = np.cumsum(counts)
    if length == 2 * left:
        left, length = 1, 2
    elif int(ends[-1]) * left >= 2**62:
        ends = ends.astype(object)
    taken = ((ends * left + key % length) // length).astype(np.int64)
    taken[1:] -= taken[:-1].copy()
    first, second = Stretch(groups, firsts, taken), Stretch(groups, firsts + taken, counts - taken)
    return first.at(np.flatnonzero(first.counts)), second.at(np.flatnonzero(second.counts))
