"""Putting samples of similar length together, for `Bucketed` and `LengthSorted`."""

from __future__ import annotations

import math

import numpy as np

from ..inputs.class_index import ClassIndex
from ..ragged import starts_of
from .constants import LIKE_BITS, WORTH_SAVING


def bins_of(lengths: np.ndarray) -> np.ndarray:
    """A number that rises with the length, and is the same for lengths that are alike."""
    mantissas, exponents = np.frexp(lengths.astype(np.float64))
    if lengths.dtype.kind == "f":
        exponents = np.where(lengths > 0, exponents, exponents.min() - 1).astype(np.int64)
        bins: np.ndarray = (exponents << LIKE_BITS) + (mantissas * 2**LIKE_BITS).astype(np.int64)
    else:
        dropped_bits = np.maximum(exponents - LIKE_BITS, 0).astype(np.int64)
        bins = (dropped_bits << LIKE_BITS) + (lengths >> dropped_bits)
    return bins


def longest_are_best_apart(lengths: np.ndarray, batch_size: int) -> bool:
    """Whether a few outliers cause so much padding that the one short batch should always hold them."""
    short = len(lengths) % batch_size
    if not short or len(lengths) < batch_size:
        return False
    next_longest = np.partition(lengths, -short - 1)[-short - 1].item()
    saved = (batch_size - short) * (lengths.max().item() - next_longest)
    return bool(saved * WORTH_SAVING > math.fsum(lengths.astype(np.float64).data))


def sizes_within(max_tokens: float, cap: int, lengths: np.ndarray, bins: ClassIndex) -> np.ndarray:
    """The batch sizes, from the longest bin to the shortest.

    Each size allows for the longest sample of the bin in which the batch starts. So it fits after any shuffle.
    """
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


def by_length(samples: np.ndarray, lengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The samples' places from short to long, in batches of these sizes. A second copy goes to a later batch."""
    places = np.argsort(lengths, kind="stable")
    samples = samples[places]
    if np.diff(np.sort(samples)).all():
        return places
    distinct, firsts, left = np.unique(samples, return_index=True, return_counts=True)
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
    moved = np.empty_like(places)  # A sample's copies keep their order.
    moved[np.argsort(np.concatenate(batches), kind="stable")] = places[np.argsort(samples, kind="stable")]
    return moved
