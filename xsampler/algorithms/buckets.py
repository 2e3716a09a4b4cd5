"""Putting samples of similar length together, for `Bucketed` and `LengthSorted`."""

from __future__ import annotations

import math

import numpy as np

from ..ragged import arange, ranges, starts_of
from .constants import LIKE_BITS, WIDEST_BAND, WORTH_SAVING
from .hashing import derive_key, hashes
from .permutation import shuffled_groups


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


def sizes_within(
    max_tokens: float | None, cap: int, longest: np.ndarray, counts: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The batch sizes, from the longest bin to the shortest, and the number of batches in each band.

    A *band* is some neighbouring batches of one size. That size allows for the longest sample of the bin in which the
    band starts, so it fits after any shuffle. A band takes the rest of that bin. It grows until it has a batch for each
    copy of a sample, or its lengths would differ too much.

    Args:
        max_tokens: The limit on a batch's size times its longest sample, if there is one.
        cap: The limit on a batch's size.
        longest: The longest sample of each bin.
        counts: The number of draws in each bin.
        copies: The most copies of one sample in each bin.
    """
    ends, widths = np.cumsum(counts).tolist(), longest.astype(np.float64)
    reaches = np.searchsorted(-widths, widths / WIDEST_BAND - widths, side="right").tolist()
    sizes, bands, position = [], [], 0
    for number, (end, length, reach) in enumerate(zip(ends, longest.tolist(), reaches)):
        if position < end:
            size = int(min(cap, max_tokens // length if length else max(1, max_tokens))) if max_tokens else cap
            wanted = min(int(copies[number:reach].max()), (ends[reach - 1] - position) // size)
            sizes.append(size)
            bands.append(max(wanted, -(-(end - position) // size)))
            position += bands[-1] * size
    joined = np.repeat(np.array(sizes, dtype=np.int32), bands)
    joined[-1] -= position - ends[-1]
    return joined, np.array(bands, dtype=np.int64)


def dealt_in_bands(draws: np.ndarray, sizes: np.ndarray, bands: np.ndarray, key: int) -> np.ndarray:
    """Batches of these sizes, end to end. Each band's draws are dealt round its batches, which parts their copies.

    Each round is shuffled, or neighbouring batches would be nearly equal. Copies that lie in two rounds keep their
    places, since they could otherwise meet.
    """
    first_rounds = starts_of(np.maximum.reduceat(sizes, starts_of(bands)))
    rounds = ranges(np.repeat(first_rounds, bands), sizes)
    round_edges = np.append(0, np.cumsum(np.bincount(rounds)))
    sample_edges = np.flatnonzero(np.diff(draws, prepend=-1, append=-1))
    starts = sample_edges[np.searchsorted(sample_edges, round_edges[:-1])]
    stops = sample_edges[np.searchsorted(sample_edges, round_edges[1:], side="right") - 1]
    keys, dealt = hashes(derive_key(key, "rounds"), arange(len(starts))), np.empty_like(draws)
    dealt[np.argsort(rounds, kind="stable")] = shuffled_groups(draws, np.maximum(stops - starts, 0), keys, starts)
    return dealt


def by_length(samples: np.ndarray, lengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The samples' places from short to long, in batches of these sizes. A second copy goes to a later batch."""
    places = np.argsort(lengths, kind="stable")
    samples = samples[places]
    if np.diff(np.sort(samples)).all():
        return places
    copies = np.argsort(samples, kind="stable")
    starts = np.flatnonzero(np.diff(samples[copies], prepend=-1))
    order = np.argsort(copies[starts])  # the distinct samples, from short to long
    counts = np.diff(starts, append=len(samples))[order]
    moved = np.empty_like(places)  # A sample's copies keep their order.
    moved[np.argsort(_spread(counts, sizes), kind="stable")] = places[copies[ranges(starts[order], counts)]]
    return moved


def _spread(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Batches of these sizes, end to end, that hold `counts[i]` copies of each item `i`. Early items come first.

    A batch can only take the first items that are left, and those that have a copy for every remaining batch. It looks
    at no others, so the work is not the number of batches times the number of items.
    """
    left, queue, head, batches = counts.copy(), arange(len(counts)), 0, []
    commonest = np.argsort(-counts)
    num_common = np.searchsorted(-counts[commonest], arange(len(sizes)) - len(sizes), side="right").tolist()
    for number, size in enumerate(sizes.tolist()):
        remaining, front, common = len(sizes) - number, queue[head : head + size], commonest[: num_common[number]]
        urgent = common[left[common] >= remaining]
        if len(urgent) or len(front) < size:
            items = np.union1d(front, urgent)
            taken = _taken(left[items], size, remaining)
            batches.append(np.repeat(items, taken))
            left[items] -= taken
        else:
            batches.append(front.copy())
            left[front] -= 1
        kept = front[left[front] > 0]
        head += len(front) - len(kept)
        queue[head : head + len(kept)] = kept
    return np.concatenate(batches)


def _taken(left: np.ndarray, size: int, remaining: int) -> np.ndarray:
    """How many copies of each item a batch takes.

    It is filled in three rounds. First it takes the items that have a copy for every remaining batch. Then it takes one
    copy of each other item, and then any copies.
    """
    taken = np.zeros_like(left)
    for wanted in (left // remaining, np.minimum(left, 1), left):
        more = np.maximum(wanted - taken, 0)
        taken += np.clip(size - taken.sum() - starts_of(more), 0, more)
        if taken.sum() == size:
            break
    return taken
