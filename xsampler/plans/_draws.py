"""Drawing from groups without repeats: a group's draws go round and round one shuffle of its samples."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..primitives.hashing import derive_key, hashes
from ..primitives.permutation import GroupPermutations, shuffled_groups
from ..primitives.ragged import arange, starts_of


class Draws:
    """One epoch's draws from groups that lie end to end. Consecutive draws differ until a group is used up.

    Given `per_epoch`, the draws that a group is sure to get in every epoch, a group keeps its shuffle for a run of
    epochs and goes on where it left off, until it has been covered. Without it, every epoch shuffles anew.

    `members` lists the groups' samples, and is shuffled whole. Without it the samples are numbered across the groups,
    and a large group takes no memory.
    """

    def __init__(
        self, sizes: np.ndarray, members: np.ndarray | None, key: int, epoch: int, per_epoch: np.ndarray | None = None
    ) -> None:
        self._sizes = sizes
        sure = sizes if per_epoch is None else np.where(per_epoch > 0, per_epoch, sizes)
        run_lengths = -(-sizes // sure)
        runs, epochs_into_run = np.divmod(np.int64(epoch), run_lengths)
        keys = hashes(hashes(derive_key(key, "draws"), arange(len(sizes))), runs)
        self._shuffles = GroupPermutations(sizes, keys) if members is None else _looking_up(members, sizes, keys)
        self._offsets = epochs_into_run * sure

        # A run's last epoch wraps round to samples that its first epoch drew. It reads its stretch as the columns of
        # a table about square, so that those who shared a batch then do not share one again.
        wraps = self._offsets + sure > np.maximum(sizes, sure)
        self._width_bits = np.where(wraps, np.frexp(sure.astype(np.float64))[1] // 2, 0).astype(np.int64)
        self._height = sure >> self._width_bits
        self._wraps, self._goes_on = bool(wraps.any()), bool(self._offsets.any())

    def __call__(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The sample for each draw number of each group. The arguments are flat."""
        if self._wraps:
            bits, height = self._width_bits.take(groups), self._height.take(groups)
            row = numbers >> bits
            positions = numbers - np.left_shift(row, bits, out=bits)
            positions *= height
            positions += row
            np.copyto(positions, numbers, where=row >= height)
            numbers = positions
        if self._goes_on:
            numbers = numbers + self._offsets.take(groups)
        return self._shuffles(groups, _modulo(numbers, self._sizes.take(groups)))

    def in_turns(self, groups: np.ndarray, turns: np.ndarray, size: int) -> np.ndarray:
        """`size` consecutive draws for each turn, end to end."""
        numbers = turns.reshape(-1, 1) * size + arange(size)
        return self(np.repeat(groups.reshape(-1), size), numbers.reshape(-1))


def _modulo(numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Division is slow, and few numbers are as much as twice their size. Unsigned, what is below 0 is huge."""
    rest: np.ndarray = numbers - sizes
    np.minimum(rest.view(np.uint64), numbers.view(np.uint64), out=rest.view(np.uint64))
    over = np.flatnonzero(rest >= sizes)
    rest[over] %= sizes.take(over)
    return rest


def _looking_up(
    members: np.ndarray, sizes: np.ndarray, keys: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    shuffled, starts = shuffled_groups(members, sizes, keys), starts_of(sizes)
    return lambda groups, positions: shuffled.take(starts.take(groups) + positions)
