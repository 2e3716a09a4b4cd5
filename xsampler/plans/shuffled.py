from __future__ import annotations

from typing import Sized

from ..algorithms.permutation import Permutation
from ..arguments import checked_seed, count_of
from .contract import IndexMap
from .ordered import OrderedPlan


class Shuffled(OrderedPlan):
    """Every sample once, in a new order each epoch.

    Memory is constant, whatever `n` is.

    Args:
        n: The number of samples, or a dataset.
        batch_size: The size of one rank's batch. The last batch may be smaller.
        seed: It decides the order. Pass the same seed on every rank.

    >>> sorted(sum(Shuffled(5, batch_size=2).batches(epoch=0), []))
    [0, 1, 2, 3, 4]
    """

    def __init__(self, n: int | Sized, batch_size: int, *, seed: int = 0) -> None:
        n, self._seed = count_of("n", n), checked_seed(seed)
        super().__init__("shuffled", {"seed": self._seed}, dataset_size=n, num_samples=n, batch_size=batch_size)

    def order(self, epoch: int) -> IndexMap:
        return Permutation(self.dataset_size, "shuffled", self._seed, epoch)
