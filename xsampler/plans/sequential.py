from __future__ import annotations

from typing import Sized

from ..arguments import count_of
from .contract import IndexMap
from .ordered import OrderedPlan


class Sequential(OrderedPlan):
    """Every sample once, in order.

    Args:
        n: The number of samples, or a dataset.
        batch_size: The size of one rank's batch. The last batch may be smaller.

    >>> list(Sequential(5, batch_size=2).batches(epoch=0))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, n: int | Sized, batch_size: int) -> None:
        n = count_of("n", n)
        super().__init__("sequential", {}, dataset_size=n, num_samples=n, batch_size=batch_size, shuffles=False)

    def order(self, epoch: int) -> IndexMap:
        return lambda positions: positions
