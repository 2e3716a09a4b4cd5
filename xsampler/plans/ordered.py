from __future__ import annotations

import abc
from typing import Any, Mapping

import numpy as np

from ..arguments import MAX_SAMPLES, checked_batch_size, integer
from ..ragged import ranges
from .base import Plan
from .batches import Batches
from .contract import IndexMap, Take


class OrderedPlan(Plan):
    """A plan that puts `num_samples` samples in an order and cuts it into batches. A subclass writes `order`.

    The other arguments are those of `Plan`.
    """

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any],
        *,
        dataset_size: int,
        num_samples: int,
        batch_size: int,
        **traits: Any,
    ) -> None:
        self._num_samples = integer("num_samples", num_samples, 1, MAX_SAMPLES)
        self._full_size = checked_batch_size(batch_size)
        super().__init__(
            kind,
            {**arguments, "num_samples": self._num_samples},
            dataset_size=dataset_size,
            num_batches=-(-self._num_samples // self._full_size),
            batch_size=self._full_size,
            last_batch_size=self._num_samples % self._full_size,
            **traits,
        )

    @abc.abstractmethod
    def order(self, epoch: int) -> IndexMap:
        """Do an epoch's set-up, and return a function that maps a flat array of positions to sample indices."""

    def for_epoch(self, epoch: int) -> Take:
        return self._cut(self.order(epoch))

    def _cut(self, order: IndexMap) -> Take:
        def take(numbers: np.ndarray) -> Batches:
            starts = numbers * self._full_size
            sizes = np.minimum(self._num_samples - starts, self._full_size)
            return Batches(order(ranges(starts, sizes)), sizes)

        return take
