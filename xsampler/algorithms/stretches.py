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

import bisect
from typing import Any, NamedTuple

import numpy as np

from ..ragged import arange
from .hashing import derive_key
from .permutation import order_within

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
        self._key, self._length, self._lowest = key, length, lowest
        used = np.flatnonzero(totals)
        self._whole = Stretch(used, np.zeros(len(used), dtype=np.int64), totals[used].astype(np.int64))
        self._halves: dict[int, tuple[int, tuple[Stretch, Stretch]]] = {}

    def stretch(self, height: int, number: int) -> Stretch:
        """The `2**height` batches from `number * 2**height` on, or those of them that exist."""
        if 1 << height >= self._length:
            return self._whole
        kept = self._halves.get(height)
        if kept is None or kept[0] != number // 2:
            parent = self.stretch(height + 1, number // 2)
            order, left, right = self._cut(parent.counts, height, number // 2)
            groups, firsts = parent.groups.take(order), parent.firsts.take(order)
            kept = number // 2, (Stretch(groups, firsts, left), Stretch(groups, firsts + left, right))
            if height < self._lowest + _HEIGHTS_KEPT:
                self._halves[height] = kept
        half = kept[1][number % 2]
        return half if half.counts.all() else half.at(np.flatnonzero(half.counts > 0))

    def before(self, batches: np.ndarray) -> np.ndarray:
        """How many turns each group `g` has before the batch `batches[row, g]`, in each row.

        All these batches are found in one descent, so no stretch is halved twice.
        """
        turns, wanted = np.zeros(batches.shape, dtype=np.int64), [np.unique(row).tolist() for row in batches]
        pending = [(self._whole.groups, self._whole.counts, (self._length - 1).bit_length() - 1, 0)]
        while pending:
            groups, counts, height, number = pending.pop()
            if height < 0 or not len(groups):
                continue
            first, middle, stop = ((2 * number + halves) << height for halves in range(3))
            narrow = np.min_scalar_type(-1 - int(counts.max()))  # Narrow counts stay in the processor's cache.
            order, left, right = self._cut(counts.astype(narrow, copy=False), height, number)
            groups = groups.take(order)
            for row, own, sums in zip(wanted, batches, turns):
                if _any_in(row, middle, stop):
                    later = np.flatnonzero(((own >= middle) & (own < stop)).take(groups))
                    sums[groups.take(later)] += left.take(later)
            for side, half, start, end in ((0, left, first, middle), (1, right, middle, stop)):
                if any(_any_in(row, start + 1, end) for row in wanted):
                    used: Any = slice(None) if half.all() else np.flatnonzero(half > 0)
                    pending.append((groups[used], half[used], height - 1, 2 * number + side))
        return turns

    def _cut(self, counts: np.ndarray, height: int, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut a stretch in two of this height. Give a new order for its groups, and their counts in each half.

        Systematic sampling rounds each group's quota.
        """
        left, length = 1 << height, min(2 << height, self._length - (number << (height + 1)))
        if length <= left:
            return arange(len(counts)), counts, np.zeros_like(counts)
        key = derive_key(self._key, height, number)
        order = order_within(key, len(counts))
        counts = counts.take(order)
        if length == 2 * left:  # Then every second group with an odd count gives its spare turn to the first half.
            one = counts.dtype.type(1)
            odd_end = np.bitwise_xor.accumulate(counts) ^ counts.dtype.type(key % 2)
            taken = (counts >> one) + (counts & one & ~odd_end)
        else:
            ends = np.cumsum(counts, dtype=np.int64)
            ends = ends.astype(object) if int(ends[-1]) * left >= 2**62 else ends
            taken = np.diff(((ends * left + key % length) // length).astype(np.int64), prepend=0)
        return order, taken, counts - taken


def _any_in(rising: list[int], start: int, stop: int) -> bool:
    return bisect.bisect_left(rising, start) < bisect.bisect_left(rising, stop)
