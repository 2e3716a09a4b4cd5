from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.aligned_blocks import shuffled_blocks
from ..algorithms.buckets import by_length
from ..algorithms.hashing import derive_key
from ..arguments import MAX_BATCH_SIZE, amounts, checked_align, integer
from .base import Plan, checked_plan
from .batches import Batches
from .promises import EVERY_CHANGE, Promise
from .regrouping import RegroupingPlan
from .wrapping import check_one_for_each_sample


class LengthSorted(RegroupingPlan):
    """Another plan's samples, sorted by length into new batches, so that little padding is needed.

    Use it to add buckets to a plan such as `Weighted` or `RepeatFactor`. Each window of batches keeps the samples that
    it has in that plan. Copies of a sample go to different batches where they can.

    Args:
        plan: The plan that chooses the samples. If it promises what a batch holds, that is an error or a warning.
        lengths: The length of each sample.
        window: How many consecutive batches are sorted together. It must be a multiple of `align`.
        align: As in `Bucketed`.

    >>> from xsampler import Sequential
    >>> sorted(LengthSorted(Sequential(4, batch_size=2), lengths=[1, 9, 2, 8]).batches(epoch=0))
    [[0, 2], [3, 1]]
    """

    def __init__(self, plan: Plan, lengths: Any, *, window: int = 64, align: int = 1) -> None:
        checked_plan(plan)
        self._lengths, align = amounts("lengths", lengths).astype(np.float64) + 0.0, checked_align(align)
        if integer("window", window, 1, MAX_BATCH_SIZE // (plan.batch_size or 1)) % align:
            raise ValueError(f"window={window} would cut a block of align={align}. Pass a multiple of {align}.")
        check_one_for_each_sample(plan, "lengths", self._lengths, "Pass one length for each sample.")
        super().__init__(
            "length_sorted",
            plan,
            {"lengths": self._lengths, "align": align},
            window=window,
            dataset_size=len(self._lengths),
            align=align,
            promises=[Promise("like lengths", run=align, only_warns=EVERY_CHANGE, whole_runs=False)],
        )

    def regroup(self, batches: Batches, epoch: int, window: int) -> Batches:
        key = derive_key("length_sorted", self.fingerprint, epoch * self.traits.shuffles)
        samples, sizes = batches
        order = shuffled_blocks(len(sizes), self.traits.align, derive_key(key, window))
        sizes = sizes[np.argsort(order)]
        return batches.at(by_length(samples, self._lengths[samples], sizes), sizes).select(order)
