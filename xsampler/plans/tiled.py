from __future__ import annotations

import numpy as np

from ..inputs.arguments import integer
from ..inputs.limits import MAX_BATCH_SIZE
from ..ragged import arange
from .base import Plan, checked_plan
from .batches import Batches
from .wrapping import WrappingPlan


class Tiled(WrappingPlan):
    """Each batch of a plan followed by itself, `times` copies in one batch.

    >>> from xsampler import Sequential
    >>> list(Tiled(Sequential(3, batch_size=2), times=2).batches(epoch=0))
    [[0, 1, 0, 1], [2, 2]]
    """

    def __init__(self, plan: Plan, times: int) -> None:
        plan = checked_plan(plan)
        times = self._times = integer("times", times, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        repeats = plan.traits.repeats or times > 1
        super().__init__("tiled", plan, {"times": times}, growth=times, repeats=repeats)

    def rewrite(self, batches: Batches, epoch: int, numbers: np.ndarray) -> Batches:
        copies = batches.select(np.repeat(arange(len(numbers)), self._times))
        return Batches(copies.indices, batches.sizes * self._times)
