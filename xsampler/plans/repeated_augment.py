from __future__ import annotations

from typing import Sized

from ..frozen.permutation import Permutation
from ..inputs.arguments import checked_seed, count_of, integer
from ..inputs.limits import MAX_SAMPLES
from .contract import IndexMap
from .ordered import OrderedPlan


class RepeatedAugment(OrderedPlan):
    """A shuffle with each sample `repeats` times side by side, cut at `n` samples.

    The dataset's random augmentation makes the copies differ (Hoffer et al., 2020).

    >>> [len(set(batch)) for batch in RepeatedAugment(12, batch_size=6, repeats=3).batches(epoch=0)]
    [2, 2]
    """

    def __init__(self, n: int | Sized, batch_size: int, *, repeats: int = 3, seed: int = 0) -> None:
        n, self._seed = count_of("n", n), checked_seed(seed)
        self._copies = integer("repeats", repeats, 1, MAX_SAMPLES)
        super().__init__(
            "repeated_augment",
            {"repeats": self._copies, "seed": self._seed},
            dataset_size=n,
            num_samples=n,
            batch_size=batch_size,
            repeats=self._copies > 1,
        )

    def order(self, epoch: int) -> IndexMap:
        shuffle = Permutation(self.dataset_size, "repeated_augment", self._seed, epoch)
        return lambda positions: shuffle(positions // self._copies)
