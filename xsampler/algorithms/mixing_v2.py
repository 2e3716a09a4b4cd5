"""Version 2 of `Balanced`, `Mixture` and `PerClass`: `Halving` gives the groups turns, and `Laps` fills the turns."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..ragged import arange
from .constants import PATTERN_TURNS, QUOTA_BITS
from .halving import Halving
from .hashing import derive_key, hashes
from .laps import Laps
from .permutation import shuffled_rows
from .rounding import ONE, Quotas
from .stretches import Stretches


class Allotment(NamedTuple):
    """For each group: its `turns` in an epoch, and the turns that it had `before`, counted from the epoch `since`."""

    turns: np.ndarray
    before: np.ndarray
    since: np.ndarray


class FixedAllotments:
    """Each epoch's allotment, if the quotas never change. Their fractions add extra turns in some epochs.

    These are spread over 2**32 epochs in the same way as turns are spread over batches.

    A group begins a new shuffle after as many epochs as are sure to give it `turns_to_cover` turns. If that argument is
    None, the counts never start again. They are then Python integers, which cannot overflow.
    """

    def __init__(self, quotas: Quotas, key: int, turns_to_cover: np.ndarray | None) -> None:
        self._quotas, self._key, self._to_cover = quotas, derive_key(key, "epochs"), turns_to_cover
        self._recent: tuple[np.ndarray, np.ndarray] | None = None  # the latest `since`, and the extra turns before it

    def of_epoch(self, epoch: int) -> Allotment:
        turns = self._quotas.floors.astype(np.int64)
        since = np.zeros(len(turns), dtype=object)
        if self._to_cover is not None:
            since = epoch - epoch % np.where(turns > 0, -(-self._to_cover // np.maximum(turns, 1)), ONE)
        before = turns * (epoch - since)
        if self._quotas.fractions.any():
            at_start, now, after = self._extras_before(since.astype(np.int64), epoch)
            turns += after - now
            before += now - at_start
        return Allotment(turns, before, since)

    def _extras_before(self, since: np.ndarray, epoch: int) -> np.ndarray:
        """Each group's extra turns before its epoch `since`, before this epoch, and before the next one."""
        fractions, (known_since, known) = self._quotas.fractions, self._recent or (-1, 0)
        # Each distinct epoch costs work for every group. In training, most groups have the `since` that they had.
        is_known = (since == known_since) | (fractions == 0)
        stops = np.stack(np.broadcast_arrays(np.where(is_known, epoch, since), np.int64(epoch), np.int64(epoch + 1)))
        extras: np.ndarray = Stretches(fractions, ONE, self._key).before(stops % ONE)
        extras += fractions.astype(np.int64) * (stops >> QUOTA_BITS)
        np.copyto(extras[0], known, where=is_known)
        self._recent = since, extras[0].copy()
        return extras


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
