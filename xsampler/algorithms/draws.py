"""Drawing from groups without repeats: a group's draws go lap after lap through one shuffle of its samples."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..ragged import arange, starts_of
from .constants import LONGEST_STRIDDEN, STRIDES
from .hashing import derive_key, hashes
from .permutation import GroupPermutations, shuffled_groups


class Draws:
    """One epoch's draws from groups that lie end to end. A batch's draws differ, unless the group is too small.

    `members` lists the groups' samples, and is shuffled whole. Without it the samples are numbered across the groups,
    and a large group takes no memory.

    A batch takes consecutive draws from a group: `per_batch` of them if `exact`, or else at most that many.
    `per_epoch` is how many draws each group is sure to get in every epoch. With it, a group keeps its shuffle for
    several epochs and goes on where it left off, until it has been covered. Without it, every epoch shuffles anew.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        members: np.ndarray | None,
        key: int,
        epoch: int,
        per_batch: np.ndarray | int,
        exact: np.ndarray | bool = True,
        per_epoch: np.ndarray | None = None,
    ) -> None:
        self._sizes, self._lap_key = sizes, derive_key(key, "laps", epoch)
        sure = sizes if per_epoch is None else np.where(per_epoch > 0, per_epoch, sizes)
        epochs_a_shuffle = -(-sizes // sure)
        shuffles, epochs_into_shuffle = np.divmod(np.int64(epoch), epochs_a_shuffle)
        keys = hashes(hashes(derive_key(key, "draws"), arange(len(sizes))), shuffles)
        self._shuffles = GroupPermutations(sizes, keys) if members is None else _looking_up(members, sizes, keys)
        self._offsets = epochs_into_shuffle * sure

        # A shuffle's last epoch comes back to samples that its first epoch drew. It writes its part into a nearly
        # square table, and reads that by columns. So samples that shared a batch then do not share one again.
        wraps = self._offsets + sure > np.maximum(sizes, sure)
        self._width_bits = np.where(wraps, np.frexp(sure.astype(np.float64))[1] // 2, 0).astype(np.int64)
        self._height = sure >> self._width_bits
        self._wraps, self._goes_on = bool(wraps.any()), bool(self._offsets.any())

        # Later laps are reordered too. If a batch can hold the ends of two laps, each half of the group is reordered on
        # its own. So one lap's end and the next lap's start share no sample. If a batch takes more than half of the
        # group, the order stays as it is.
        crosses = np.logical_not(exact) | (sizes % np.maximum(per_batch, 1) > 0)
        self._halves = np.where(crosses, sizes // 2, 0)
        self._reordered = ~crosses | (per_batch - 1 <= sizes // 2)

    def __call__(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The sample for each draw number of each group. The arguments are flat, and `numbers` is overwritten."""
        if self._wraps:
            bits, height = self._width_bits.take(groups), self._height.take(groups)
            row = numbers >> bits
            positions = numbers - np.left_shift(row, bits, out=bits)
            positions *= height
            positions += row
            np.copyto(numbers, positions, where=row < height)
        sizes = self._sizes.take(groups)
        later = np.flatnonzero(numbers >= sizes)
        if len(later):
            numbers[later] = self._in_later_laps(groups.take(later), numbers.take(later), sizes.take(later))
        if self._goes_on:
            numbers += self._offsets.take(groups)
            unsigned = numbers.view(np.uint64)  # Modulo without division: as unsigned, a negative number is huge.
            np.minimum(unsigned, np.subtract(numbers, sizes, out=sizes).view(np.uint64), out=unsigned)
        return self._shuffles(groups, numbers)

    def in_turns(self, groups: np.ndarray, turns: np.ndarray, size: int) -> np.ndarray:
        """`size` consecutive draws for each turn, end to end."""
        numbers = turns.reshape(-1, 1) * size + arange(size)
        return self(np.repeat(groups.reshape(-1), size), numbers.reshape(-1))

    def _in_later_laps(self, groups: np.ndarray, numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Each lap goes through the shuffle by its own strides, so that a sample gets new neighbours."""
        laps, positions = np.divmod(numbers, sizes)
        halves = self._halves.take(groups)
        second = positions >= halves
        first, length = halves * second, np.where(second, sizes - halves, halves)
        noise = hashes(hashes(self._lap_key, groups), 2 * laps + second)
        moved = _stridden(positions - first, length, noise)
        # With one stride, some pairs would never meet. A second stride, without the last place, lets them meet.
        moved = np.where(moved < length - 1, _stridden(moved, np.maximum(length - 1, 1), hashes(0, noise)), moved)
        return np.where(self._reordered.take(groups), first + moved, positions)


def _stridden(positions: np.ndarray, lengths: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A permutation for each length: a random start, and a stride that shares no factor with it."""
    starts = (noise >> np.uint64(2)).view(np.int64)
    strides = STRIDES.take((starts >> 46) * len(STRIDES) >> 16)
    strides[(lengths % strides == 0) | (lengths > LONGEST_STRIDDEN)] = 1
    moved: np.ndarray = (positions * strides + starts) % lengths
    return moved


def _looking_up(
    members: np.ndarray, sizes: np.ndarray, keys: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    shuffled, starts = shuffled_groups(members, sizes, keys), starts_of(sizes)
    return lambda groups, positions: shuffled.take(starts.take(groups) + positions)
