"""The scales of `MultiScale`. An epoch is a row of *cycles*, and each has one block of each scale, in its own order."""

from __future__ import annotations

import numpy as np

from ..ragged import arange, starts_of
from .constants import LAST_CYCLES_TRIED
from .hashing import derive_key, hashes
from .permutation import shuffled_rows


def scales_of_blocks(blocks: np.ndarray, count: int, key: int) -> np.ndarray:
    """Which of `count` scales each block has."""
    _, orders, which = _cycles_of(blocks, count, key)
    scales: np.ndarray = orders[which, blocks % count]
    return scales


def _cycles_of(blocks: np.ndarray, count: int, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cycles that hold these blocks, the order of the scales in each, and which of them each block is in."""
    cycles, which = np.unique(blocks // count, return_inverse=True)
    return cycles, shuffled_rows(hashes(key, cycles), count), which


class Cuts:
    """`total` samples, cut into blocks of `align` batches. Each scale has its own batch size.

    Every whole cycle holds the same number of samples. The last cycle has only some scales, and ends with a block that
    shares the remaining samples evenly. Each epoch tries a few orders for it, and takes the first that gives the usual
    number of batches. So that number is the same in every epoch.
    """

    def __init__(self, total: int, sizes: np.ndarray, align: int) -> None:
        self._sizes, self._align, self._cycle_size = sizes, align, int(sizes.sum()) * align
        self.whole_cycles = (total - 1) // self._cycle_size
        self._left = total - self.whole_cycles * self._cycle_size
        orders, counts = self._last_orders(0)
        self._count = max(counts.tolist(), key=lambda count: (int((counts == count).sum()), count))
        self._usual_order = orders[np.argmax(counts == self._count)]
        self.num_batches = self.whole_cycles * len(sizes) * align + self._count
        self.ends_short = bool(self._left % (int(sizes[0]) * align) if not np.ptp(sizes) else total % self._cycle_size)

    def _last_orders(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        """Some orders for the last cycle, and the number of batches that it has with each."""
        orders = shuffled_rows(hashes(derive_key(key, "last cycle"), arange(LAST_CYCLES_TRIED)), len(self._sizes))
        held = self._sizes[orders] * self._align
        is_whole = np.cumsum(held, axis=1) < self._left
        rests = self._left - (held * is_whole).sum(axis=1)
        return orders, is_whole.sum(axis=1) * self._align + np.minimum(rests, self._align)

    def take(self, numbers: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each batch's scale, its first sample's place in the epoch, and its size."""
        (blocks, inside), count = np.divmod(numbers, self._align), len(self._sizes)
        cycles, orders, which = _cycles_of(blocks, count, key)
        tried, counts = self._last_orders(key)
        last_order = next(iter(tried[counts == self._count]), self._usual_order)
        last, last_batches = (self._count - 1) // self._align, (self._count - 1) % self._align + 1
        if cycles[0] == 0 and last_batches < self._align:  # Fillers come from the first block.
            orders[0] = np.roll(orders[0], -int(np.argmax(orders[0] == last_order[last])))
        if cycles[-1] == self.whole_cycles:
            orders[-1] = last_order
        rest = self._left - int(self._sizes[last_order[:last]].sum()) * self._align
        is_last = blocks == self.whole_cycles * count + last
        before = starts_of(self._sizes[orders].reshape(-1)) % (self._cycle_size // self._align)
        scales = orders[which, blocks % count]
        firsts = blocks // count * self._cycle_size + before[which * count + blocks % count] * self._align
        in_block = np.where(is_last, rest, self._sizes[scales] * self._align)
        batches = np.where(is_last, last_batches, self._align)
        starts, stops = (-(-edge * in_block // batches) for edge in (inside, inside + 1))
        return scales, firsts + starts, stops - starts
