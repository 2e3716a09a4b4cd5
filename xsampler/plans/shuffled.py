from __future__ import annotations

from typing import Any, Sequence, Sized

from ..algorithms.hashing import derive_key
from ..algorithms.permutation import Permutation
from ..algorithms.rest import grown_order
from ..arguments import checked_seed, count_of
from .adapting import AdaptablePlan, Rest, Stage
from .contract import IndexMap
from .ordered import OrderedPlan


class Shuffled(OrderedPlan, AdaptablePlan):
    """Every sample once, in a new order each epoch.

    Memory is constant, whatever `n` is.

    Args:
        n: The number of samples, or a dataset.
        batch_size: The size of one rank's batch. The last batch may be smaller.
        seed: It decides the order. Pass the same seed on every rank.

    >>> sorted(sum(Shuffled(5, batch_size=2).batches(epoch=0), []))
    [0, 1, 2, 3, 4]
    """

    _SIZES = ("dataset_size", "batch_size")

    def __init__(self, n: int | Sized, batch_size: int, *, seed: int = 0) -> None:
        n, self._seed = count_of("n", n), checked_seed(seed)
        super().__init__("shuffled", {"seed": self._seed}, dataset_size=n, num_samples=n, batch_size=batch_size)

    def order(self, epoch: int) -> IndexMap:
        return Permutation(self.dataset_size, "shuffled", self._seed, epoch)

    def _resized(self, *sizes: int) -> Shuffled:
        return Shuffled(*sizes, seed=self._seed)

    def _rest_after(self, first: Any, stages: Sequence[Stage], epoch: int) -> Rest:
        order, trained = first.order(epoch), 0
        for stage, later in zip(stages, stages[1:]):
            trained = max(trained, stage.batch * stage.sizes[1])
            key = derive_key("shuffled", self._seed, epoch, stage.sizes[0])
            order = grown_order(order, trained, stage.sizes[0], later.sizes[0], key)
        start, inside = divmod(trained, self._full_size)
        take = self._cut(order)
        return Rest(len(self) - start, lambda numbers: take(numbers + start), inside)
