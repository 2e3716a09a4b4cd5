"""Many batches in two arrays, and how they become lists of Python integers."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..ragged import arange, ranges, starts_of

_SAMPLES_AT_ONCE = 1 << 16
_FIRST_BATCHES = 4


class Batches(NamedTuple):
    """Several batches that lie end to end.

    Attributes:
        indices: The indices of all the batches, in one flat array.
        sizes: The size of each batch.
    """

    indices: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> Batches:
        """One batch for each row of a two-dimensional array."""
        return cls(rows.reshape(-1), np.full(len(rows), rows.shape[1], dtype=np.int64))

    def select(self, numbers: np.ndarray) -> Batches:
        """The batches with these numbers."""
        return self.selector()(numbers)

    def selector(self) -> Callable[[np.ndarray], Batches]:
        """A function like `select`. It is faster for many calls, because it finds the batches' starts only once."""
        starts = starts_of(self.sizes)

        def select(numbers: np.ndarray) -> Batches:
            sizes = self.sizes[numbers]
            return Batches(self.indices.take(ranges(starts[numbers], sizes)), sizes)

        return select

    def cut(self, starts: np.ndarray, sizes: np.ndarray) -> Batches:
        """A part of each batch: batch `i` keeps `sizes[i]` samples, from its place `starts[i]` on."""
        return Batches(self.indices.take(ranges(starts_of(self.sizes) + starts, sizes)), sizes)

    def lists(self) -> Iterator[list[int]]:
        """Each batch as a list of Python integers."""
        size = int(self.sizes[0])
        if (self.sizes == size).all():
            rows = self.indices.reshape(-1, size)
            # A few lists at a time: they are freed while still in the cache, and never wake the garbage collector.
            stride = max(1, min(256, 2048 // size))
            for start in range(0, len(rows), stride):
                yield from rows[start : start + stride].tolist()
        else:
            ends = np.cumsum(self.sizes).tolist()
            for start, end in zip([0, *ends], ends):
                yield self.indices[start:end].tolist()


def in_chunks(take: Callable[[np.ndarray], Batches], start: int, stop: int, size: int | None) -> Iterator[Batches]:
    """Call `take` on a range of batch numbers, many at a time. If `size` is None, the first call takes only a few."""
    count = max(1, _SAMPLES_AT_ONCE // size // 2) if size else _FIRST_BATCHES
    while start < stop:
        count = min(count, stop - start)
        batches = take(start + arange(count))
        yield batches
        start += count
        count = max(1, min(count * 64, count * _SAMPLES_AT_ONCE // max(1, len(batches.indices))))
