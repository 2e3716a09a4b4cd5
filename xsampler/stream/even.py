"""`tail="even"`: how the real samples of an epoch's last step are shared out over all its seats."""

from __future__ import annotations

import functools
import heapq
import math

import numpy as np

from ..algorithms.dealing import edge
from ..plans.base import Plan
from ..ragged import arange, ranges, starts_of
from .pieces import Pieces


def has_own_fillers(plan: Plan) -> bool:
    """Whether a filler batch repeats the rank's previous batch."""
    return {promise.own_fillers for promise in plan.traits.promises} == {True}


def may_be_cut(plan: Plan) -> bool:
    """Whether any piece of a batch, on any rank, keeps what the plan promises."""
    traits = plan.traits
    if traits.deals or any(promise.needs_whole_batches for promise in traits.promises):
        return False
    return has_own_fillers(plan) or all(objection.option != "split" for objection in traits.objections)


def block_size(plan: Plan) -> int:
    """The batches in each aligned block of this size may share a seat. With 0, any batches may."""
    traits = plan.traits
    sizes = [objection.harmless for objection in traits.objections if objection.option == "merge"]
    sizes += [promise.run for promise in traits.promises]
    if traits.align > 1:
        sizes.append(traits.align)
    if not sizes and (plan.batch_size is None or traits.fields):
        return 1  # Something makes these batches differ, and the plan does not say what.
    return functools.reduce(math.gcd, sizes, 0)


def shared_out(real: Pieces, block: int, width: int, unit: int) -> Pieces:
    """The pieces of all seats of one step. The samples stay in order, so the fillers come last.

    Args:
        real: The step's samples, as one piece for each of the plan's batches.
        block: Only the batches in one aligned block of this size may share a seat. With 0, any may.
        width: The number of seats.
        unit: Each block gets a multiple of this many seats, so that `merge` never joins two blocks.
    """
    sizes = real.batches.sizes.astype(np.int64)
    blocks = real.numbers // block if block else np.zeros_like(sizes)
    samples = np.add.reduceat(sizes, np.flatnonzero(np.diff(blocks, prepend=-1)))
    samples = samples[samples > 0]
    seats = _seats_of_blocks(samples.tolist(), width, unit if (samples[:-1] >= unit).all() else 1)

    # Lay the samples end to end. A piece begins where a seat begins, or a batch.
    blocks_of_seats = zip(starts_of(samples), samples, seats.tolist())
    seat_starts = np.concatenate([start + edge(size, count, arange(count)) for start, size, count in blocks_of_seats])
    total = int(samples.sum())
    filled = int(np.searchsorted(seat_starts, total))
    batch_starts = starts_of(sizes)
    places = np.union1d(seat_starts[:filled], batch_starts[sizes > 0])
    counts = np.diff(places, append=total)
    owners = np.searchsorted(seat_starts, places, side="right") - 1

    # Each seat that is still empty gets the last sample as a filler.
    empty = width - filled
    places = np.append(places, np.full(empty, total - 1))
    counts = np.append(counts, np.zeros(empty, dtype=np.int64))
    owners = np.append(owners, filled + arange(empty))

    sources = np.searchsorted(batch_starts, places, side="right") - 1
    batches = real.batches.at(ranges(places, np.maximum(counts, 1)), np.maximum(counts, 1))
    starts = real.starts[sources] + places - batch_starts[sources]
    return Pieces(batches, np.zeros_like(places), owners, real.numbers[sources], starts, counts)


def _seats_of_blocks(samples: list[int], width: int, unit: int) -> np.ndarray:
    """Each spare unit goes to the block with the fullest seats that can fill it. The last block gets the rest.

    >>> _seats_of_blocks([12, 4], width=4, unit=1).tolist()
    [3, 1]
    """
    seats = [unit] * len(samples)
    spare = width - sum(seats)
    fullest = sorted((-count / unit, number) for number, count in enumerate(samples))
    while spare and fullest:
        _, number = heapq.heappop(fullest)
        if samples[number] >= seats[number] + unit:
            seats[number] += unit
            spare -= unit
            heapq.heappush(fullest, (-samples[number] / seats[number], number))
    seats[-1] += spare
    return np.array(seats, dtype=np.int64)
