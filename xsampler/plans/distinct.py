from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from ..algorithms.clashes import NoPlace, with_clean_start, without_clashes
from ..algorithms.hashing import derive_key, digest
from ..arguments import check_listed_size, checked_align, shown
from ..labels.keys import key_sets
from ..ragged import arange, ranges, starts_of
from .base import Plan, checked_plan
from .batches import Batches
from .promises import Objection, Promise
from .regrouping import RegroupingPlan, samples_in_epoch
from .wrapping import check_one_for_each_sample

_WAY_OUT = "Use a smaller batch_size or align, or leave out some of the samples that have this key."
_NO_PAD_FULL = Objection(
    "pad_full", 'may put a sample of Distinct twice in the last step, on two ranks. Pass tail="even" or "drop".'
)


class Distinct(RegroupingPlan):
    """Another plan's samples, with no key twice in a batch. In contrastive training, a repeat is a false negative.

    Samples that clash change places with others. None is lost or added, and the batches keep their sizes. If that
    cannot be done, the error names a key. Each epoch is held in memory.

    Args:
        plan: The plan that chooses the samples. It must have one batch size.
        keys: For each sample, a number or a text, or a list, tuple or set of them, such as the two texts of a pair.
        align: No key comes twice in each block of this many batches. Pass the number of ranks to cover a global batch.

    >>> from xsampler import Sequential
    >>> pairs = [("cat", "Katze"), ("cat", "chat"), ("dog", "Hund"), ("dog", "chien")]
    >>> [sorted(pairs[i][0] for i in batch) for batch in Distinct(Sequential(4, 2), pairs).batches(epoch=0)]
    [['cat', 'dog'], ['cat', 'dog']]
    """

    def __init__(self, plan: Plan, keys: Any, *, align: int = 1) -> None:
        draws, align = samples_in_epoch(checked_plan(plan), type(self).__name__), checked_align(align)
        check_listed_size("An epoch of Distinct", draws)
        widths, numbers, names = key_sets(keys)
        check_one_for_each_sample(plan, "keys", widths, "Pass a key, or a list of keys, for each sample.")
        summary = f"{len(names)} keys #{digest(widths, numbers)}"
        if not plan.traits.repeats:  # A key of one sample cannot clash, so it takes no memory.
            shared = np.bincount(numbers) > 1
            kept = shared.take(numbers)
            widths = np.bincount(np.repeat(arange(len(widths)), widths)[kept], minlength=len(widths))
            numbers, names = (np.cumsum(shared) - 1).take(numbers[kept]), list(compress(names, shared.tolist()))
        self._edges, self._numbers, self._names = starts_of(np.append(widths, 0)), numbers.astype(np.int32), names
        super().__init__(
            "distinct",
            plan,
            {"keys": summary, "align": align},
            dataset_size=len(widths),
            align=align,
            promises=[Promise("distinct keys", run=align, only_warns=("split",))],
            objections=[_NO_PAD_FULL] * bool(draws % (plan.batch_size or 1) and len(plan) % align),
        )
        self.open_epoch(0).take(arange(1))  # A key that is too common must not wait until the training begins.

    def regroup(self, batches: Batches, epoch: int, window: int) -> Batches:
        assert self.batch_size
        count, size, starts = len(batches.indices), self.batch_size * self.traits.align, self._edges[batches.indices]
        widths = self._edges[batches.indices + 1] - starts
        draws, keys = np.repeat(arange(count), widths), self._numbers.take(ranges(starts, widths)).astype(np.int64)
        copies, blocks = np.bincount(keys, minlength=1), -(-count // size)
        if copies.max() > blocks:
            raise ValueError(
                f"The key {shown(self._names[int(np.argmax(copies))])} is drawn {copies.max():,} times in epoch "
                f"{epoch}, but there are only {blocks:,} aligned block(s) of {size:,} samples. {_WAY_OUT}"
            )
        key = derive_key("distinct", self.fingerprint, epoch * self.traits.shuffles)
        try:
            order = without_clashes(draws, keys, count, size, key)
        except NoPlace as failure:
            raise ValueError(
                f"Distinct found no order for epoch {epoch} that keeps the samples with the key "
                f"{shown(self._names[failure.args[0]])} in different blocks of {size:,}. {_WAY_OUT}"
            ) from None
        if count % size and count > size:
            _keep_fillers_apart(order, draws, keys, size)
        return batches.at(order, batches.sizes)


def _keep_fillers_apart(order: np.ndarray, draws: np.ndarray, keys: np.ndarray, size: int) -> None:
    """Fillers come from the start of the epoch. So, where it can, move the last block's keys away from that start."""
    touched = np.zeros(len(order), dtype=bool)
    touched[order[len(order) // size * size :]] = True
    touched[draws[np.isin(keys, keys[touched[draws]])]] = True
    with_clean_start(order, touched, size)
