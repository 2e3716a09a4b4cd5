"""Version 2 of `Balanced`, `Mixture` and `PerClass`: `Halving` gives the groups turns, and `Laps` fills the turns."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..ragged import arange
from .constants import PATTERN_TURNS, QUOTA_BITS
from .halving import Halving
from .hash_order import shuffled_rows
from .hashing import derive_key, hashes
from .laps import Laps
from .rounding import ONE, Quotas
from .stretches import Stretches


class Allotment(NamedTuple):
    """For each group: its `turns` in an epoch, and the turns that it had `before`, counted from the epoch `since`."""

    turns: np.ndarray
    before: np.ndarray
    since: np.ndarray


def with_fixed_quotas(quotas: Quotas, key: int, epoch: int, since: np.ndarray) -> Allotment:
    """An epoch's allotment. The quotas' fractions add extra turns in some epochs.

    These are spread over 2**32 epochs in the same way as turns are spread over batches.
    """
    turns = quotas.floors.astype(np.int64)
    before = turns * (epoch - since)
    if quotas.fractions.any():
        over_epochs = Stretches(quotas.fractions, ONE, derive_key(key, "epochs"))

        def extras_before(stop: int) -> np.ndarray:
            extras = over_epochs.before(stop % ONE)
            extras += quotas.fractions.astype(np.int64) * (stop >> QUOTA_BITS)
            return extras

        now = extras_before(epoch)
        turns += extras_before(epoch + 1) - now
        for first in np.unique(since[(since < epoch) & (quotas.fractions > 0)]).tolist():
            before += np.where(since == first, now - extras_before(first), 0)
    return Allotment(turns, before, since)


def last_fresh_start(quotas: Quotas, turns_to_cover: np.ndarray, epoch: int) -> np.ndarray:
    """With fixed quotas, a group begins a new shuffle after as many epochs as are sure to cover it."""
    floors = quotas.floors.astype(np.int64)
    since: np.ndarray = epoch - epoch % np.where(floors > 0, -(-turns_to_cover // np.maximum(floors, 1)), ONE)
    return since


def mixed(
    sizes: np.ndarray,
    members: np.ndarray | None,
    allotment: Allotment,
    length: int,
    turn_size: int,
    key: int,
    epoch: int,
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from batch numbers to their samples, one row for each batch. A turn has `turn_size` samples."""
    turns, before, since = allotment
    most = -(-turns // length) * turn_size  # draws in one batch
    ends_with_batches = ((turns % length == 0) | (turns < length)) & (sizes % np.maximum(most, 1) == 0)
    overhang = np.where(ends_with_batches, 0, np.maximum(most - 1, 0))
    laps = Laps(sizes, members, key, epoch, since, before * turn_size, turns * turn_size, overhang)
    halving, width = Halving(turns, length, key, epoch), int(turns.sum()) // length
    shuffles = _batch_shuffles(width, length, derive_key(key, "places", epoch))

    def rows(batches: np.ndarray) -> np.ndarray:
        groups, firsts, counts = halving.take(batches)
        if turn_size > 1:
            firsts, counts = firsts * turn_size, counts * turn_size
        samples = laps(groups, firsts, counts).reshape(-1, turn_size)
        return samples.take(shuffles(batches), axis=0).reshape(len(batches), -1)

    return rows


def _batch_shuffles(width: int, length: int, key: int) -> Callable[[np.ndarray], np.ndarray]:
    """An order for the turns of some batches that lie end to end. Each turn stays in its batch.

    Sorting every batch would be slow. Each takes one of a few shuffles instead, and reads it from a random place on.
    """
    count = max(1, min(length, PATTERN_TURNS // width))
    twice = np.tile(shuffled_rows(hashes(key ^ (2**64 - 1), arange(count)), width), 2)
    patterns = sliding_window_view(twice, width, axis=1)

    def shuffles(batches: np.ndarray) -> np.ndarray:
        noise = (hashes(key, batches) >> np.uint64(1)).view(np.int64)
        places: np.ndarray = patterns[np.divmod(noise % (count * width), width)]
        places += arange(len(batches))[:, None] * width
        return places

    return shuffles
