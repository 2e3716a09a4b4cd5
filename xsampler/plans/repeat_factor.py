from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..frozen.permutation import Permutation
from ..frozen.rounding import ONE, Quotas, apportion
from ..inputs.arguments import check_listed_size, checked_seed, real
from ..inputs.label_sets import label_pairs
from .contract import IndexMap
from .ordered import OrderedPlan


class RepeatFactor(OrderedPlan):
    """Multi-label samples, repeated by their rarest class, as in LVIS (Gupta et al., 2019).

    A class in a share `f` of the samples has the factor `max(1, sqrt(threshold / f))`. A sample comes the floor or the
    ceiling of its largest factor times in an epoch, and once if it has no label.

    >>> plan = RepeatFactor([["rare", "common"], ["common"], ["common"], ["common"]], batch_size=5, threshold=1)
    >>> sorted(plan.batch(epoch=0, k=0))
    [0, 0, 1, 2, 3]
    """

    def __init__(self, label_sets: Any, batch_size: int, *, threshold: float = 0.001, seed: int = 0) -> None:
        self._seed, threshold = checked_seed(seed), real("threshold", threshold, 0, 1)
        size, samples, classes, _ = label_pairs(label_sets)
        factors = np.ones(size)
        np.maximum.at(factors, samples, np.sqrt(threshold / (np.bincount(classes)[classes] / size)))
        num_samples = round(math.fsum(factors.data))
        check_listed_size(f"An epoch with threshold={threshold}", num_samples)
        self._copies = Quotas(_summing_to(num_samples, factors))
        super().__init__(
            "repeat_factor",
            {"label_sets": factors, "threshold": threshold, "seed": self._seed},
            dataset_size=size,
            num_samples=num_samples,
            batch_size=batch_size,
            repeats=num_samples > size,
        )

    def order(self, epoch: int) -> IndexMap:
        key = "repeat_factor", self._seed, epoch
        samples = np.repeat(np.arange(self.dataset_size, dtype=np.int32), self._copies.draw(*key))
        shuffle = Permutation(len(samples), *key)
        return lambda positions: samples.take(shuffle(positions))


def _summing_to(total: int, factors: np.ndarray) -> np.ndarray:
    """The factors in fixed point, nudged to a whole sum without any passing its floor or its ceiling."""
    fixed: np.ndarray = (factors * ONE).astype(np.int64)
    gap = total * ONE - int(fixed.sum())
    if gap:
        fractional = np.flatnonzero(fixed % ONE)
        room = (-fixed if gap > 0 else fixed)[fractional] % ONE
        fixed[fractional] += (1 if gap > 0 else -1) * apportion(abs(gap), room.astype(object)).astype(np.int64)
    return fixed
