from __future__ import annotations

from typing import Sized

from ..algorithms.dealing import dealt_in_turn
from ..algorithms.permutation import Permutation
from ..arguments import MAX_SAMPLES, MAX_WORLD_SIZE, checked_seed, count_of, integer
from .contract import IndexMap
from .ordered import OrderedPlan
from .promises import EVERY_CHANGE, Promise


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
            promises=[Promise("copies", only_warns=EVERY_CHANGE)] * (self._copies > 1 and self._spread == 1),
        )

    def order(self, epoch: int) -> IndexMap:
        shuffle = Permutation(self.dataset_size, "repeated_augment", self._seed, epoch)
        shape = self.dataset_size, self._full_size, self._spread
        return lambda positions: shuffle(dealt_in_turn(positions, *shape) // self._copies)
