from __future__ import annotations

from typing import Sized

import numpy as np

from ..frozen.permutation import Permutation
from ..inputs.arguments import checked_seed, count_of, integer
from ..inputs.limits import MAX_SAMPLES, MAX_WORLD_SIZE
from .contract import IndexMap
from .ordered import OrderedPlan


class RepeatedAugment(OrderedPlan):
    """A shuffle with each sample `repeats` times side by side, cut at `n` samples.

    The dataset's random augmentation makes the copies differ (Hoffer et al., 2020). They share a batch, unless
    `spread` is the number of ranks. Then each `spread` batches get their samples in turn, one by one, so that the
    copies go to different ranks, as in timm and MindCV.

    >>> [len(set(batch)) for batch in RepeatedAugment(12, batch_size=6, repeats=3).batches(epoch=0)]
    [2, 2]
    >>> [len(set(batch)) for batch in RepeatedAugment(12, batch_size=4, repeats=3, spread=3).batches(epoch=0)]
    [4, 4, 4]
    """

    def __init__(self, n: int | Sized, batch_size: int, *, repeats: int = 3, spread: int = 1, seed: int = 0) -> None:
        n, self._seed = count_of("n", n), checked_seed(seed)
        self._copies = integer("repeats", repeats, 1, MAX_SAMPLES)
        self._spread = integer("spread", spread, 1, MAX_WORLD_SIZE)
        super().__init__(
            "repeated_augment",
            {"repeats": self._copies, "seed": self._seed, **({"spread": self._spread} if self._spread > 1 else {})},
            dataset_size=n,
            num_samples=n,
            batch_size=batch_size,
            repeats=self._copies > 1,
        )

    def order(self, epoch: int) -> IndexMap:
        shuffle = Permutation(self.dataset_size, "repeated_augment", self._seed, epoch)
        return lambda positions: shuffle(self._dealt_in_turn(positions) // self._copies)

    def _dealt_in_turn(self, positions: np.ndarray) -> np.ndarray:
        """Where in the row of copies each place of a batch takes its sample from."""
        if self._spread == 1:
            return positions
        size = self._full_size
        inside = positions % (size * self._spread)
        first = positions - inside
        batch, place = np.divmod(inside, size)
        # The epoch's end may have fewer batches, and a short one. That one has no turn once it is full.
        samples = np.minimum(self.dataset_size - first, size * self._spread)
        count = -(-samples // size)
        dealt: np.ndarray = first + place * count + batch - np.maximum(0, place - (samples - (count - 1) * size))
        return dealt
