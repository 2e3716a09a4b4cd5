from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.hashing import derive_key, hashes
from ..algorithms.weighted_draws import AliasTable, race
from ..arguments import MAX_SAMPLES, amounts, checked_seed, flag, integer
from .contract import IndexMap
from .ordered import OrderedPlan


class Weighted(OrderedPlan):
    """Samples drawn in proportion to their weights. A sample of weight 0 is never drawn.

    Args:
        weights: A weight of 0 or more for each sample. They need not add up to 1.
        batch_size: The size of one rank's batch.
        replacement: Whether a sample may come again in an epoch. If not, each draw chooses among the samples that are
            left, in proportion to their weights.
        num_samples: The number of draws in an epoch, on all ranks together. The default is `len(weights)`. Without
            replacement, it is the number of weights above 0.
        seed: It decides every random choice.

    >>> Weighted([0, 5, 0], batch_size=3).batch(epoch=0, k=0)
    [1, 1, 1]
    >>> Weighted([1, 0, 1e12], batch_size=3, replacement=False).batch(epoch=0, k=0)
    [2, 0]
    """

    def __init__(
        self, weights: Any, batch_size: int, *, replacement: bool = True, num_samples: int | None = None, seed: int = 0
    ) -> None:
        self._seed, replacement = checked_seed(seed), flag("replacement", replacement)
        weights = amounts("weights", weights).astype(np.float64) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        positive = int(np.count_nonzero(weights))
        if not positive:
            raise ValueError("weights are all 0. Give at least one sample a positive weight.")
        if num_samples is None:
            num_samples = len(weights) if replacement else positive
        if integer("num_samples", num_samples, 1, MAX_SAMPLES) > positive and not replacement:
            raise ValueError(
                f"num_samples={num_samples}, but only {positive} weights are positive. "
                "Pass at most that many, or replacement=True."
            )
        super().__init__(
            "weighted",
            {"weights": weights, "replacement": replacement, "seed": self._seed},
            dataset_size=len(weights),
            num_samples=num_samples,
            batch_size=batch_size,
            repeats=replacement,
        )
        self._source = AliasTable(weights) if replacement else weights

    def order(self, epoch: int) -> IndexMap:
        key, source = derive_key("weighted", self._seed, epoch), self._source
        if isinstance(source, AliasTable):
            return lambda positions: source.draw(hashes(key, positions))
        return race(source, key)[: self._num_samples].astype(np.int32).take
