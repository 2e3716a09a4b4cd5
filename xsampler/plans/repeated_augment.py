from __future__ import annotations

from typing import Sized

import numpy as np

from ..frozen.permutation import Permutation
from ..inputs.arguments import checked_seed, count_of, integer
from ..inputs.limits import MAX_SAMPLES, MAX_WORLD_SIZE
from .contract import IndexMap
from .ordered import OrderedPlan


class RepeatedAugment(OrderedPlan):
    """A shuffle in which each sample comes `repeats` times in a row.

    The dataset's random augmentation makes the copies differ (Hoffer et al., 2020). An epoch ends after `n` samples, so
    it holds about `n / repeats` distinct ones.

    Args:
        n: The number of samples, or a dataset.
        batch_size: The size of one rank's batch.
        repeats: The number of copies of each sample.
        spread: The samples are dealt to this many batches in turn, one by one. With 1, the copies share a batch. Pass
            the number of ranks to send them to different ranks, as timm and MindCV do.
        seed: It decides every random choice.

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
        """For each position in the epoch, the position of its sample in the sequence of copies."""
        if self._spread == 1:
            return positions
        size = self._full_size
        inside = positions % (size * self._spread)
        first = positions - inside
        batch, place = np.divmod(inside, size)
        # At the epoch's end there may be fewer batches, and the last may be short. It is skipped once it is full.
        samples = np.minimum(self.dataset_size - first, size * self._spread)
        count = -(-samples // size)
        dealt: np.ndarray = first + place * count + batch - np.maximum(0, place - (samples - (count - 1) * size))
        return dealt
