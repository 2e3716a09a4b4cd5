from __future__ import annotations

import numpy as np

from ..arguments import MAX_BATCH_SIZE, flag, integer
from ..ragged import arange, ranges, starts_of
from .base import Plan, checked_plan
from .batches import Batches
from .joining import check_joined_size
from .promises import EVERY_CHANGE, Promise
from .wrapping import WrappingPlan


class Tiled(WrappingPlan):
    """Each batch of a plan, repeated `times` times inside one larger batch.

    Args:
        plan: The plan whose batches are repeated.
        times: The number of copies. A batch becomes this many times as large.
        adjacent: Whether the copies of a sample stand side by side, as GRPO needs.

    >>> from xsampler import Sequential
    >>> list(Tiled(Sequential(3, batch_size=2), times=2).batches(epoch=0))
    [[0, 1, 0, 1], [2, 2]]
    >>> Tiled(Sequential(3, batch_size=2), times=2, adjacent=True).batch(epoch=0, k=0)
    [0, 0, 1, 1]
    """

    _keeps_indices = True
    _adjacent = False

    def __init__(self, plan: Plan, times: int, *, adjacent: bool = False) -> None:
        plan, self._adjacent = checked_plan(plan), flag("adjacent", adjacent)
        times = self._times = integer("times", times, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        repeats = plan.traits.repeats or times > 1
        promises = [Promise("copies", only_warns=EVERY_CHANGE)] * (times > 1)
        arguments = {"times": times, **({"adjacent": True} if adjacent else {})}
        super().__init__("tiled", plan, arguments, growth=times, repeats=repeats, promises=promises)

    def rewrite(self, batches: Batches, epoch: int, numbers: np.ndarray) -> Batches:
        check_joined_size(int(batches.sizes.max()) * self._times, "times", self._times)
        if self._adjacent:
            places = np.repeat(arange(len(batches.indices)), self._times)
        elif self._times > len(numbers):  # `ranges` would take several arrays with an entry for each copy.
            each = np.split(arange(len(batches.indices)), np.cumsum(batches.sizes)[:-1])
            places = np.concatenate([np.tile(batch, self._times) for batch in each])
        else:
            places = ranges(np.repeat(starts_of(batches.sizes), self._times), np.repeat(batches.sizes, self._times))
        return batches.at(places, batches.sizes * self._times)
