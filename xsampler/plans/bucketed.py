from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..frozen.constants import LIKE_BITS, WORTH_SAVING
from ..frozen.hashing import derive_key, hashes
from ..frozen.permutation import Permutation, shuffled_groups
from ..frozen.runs import shuffled_runs
from ..inputs.arguments import (
    amounts,
    check_fits,
    checked_align,
    checked_batch_size,
    checked_seed,
    integer,
    real,
    whole_amounts,
)
from ..inputs.class_index import ClassIndex
from ..inputs.limits import MAX_BATCH_SIZE, MAX_SAMPLES
from ..ragged import arange, ranges, starts_of
from .base import Plan
from .batches import Batches
from .contract import Objection, Take

_NO_MERGE = Objection(
    "merge",
    "joins batches of Bucketed whatever their lengths, so padding grows and max_tokens does not hold. "
    "Pass merge=1, and accumulate gradients over steps instead.",
)
_NO_DROP = Objection(
    "drop",
    "means that the longest samples are never drawn: Bucketed keeps them in the short last batch, to save padding. "
    'Pass tail="pad" or "pad_full", or truncate the outliers.',
)


class Bucketed(Plan):
    """Every sample once, in a batch with others of similar length, so that little padding is needed.

    Each epoch shuffles the samples of similar length, and then the batches. Pass `batch_size`, `max_tokens` or both.

    Args:
        lengths: The length of each sample. Lengths may be fractions, such as seconds.
        batch_size: The size of one rank's batch. With `max_tokens`, it is only an upper limit.
        max_tokens: The limit on a batch's size times its longest sample. With it, the batches vary in size.
        align: The batches in each run of this many have similar lengths. Pass the number of ranks, so that no rank
            waits for another.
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
        seed: int = 0,
    ) -> None:
        if batch_size is None and max_tokens is None:
            raise ValueError("Bucketed got neither batch_size nor max_tokens. Pass one of them, or both.")
        cap = MAX_BATCH_SIZE if batch_size is None else checked_batch_size(batch_size)
        self._seed, align, lengths = checked_seed(seed), checked_align(align), amounts("lengths", lengths)
        fractions = lengths.dtype.kind == "f" and bool((lengths != np.floor(lengths)).any())
        lengths = lengths.astype(np.float64) + 0.0 if fractions else whole_amounts("lengths", lengths)
        self._bins = ClassIndex(-_bins_of(lengths))  # longest first
        if max_tokens is None:
            self._sizes = np.diff(np.append(np.arange(0, len(lengths), cap), len(lengths))).astype(np.int32)
        else:
            max_tokens = _checked_budget(max_tokens)
            self._sizes = _sizes_within(max_tokens, cap, lengths, self._bins)
        self._same_short_batch = not max_tokens and _longest_are_best_apart(lengths, cap)
        super().__init__(
            "bucketed",
            {
                "lengths": lengths,
                "batch_size": batch_size,
                "max_tokens": max_tokens,
                "seed": self._seed,
                **({"align": align} if align > 1 else {}),
            },
            dataset_size=len(lengths),
            num_batches=len(self._sizes),
            batch_size=None if max_tokens else cap,
            last_batch_size=None if max_tokens else int(self._sizes[-1]),
            align=align,
            objections=[_NO_MERGE._replace(harmless=1 if max_tokens else align), *[_NO_DROP] * self._same_short_batch],
        )

    def for_epoch(self, epoch: int) -> Take:
        key, bins = derive_key("bucketed", self._seed, epoch), self._bins
        samples = shuffled_groups(bins.members, bins.counts, hashes(key, arange(len(bins.counts))))
        sizes = self._sizes.astype(np.int64)
        if self.traits.align > 1:
            order = shuffled_runs(len(self), self.traits.align, key, first_is_last=self._same_short_batch)
        else:
            order = Permutation(len(self), key)(arange(len(self)))
            order = np.append(order[order != 0], 0) if self._same_short_batch else order
        # The short batch comes last. It may be dropped, so it normally holds other lengths in each epoch.
        if self.batch_size:
            sizes[[order[-1], -1]] = sizes[[-1, order[-1]]]
        starts = starts_of(sizes)

        def take(numbers: np.ndarray) -> Batches:
            places = order[numbers]
            return Batches(samples.take(ranges(starts[places], sizes[places])), sizes[places])

        return take


def _checked_budget(max_tokens: Any) -> float:
    if not isinstance(max_tokens, (float, np.floating)):
        return integer("max_tokens", max_tokens, 1, MAX_SAMPLES)
    budget = real("max_tokens", max_tokens, 1e-9, MAX_SAMPLES)
    return int(budget) if budget.is_integer() else budget


def _bins_of(lengths: np.ndarray) -> np.ndarray:
    """A number that rises with the length, and is the same for lengths that are alike."""
    mantissas, exponents = np.frexp(lengths.astype(np.float64))
    if lengths.dtype.kind == "f":
        exponents = np.where(lengths > 0, exponents, exponents.min() - 1).astype(np.int64)
        bins: np.ndarray = (exponents << LIKE_BITS) + (mantissas * 2**LIKE_BITS).astype(np.int64)
    else:
        dropped_bits = np.maximum(exponents - LIKE_BITS, 0).astype(np.int64)
        bins = (dropped_bits << LIKE_BITS) + (lengths >> dropped_bits)
    return bins


def _longest_are_best_apart(lengths: np.ndarray, batch_size: int) -> bool:
    """Whether a few outliers cause so much padding that the one short batch should always hold them."""
    short = len(lengths) % batch_size
    if not short or len(lengths) < batch_size:
        return False
    next_longest = np.partition(lengths, -short - 1)[-short - 1].item()
    saved = (batch_size - short) * (lengths.max().item() - next_longest)
    return bool(saved * WORTH_SAVING > math.fsum(lengths.astype(np.float64).data))


def _sizes_within(max_tokens: float, cap: int, lengths: np.ndarray, bins: ClassIndex) -> np.ndarray:
    """The batch sizes, from the longest bin to the shortest.

    Each size allows for the longest sample of the bin in which the batch starts. So it fits after any shuffle.
    """
    check_fits(lengths, max_tokens)
    longest = np.maximum.reduceat(lengths[bins.members], starts_of(bins.counts))
    sizes, position = [], 0
    for end, length in zip(np.cumsum(bins.counts).tolist(), longest.tolist()):
        size = int(min(cap, max_tokens // length if length else max(1, max_tokens)))
        count = max(0, -(-(end - position) // size))
        sizes.append(np.full(count, size, dtype=np.int32))
        position += count * size
    joined = np.concatenate(sizes)
    joined[-1] -= position - len(lengths)
    return joined
