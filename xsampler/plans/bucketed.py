from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..frozen.constants import LIKE_BITS, WORTH_SAVING
from ..frozen.hashing import derive_key, hashes
from ..frozen.permutation import Permutation, shuffled_groups
from ..inputs.arguments import checked_batch_size, checked_seed, integer, whole_amounts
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
    """Every sample once, beside others of like length, so that little is padding.

    With `max_tokens`, batches vary in size and `size * longest <= max_tokens`; `batch_size` then only caps the size.
    Each epoch shuffles the samples of like length, and then the batches.

    >>> lengths = [2, 9, 2, 10, 2, 2]
    >>> sorted(sorted(lengths[i] for i in batch) for batch in Bucketed(lengths, max_tokens=20).batches(epoch=0))
    [[2, 2, 2, 2], [9, 10]]
    """

    def __init__(
        self, lengths: Any, *, batch_size: int | None = None, max_tokens: int | None = None, seed: int = 0
    ) -> None:
        if batch_size is None and max_tokens is None:
            raise ValueError("Bucketed got neither batch_size nor max_tokens. Pass one of them, or both.")
        cap = MAX_BATCH_SIZE if batch_size is None else checked_batch_size(batch_size)
        self._seed, lengths = checked_seed(seed), whole_amounts("lengths", lengths)
        dropped_bits = np.maximum(np.frexp(lengths.astype(np.float64))[1] - LIKE_BITS, 0).astype(np.int64)
        self._bins = ClassIndex(-((dropped_bits << LIKE_BITS) + (lengths >> dropped_bits)))  # longest first
        if max_tokens is None:
            self._sizes = np.diff(np.append(np.arange(0, len(lengths), cap), len(lengths))).astype(np.int32)
        else:
            max_tokens = integer("max_tokens", max_tokens, 1, MAX_SAMPLES)
            self._sizes = _sizes_within(max_tokens, cap, lengths, self._bins)
        self._same_short_batch = not max_tokens and _longest_are_best_apart(lengths, cap)
        super().__init__(
            "bucketed",
            {"lengths": lengths, "batch_size": batch_size, "max_tokens": max_tokens, "seed": self._seed},
            dataset_size=len(lengths),
            num_batches=len(self._sizes),
            batch_size=None if max_tokens else cap,
            last_batch_size=None if max_tokens else int(self._sizes[-1]),
            objections=[_NO_MERGE, *[_NO_DROP] * self._same_short_batch],
        )

    def for_epoch(self, epoch: int) -> Take:
        key, bins = derive_key("bucketed", self._seed, epoch), self._bins
        samples = shuffled_groups(bins.members, bins.counts, hashes(key, arange(len(bins.counts))))
        order = Permutation(len(self), key)(arange(len(self)))
        sizes = self._sizes.astype(np.int64)
        if self._same_short_batch:
            order = np.append(order[order != 0], 0)
        if self.batch_size:  # The short batch comes last. It may be dropped, so as a rule it is cut at another length.
            sizes[[order[-1], -1]] = sizes[[-1, order[-1]]]
        starts = starts_of(sizes)

        def take(numbers: np.ndarray) -> Batches:
            places = order[numbers]
            return Batches(samples.take(ranges(starts[places], sizes[places])), sizes[places])

        return take


def _longest_are_best_apart(lengths: np.ndarray, batch_size: int) -> bool:
    """Whether a few outliers cause so much padding that the one short batch should always hold them."""
    short = len(lengths) % batch_size
    if not short or len(lengths) < batch_size:
        return False
    next_longest = int(np.partition(lengths, -short - 1)[-short - 1])
    saved = (batch_size - short) * (int(lengths.max()) - next_longest)
    return saved * WORTH_SAVING > math.fsum(lengths.astype(np.float64).data)


def _sizes_within(max_tokens: int, cap: int, lengths: np.ndarray, bins: ClassIndex) -> np.ndarray:
    """Batch sizes along the bins. Each allows for the longest sample of the bin it starts in, so any shuffle fits."""
    worst = int(np.argmax(lengths))
    if lengths[worst] > max_tokens:
        raise ValueError(
            f"Sample {worst} has length {lengths[worst]}, more than max_tokens={max_tokens}. "
            "Raise max_tokens, truncate the sample, or leave it out with Remapped."
        )
    longest = np.maximum.reduceat(lengths[bins.members], starts_of(bins.counts))
    sizes, position = [], 0
    for end, length in zip(np.cumsum(bins.counts).tolist(), longest.tolist()):
        size = min(cap, max_tokens // max(1, length))
        count = max(0, -(-(end - position) // size))
        sizes.append(np.full(count, size, dtype=np.int32))
        position += count * size
    joined = np.concatenate(sizes)
    joined[-1] -= position - len(lengths)
    return joined
