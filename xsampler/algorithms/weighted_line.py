"""Weighted draws whose lengths are known in advance, so that batches and rows can be laid out once for all epochs."""

from __future__ import annotations

import numpy as np

from ..labels.class_index import ClassIndex
from ..ragged import arange, starts_of
from .constants import QUOTA_BITS
from .hashing import derive_key, hashes
from .permutation import shuffled_groups
from .rounding import ONE


class WeightedLine:
    """Systematic sampling along a line on which the samples lie from long to short, each as wide as its weight.

    The draws are points at a distance of 1, from a random start. So a sample comes as often as it should on average,
    rounded down or up, and its copies are neighbours. Each epoch shuffles the samples inside each class of length.

    Attributes:
        counts: For each class, the number of draws that are of that class at the longest. They add up to `total`.
        copies: For each class, the most copies that one of its samples can have.
    """

    def __init__(self, classes: ClassIndex, weights: np.ndarray, total: int) -> None:
        # A running sum adds in one order on every platform, where `np.sum` does not.
        sums = np.cumsum(weights[classes.members] / weights.max())
        ends = np.rint(sums * (total * ONE / sums[-1])).astype(np.int64).clip(max=total * ONE)
        ends[sums == sums[-1]] = total * ONE
        self._classes, self._widths = classes, np.diff(ends, prepend=0)
        self.counts = np.diff(-(-ends[np.cumsum(classes.counts) - 1] // ONE), prepend=0)
        self.copies = -(-np.maximum.reduceat(self._widths, starts_of(classes.counts)) // ONE)

    def draws(self, key: int) -> np.ndarray:
        members, counts = self._classes.members, self._classes.counts
        order = shuffled_groups(np.arange(len(members), dtype=np.int32), counts, hashes(key, arange(len(counts))))
        ends = np.cumsum(self._widths.take(order)) + derive_key(key, "start") % ONE
        return np.repeat(members.take(order), np.diff(ends >> QUOTA_BITS, prepend=0))
