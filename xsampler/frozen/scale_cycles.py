"""The scales of `MultiScale`. An epoch is a row of *cycles*, and each has one run of each scale, in its own order."""

from __future__ import annotations

import numpy as np

from ..ragged import arange, starts_of
from .hash_order import shuffled_rows
from .hashing import hashes


def scales_of_runs(runs: np.ndarray, count: int, key: int) -> np.ndarray:
    """Which of `count` scales each run has."""
    cycles, which = np.unique(runs // count, return_inverse=True)
    scales: np.ndarray = shuffled_rows(hashes(key, cycles), count)[which, runs % count]
    return scales


class Cuts:
    """`total` samples, cut into runs of `align` batches. Each scale has its own batch size.

    Every whole cycle holds the same number of samples. The last cycle has only the first few scales, and ends with a
    run that shares the remaining samples evenly. So the number of batches is the same in every epoch.
    """

    def __init__(self, total: int, sizes: np.ndarray, align: int) -> None:
        self._sizes, self._align, self._cycle_size = sizes, align, int(sizes.sum()) * align
        self._last_cycle = (total - 1) // self._cycle_size
        left = total - self._last_cycle * self._cycle_size
        self._last_scale = int(np.searchsorted(np.cumsum(sizes) * align, left))
        self._last_run = self._last_cycle * len(sizes) + self._last_scale
        self._rest = left - int(sizes[: self._last_scale].sum()) * align
        self._last_batches = min(align, self._rest)
        self.num_batches = self._last_run * align + self._last_batches
        self.ends_short = self._rest < int(sizes[self._last_scale]) * align

    def take(self, numbers: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each batch's scale, its first sample's place in the epoch, and its size."""
        (runs, inside), count = np.divmod(numbers, self._align), len(self._sizes)
        cycles, which = np.unique(runs // count, return_inverse=True)
        orders = shuffled_rows(hashes(key, cycles), count)
        if cycles[0] == 0 and self._last_batches < self._align:  # Fillers come from the first run.
            orders[0] = np.roll(orders[0], -int(np.argmax(orders[0] == self._last_scale)))
        if cycles[-1] == self._last_cycle:
            orders[-1] = np.append(orders[-1][orders[-1] < self._last_scale], arange(count)[self._last_scale :])
        before = starts_of(self._sizes[orders].reshape(-1)) % (self._cycle_size // self._align)
        scales = orders[which, runs % count]
        firsts = runs // count * self._cycle_size + before[which * count + runs % count] * self._align
        in_run = np.where(runs == self._last_run, self._rest, self._sizes[scales] * self._align)
        batches = np.where(runs == self._last_run, self._last_batches, self._align)
        starts, stops = (-(-edge * in_run // batches) for edge in (inside, inside + 1))
        return scales, firsts + starts, stops - starts
