"""What an audit remembers of the epochs that it has read."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.hashing import digest
from ..algorithms.permutation import TOO_MANY_FOR_CHANCE
from ..arguments import MAX_CHECKED_SAMPLES
from ..labels.class_index import ClassIndex
from .reading import Reading


def distinct(*parts: np.ndarray) -> np.ndarray:
    """`np.unique` of the parts together, in less memory."""
    values: np.ndarray = np.concatenate(parts)
    values.sort()
    first = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return values if first.all() else values[first]


class Tally:
    def __init__(self, dataset_size: int | None, index: ClassIndex | None) -> None:
        self.steps: list[int] = []  # each rank's, in the first epoch
        self._size, self._index = dataset_size, index
        self._orders: list[str] = []
        self._should_shuffle = False
        # A mark for each sample, or the indices that were drawn if the dataset is too large for that.
        self._marks = bool(dataset_size and dataset_size <= MAX_CHECKED_SAMPLES)
        self._seen = np.zeros(dataset_size or 0, dtype=bool) if self._marks else np.zeros(0, dtype=np.int32)
        self._draws = np.zeros(len(index.counts) if index else 0, dtype=np.int64)

    def add(self, readings: list[Reading]) -> None:
        """Take in all ranks' readings of the next epoch."""
        if not self._orders:
            self.steps, self._should_shuffle = [one.steps for one in readings], _should_shuffle(readings)
        self._orders.append(digest(*(one.indices for one in readings)))
        if self._size:
            drawn = np.concatenate([one.real[(one.real >= 0) & (one.real < self._size)] for one in readings])
            if self._index:
                self._draws += np.bincount(self._index.class_numbers()[drawn], minlength=len(self._draws))
            if self._marks:
                self._seen[drawn] = True
            else:
                self._seen = distinct(self._seen, drawn)

    def keeps_order(self) -> bool:
        """Whether all epochs had one order, which neither chance nor the plan explains."""
        return self._should_shuffle and len(self._orders) > 1 and len(set(self._orders)) == 1

    def coverage(self) -> float | None:
        count = int(np.count_nonzero(self._seen)) if self._marks else len(self._seen)
        return count / self._size if self._size else None

    def class_shares(self) -> dict[Any, tuple[float, float]] | None:
        index = self._index
        if index is None:
            return None
        after = self._draws / max(1, self._draws.sum())
        names = index.classes if index.names is None or len(set(index.names)) < len(index.names) else index.names
        return dict(zip(names.tolist(), zip((index.counts / len(index)).tolist(), after.tolist())))


def _should_shuffle(readings: list[Reading]) -> bool:
    stream, count = readings[0].stream, len(distinct(*(one.real for one in readings)))
    return count > 1 and (stream is None or (stream.plan.traits.shuffles and count >= TOO_MANY_FOR_CHANCE))
