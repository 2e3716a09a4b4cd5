from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.key_blocks import most_blocks, places_in_blocks
from ..arguments import check_listed_size, checked_align
from ..environment import warn
from ..labels.class_index import ClassIndex
from ..labels.keys import indexed_keys
from .base import Plan, checked_plan
from .batches import Batches
from .promises import Promise
from .regrouping import RegroupingPlan, samples_in_epoch
from .wrapping import check_one_for_each_sample

_FEW_KEYS = 8


class Regrouped(RegroupingPlan):
    """Another plan's samples, in full batches that each have one key, such as an aspect ratio.

    No draw of that plan is lost. Each key's last block is topped up from that key's draws, so the epoch grows by up
    to one block for each key. Each epoch is held in memory. For a plain shuffle, use `Grouped`.

    Args:
        plan: The plan that chooses the samples, such as `RepeatFactor`. It must have one batch size.
        keys: A key for each sample: a number, a text or a tuple.
        align: Each block of this many batches has one key. Pass the number of ranks to give a step one key.

    >>> from xsampler import Sequential
    >>> list(Regrouped(Sequential(5, batch_size=2), ["wide", "tall", "wide", "tall", "wide"]).batches(epoch=0))
    [[0, 2], [1, 3], [4, 0]]
    """

    def __init__(self, plan: Plan, keys: Any, *, align: int = 1) -> None:
        draws, align = samples_in_epoch(checked_plan(plan), type(self).__name__), checked_align(align)
        index = indexed_keys(keys)[0]
        self._keys = index.class_numbers(np.int32)
        check_one_for_each_sample(plan, "keys", self._keys, "Pass one key for each sample.")
        assert plan.batch_size
        size = self._block_size = plan.batch_size * align
        each_once = draws == len(index) and not plan.traits.repeats
        blocks = int((-(-index.counts // size)).sum()) if each_once else most_blocks(draws, len(index.counts), size)
        check_listed_size("An epoch of Regrouped", blocks * size)
        if len(index.counts) > _FEW_KEYS and blocks * size > 2 * draws:
            warn(
                f"With {len(index.counts):,} keys, topping up makes the epoch {blocks * size / draws:.0f} times as "
                "long. Use a few keys, such as wide and tall in place of each aspect ratio."
            )
        super().__init__(
            "regrouped",
            plan,
            {"keys": index, "align": align},
            dataset_size=len(index),
            num_batches=blocks * align,
            last_batch_size=plan.batch_size,
            repeats=plan.traits.repeats or blocks * size > draws,
            align=align,
            promises=[Promise("one key", run=align, whole_runs=False)] * (len(index.counts) > 1),
        )

    def regroup(self, batches: Batches, epoch: int, window: int) -> Batches:
        queues = ClassIndex(self._keys.take(batches.indices))
        places = places_in_blocks(queues.members, queues.counts, self._block_size, len(self) // self.traits.align)
        return batches.at(places, np.full(len(self), self.batch_size, dtype=np.int64))
