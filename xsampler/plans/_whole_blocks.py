"""A child whose epochs are whole blocks, so that no block of its parent holds batches of two of them."""

from __future__ import annotations

import numpy as np

from ..ragged import arange, ranges
from .base import Plan
from .batches import Batches
from .contract import Epoch
from .regrouping import samples_at
from .wrapping import kept_traits


def in_whole_blocks(child: Plan) -> Plan:
    traits = child.traits
    strict = any(promise.whole_runs and promise.run > 1 for promise in traits.promises)
    ends_short = len(child) % traits.align or traits.last_batch_size != child.batch_size
    return WholeBlocks(child) if strict and ends_short else child


class WholeBlocks(Plan):
    """The last block is filled from the start of the epoch, as a stream's last step is."""

    _keeps_batches = True

    def __init__(self, plan: Plan) -> None:
        self.plan, align = plan, plan.traits.align
        super().__init__(
            "whole_runs",
            {"plan": plan},
            num_batches=-(-len(plan) // align) * align,
            batch_size=plan.batch_size,
            align=align,
            **{**kept_traits(plan), "repeats": True},
        )

    def for_epoch(self, epoch: int) -> Epoch:
        inner, count, size = self.plan.open_epoch(epoch), len(self.plan), self.batch_size

        def take(numbers: np.ndarray) -> Batches:
            if not size or numbers.max() < count - 1:
                return inner.take(numbers % count)
            total = (count - 1) * size + len(inner.take(arange(1) + count - 1).indices)
            sizes = np.full(len(numbers), size)
            return samples_at(inner, size, ranges(numbers * size, sizes) % total, sizes)

        return Epoch(take, digest=inner.digest)
