from __future__ import annotations

import functools
import itertools
import math
from typing import Sequence

import numpy as np

from ..algorithms.stand_ins import POOL_SAMPLES, stand_ins
from ..ragged import arange
from ._parent import ParentPlan, checked_children, joint_digest
from ._twins import faults_of_pairs
from .base import Plan, checked_num_batches, no_stand_ins
from .batches import Batches
from .contract import Epoch
from .promises import Promise


class Zipped(ParentPlan):
    """Each batch joins the next batch of every child, for example a labelled batch and an unlabelled one.

    A child with one batch size always gives that many samples: its short last batch is filled up from its first batch.
    A child runs through its own epochs in order. When this plan's epoch ends, the child goes on where it stopped.

    Args:
        plans: The children. Each indexes its own dataset, and the datasets lie end to end, as in `Concatenated`.
        num_batches: The batches in an epoch. The default is the length of the longest child.
        shared: Whether all the children index one dataset.

    >>> from xsampler import Sequential
    >>> list(Zipped([Sequential(2, batch_size=1), Sequential(6, batch_size=2)]).batches(epoch=0))
    [[0, 2, 3], [1, 4, 5], [0, 6, 7]]
    """

    _places_matter = True

    def __init__(self, plans: Sequence[Plan], *, num_batches: int | None = None, shared: bool = False) -> None:
        children = checked_children(plans)
        num_batches = checked_num_batches(max(map(len, children)) if num_batches is None else num_batches, 1)
        self._faults += faults_of_pairs(children)
        sizes = [child.batch_size or 0 for child in children]
        aligns = [child.traits.align for child in children if child.traits.align > 1]
        align = functools.reduce(math.gcd, aligns, 0) or 1
        for child in children:
            if num_batches % align and child.traits.align > 1 and num_batches % len(child):
                cause = f"An epoch of {num_batches} batches cuts a child's aligned blocks."
                self._report_cut_blocks(child, cause, f"Pass a multiple of {align} as num_batches.")
        super().__init__(
            "zipped",
            children,
            shared,
            {},
            counts=[num_batches] * len(children),
            promises=[Promise("parts", only_warns=("merge",))] * (len(children) > 1),
            repeats=any(child.traits.last_batch_size != child.batch_size for child in children),
            num_batches=num_batches,
            batch_size=sum(sizes) if all(sizes) else None,
            align=align,
        )

    def for_epoch(self, epoch: int) -> Epoch:
        count = len(self.traits.children)
        readers = self._readers([epoch * len(self)] * count, [len(self)] * count)

        def take(numbers: np.ndarray) -> Batches:
            parts = [reader.take(numbers, full=True) for reader in readers]
            rows = arange(count * len(numbers)).reshape(count, -1).T.reshape(-1)
            return Batches.joined(parts).select(rows).resized(np.sum([part.sizes for part in parts], axis=0))

        return Epoch(take, digest=joint_digest(readers))

    def _stand_ins_of(self, child: Plan, banned: np.ndarray) -> np.ndarray:
        own = child._stand_ins(banned)
        if own is not None and own.min() >= 0:
            return own
        traits = child.traits
        if not child.batch_size or traits.fields or any(one.name != "proportions" for one in traits.promises):
            raise no_stand_ins(self)
        drawn = itertools.islice(itertools.chain.from_iterable(child.batches(0)), POOL_SAMPLES + len(banned))
        pool = np.setdiff1d(list(drawn), banned)
        if not len(pool):
            raise no_stand_ins(self)
        return stand_ins(banned, pool, 0, len(pool))
