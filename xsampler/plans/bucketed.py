from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.aligned_blocks import shuffled_blocks
from ..algorithms.buckets import bins_of, dealt_in_bands, longest_are_best_apart, sizes_within
from ..algorithms.hashing import derive_key, hashes
from ..algorithms.permutation import Permutation, shuffled_groups
from ..algorithms.weighted_line import WeightedLine
from ..arguments import (
    MAX_BATCH_SIZE,
    MAX_SAMPLES,
    amounts,
    check_fits,
    checked_align,
    checked_batch_size,
    checked_seed,
    integer,
    real,
    whole_amounts,
)
from ..labels.class_index import ClassIndex
from ..ragged import arange, ranges, starts_of
from ._weights import weight_arguments
from .base import Plan
from .batches import Batches
from .contract import Take
from .promises import Objection, Promise

_NO_DROP = Objection(
    "drop",
    "means that the longest samples are never drawn: Bucketed keeps them in the short last batch, to save padding. "
    'Pass tail="even" or "pad_full", or truncate the outliers.',
)
_UNFAIR_DROP = Objection(
    "drop",
    "leaves out some samples far more often than others: with align, the last step of Bucketed always comes from the "
    'start of an aligned block. Pass tail="even" or "pad_full".',
)


class Bucketed(Plan):
    """Every sample once, in a batch with others of similar length, so that little padding is needed.

    Each epoch shuffles the samples of similar length, and then the batches. Pass `batch_size`, `max_tokens` or both.

    Args:
        lengths: The length of each sample. Lengths may be fractions, such as seconds.
        batch_size: The size of one rank's batch. With `max_tokens`, it is only an upper limit.
        max_tokens: The limit on a batch's size times its longest sample. With it, the batches vary in size.
        align: The batches in each block of this many have similar lengths. Pass the number of ranks, so that no rank
            waits for another.
        weights: A weight of 0 or more for each sample. With them, each epoch draws anew in proportion to the weights,
            and a sample comes as often as its share says, rounded down or up. Its copies go to different batches, as
            far as there are batches of like length.
        num_samples: With `weights`, the number of draws in an epoch, on all ranks together. The default is
            `len(lengths)`.
        seed: It decides every random choice.

    >>> lengths = [2, 9, 2, 10, 2, 2]
    >>> sorted(sorted(lengths[i] for i in batch) for batch in Bucketed(lengths, max_tokens=20).batches(epoch=0))
    [[2, 2, 2, 2], [9, 10]]
    """

    def __init__(
        self,
        lengths: Any,
        *,
        batch_size: int | None = None,
        max_tokens: float | None = None,
        align: int = 1,
        weights: Any = None,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> None:
        if batch_size is None and max_tokens is None:
            raise ValueError("Bucketed got neither batch_size nor max_tokens. Pass one of them, or both.")
        cap = MAX_BATCH_SIZE if batch_size is None else checked_batch_size(batch_size)
        self._seed, align, lengths = checked_seed(seed), checked_align(align), amounts("lengths", lengths)
        fractions = lengths.dtype.kind == "f" and bool((lengths != np.floor(lengths)).any())
        lengths = lengths.astype(np.float64) + 0.0 if fractions else whole_amounts("lengths", lengths)
        if max_tokens is not None:
            max_tokens = _checked_budget(max_tokens)
            check_fits(lengths, max_tokens)
        weighting = weight_arguments(weights, num_samples, len(lengths), len(lengths))
        bins = self._bins = ClassIndex(-bins_of(lengths))  # longest first
        line = self._line = WeightedLine(bins, weighting["weights"], weighting["draws"]) if weighting else None
        self._counts: np.ndarray = line.counts if line else bins.counts
        copies = line.copies if line else np.ones_like(bins.counts)
        self._longest = np.maximum.reduceat(lengths[bins.members], starts_of(bins.counts))
        self._sizes, self._bands = sizes_within(max_tokens, cap, self._longest, self._counts, copies)
        self._same_short_batch = not max_tokens and not line and longest_are_best_apart(lengths, cap)
        promise = Promise("token budget") if max_tokens else Promise("like lengths", run=align)
        ends_short = len(self._sizes) % align or (not max_tokens and self._sizes[-1] < cap)
        super().__init__(
            "bucketed",
            {
                "lengths": lengths,
                "batch_size": batch_size,
                "max_tokens": max_tokens,
                "seed": self._seed,
                **({"align": align} if align > 1 else {}),
                **weighting,
            },
            dataset_size=len(lengths),
            num_batches=len(self._sizes),
            batch_size=None if max_tokens else cap,
            last_batch_size=None if max_tokens else int(self._sizes[-1]),
            repeats=bool(copies.max() > 1),
            align=align,
            promises=[promise._replace(only_warns=("merge", "repeat"), whole_runs=False)],
            objections=[_NO_DROP] if self._same_short_batch else [_UNFAIR_DROP] * bool(align > 1 and ends_short),
        )

    def for_epoch(self, epoch: int) -> Take:
        key, bins = derive_key("bucketed", self._seed, epoch), self._bins
        sizes = self._sizes.astype(np.int64)
        if self.traits.align > 1:
            order = shuffled_blocks(len(self), self.traits.align, key, first_is_last=self._same_short_batch)
        else:
            order = Permutation(len(self), key)(arange(len(self)))
            order = np.append(order[order != 0], 0) if self._same_short_batch else order
        # The short batch comes last. It may be dropped, so it normally holds other lengths in each epoch.
        if self.batch_size:
            sizes[[order[-1], -1]] = sizes[[-1, order[-1]]]
        if self._line:
            samples = dealt_in_bands(self._line.draws(key), sizes, self._bands, key)
        else:
            samples = shuffled_groups(bins.members, bins.counts, hashes(key, arange(len(bins.counts))))
        starts = starts_of(sizes)

        def take(numbers: np.ndarray) -> Batches:
            places = order[numbers]
            return Batches(samples.take(ranges(starts[places], sizes[places])), sizes[places])

        return take

    def _batch_costs(self) -> np.ndarray:
        bins = np.searchsorted(np.cumsum(self._counts), starts_of(self._sizes), side="right")
        costs: np.ndarray = self._longest[bins].astype(np.float64) * self._sizes
        return costs


def _checked_budget(max_tokens: Any) -> float:
    if not isinstance(max_tokens, (float, np.floating)):
        return integer("max_tokens", max_tokens, 1, MAX_SAMPLES)
    budget = real("max_tokens", max_tokens, 1e-9, MAX_SAMPLES)
    return int(budget) if budget.is_integer() else budget
