from __future__ import annotations

from typing import Any

import numpy as np

from ..frozen.hashing import derive_key
from ..frozen.runs import shuffled_runs
from ..inputs.arguments import amounts, checked_align, integer
from ..inputs.limits import MAX_BATCH_SIZE
from ..ragged import arange, starts_of
from .base import Plan, checked_plan
from .batches import Batches
from .contract import Epoch
from .joining import take_to_join
from .wrapping import check_one_for_each_sample


class LengthSorted(Plan):
    """Another plan's samples, sorted by length into new batches, so that little padding is needed.

    Use it to add buckets to a plan such as `Weighted` or `Mixture`. Each window of batches keeps the samples that it
    has in that plan. Copies of a sample go to different batches where they can.

    Args:
        plan: The plan that chooses the samples. A plan that promises which samples share a batch is refused.
        lengths: The length of each sample.
        window: How many consecutive batches are sorted together. It must be a multiple of `align`.
        align: As in `Bucketed`.

    >>> from xsampler import Sequential
    >>> sorted(LengthSorted(Sequential(4, batch_size=2), lengths=[1, 9, 2, 8]).batches(epoch=0))
    [[0, 2], [3, 1]]
    """

    def __init__(self, plan: Plan, lengths: Any, *, window: int = 64, align: int = 1) -> None:
        self._plan, inner = plan, checked_plan(plan).traits
        self._lengths, align = amounts("lengths", lengths).astype(np.float64) + 0.0, checked_align(align)
        self._window = integer("window", window, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        if self._window % align:
            raise ValueError(f"window={window} would cut a run of align={align}. Pass a multiple of {align}.")
        check_one_for_each_sample(plan, "lengths", self._lengths, "Pass one length for each sample.")
        if inner.deals or any(objection.option == "merge" for objection in inner.objections):
            raise ValueError(
                f"{type(plan).__name__} promises which samples share a batch, and LengthSorted would change that. "
                "Wrap a plan such as Shuffled, Weighted or Mixture."
            )
        super().__init__(
            "length_sorted",
            {"plan": plan, "lengths": self._lengths, "window": self._window, "align": align},
            dataset_size=len(self._lengths),
            num_batches=len(plan),
            batch_size=plan.batch_size,
            last_batch_size=inner.last_batch_size,
            repeats=inner.repeats,
            knows_size=inner.knows_size,
            shuffles=inner.shuffles,
            align=align,
        )

    def for_epoch(self, epoch: int) -> Epoch:
        inner, key = (
            self._plan.open_epoch(epoch),
            derive_key("length_sorted", self.fingerprint, epoch * self.traits.shuffles),
        )

        def window(number: int) -> Batches:
            first = number * self._window
            numbers = first + arange(min(self._window, len(self) - first))
            if self.batch_size is None:
                samples, sizes = take_to_join(inner.take, numbers, np.zeros_like(numbers), "window", self._window)
            else:
                samples, sizes = inner.take(numbers)
            order = shuffled_runs(len(sizes), self.traits.align, derive_key(key, number))
            sorted_sizes = sizes[np.argsort(order)]
            return Batches(_by_length(samples, self._lengths[samples], sorted_sizes), sorted_sizes).select(order)

        def take(numbers: np.ndarray) -> Batches:
            windows, which = np.unique(numbers // self._window, return_inverse=True)
            indices, sizes = map(np.concatenate, zip(*map(window, windows.tolist())))
            return Batches(indices, sizes).select(which * self._window + numbers % self._window)

        return Epoch(take, digest=inner.digest)


def _by_length(samples: np.ndarray, lengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The samples from short to long, in batches of these sizes. A second copy of a sample goes to a later batch."""
    samples = samples[np.argsort(lengths, kind="stable")]
    distinct, firsts, left = np.unique(samples, return_index=True, return_counts=True)
    if len(distinct) == len(samples):
        return samples
    distinct, left, batches = distinct[np.argsort(firsts)], left[np.argsort(firsts)], []
    for number, size in enumerate(sizes.tolist()):
        taken = np.zeros_like(left)
        # Fill the batch in three rounds. First take the samples that have a copy for every remaining batch. Then take
        # one copy of each other sample, and then any copies.
        for wanted in (left // (len(sizes) - number), np.minimum(left, 1), left):
            more = np.maximum(wanted - taken, 0)
            taken += np.clip(size - taken.sum() - starts_of(more), 0, more)
            if taken.sum() == size:
                break
        batches.append(np.repeat(distinct, taken))
        left = left - taken
    return np.concatenate(batches)
