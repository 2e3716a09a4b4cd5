from __future__ import annotations

from typing import Sized

from ..algorithms.constants import AUTO_INTERVALS
from ..algorithms.permutation import Permutation
from ..arguments import MAX_SAMPLES, checked_seed, choice, count_of, flag, integer
from .contract import IndexMap
from .ordered import OrderedPlan


class Interval(OrderedPlan):
    """Every `interval`-th sample, from `offset` on.

    Args:
        n: The number of samples, or a dataset.
        batch_size: The size of one rank's batch.
        interval: The distance between two chosen samples. "auto" is the first of 2, 3 and 5 that divides `n`. If none
            does, it is 1.
        offset: The index of the first sample.
        shuffle: Whether the chosen samples come in a new order in each epoch.
        seed: It decides that order.

    >>> list(Interval(9, batch_size=2).batches(epoch=0))
    [[0, 3], [6]]
    """

    def __init__(
        self,
        n: int | Sized,
        batch_size: int = 1,
        *,
        interval: int | str = "auto",
        offset: int = 0,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        size = count_of("n", n)
        if isinstance(interval, str):
            choice("interval", interval, ["auto"])
            interval = next(divisor for divisor in AUTO_INTERVALS if size % divisor == 0)
        self._interval = integer("interval", interval, 1, MAX_SAMPLES)
        self._offset = integer("offset", offset, 0, size - 1)
        self._seed, shuffle = checked_seed(seed), flag("shuffle", shuffle)
        super().__init__(
            "interval",
            {"interval": self._interval, "offset": self._offset, "shuffle": shuffle, "seed": self._seed},
            dataset_size=size,
            num_samples=len(range(self._offset, size, self._interval)),
            batch_size=batch_size,
            shuffles=shuffle,
        )

    def order(self, epoch: int) -> IndexMap:
        shuffle = Permutation(self._num_samples, "interval", self._seed, epoch)
        return lambda positions: (
            self._offset + self._interval * (shuffle(positions) if self.traits.shuffles else positions)
        )
