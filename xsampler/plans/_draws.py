"""Drawing from groups without repeats: a group's draws go round and round one shuffle of its samples."""

from __future__ import annotations

import numpy as np

from ..primitives.hashing import derive_key, hashes
from ..primitives.permutation import GroupPermutations
from ..primitives.ragged import arange


class Draws:
    """One epoch's draws from groups that lie end to end. Consecutive draws differ until a group is used up.

    Given `per_epoch`, the draws that a group is sure to get in every epoch, a group keeps its shuffle for a run of
    epochs and goes on where it left off, until it has been covered. Without it, every epoch shuffles anew.
    """

    def __init__(self, sizes: np.ndarray, key: int, epoch: int, per_epoch: np.ndarray | None = None) -> None:
        self._sizes = sizes
        sure = sizes if per_epoch is None else np.where(per_epoch > 0, per_epoch, sizes)
        run_lengths = -(-sizes // sure)
        runs, epochs_into_run = np.divmod(np.int64(epoch), run_lengths)
        self._shuffles = GroupPermutations(sizes, hashes(hashes(derive_key(key, "draws"), arange(len(sizes))), runs))
        self._offsets = epochs_into_run * sure

        # A run's last epoch wraps round to samples that its first epoch drew. It reads its stretch as the columns of
        # a square, so that those who shared a batch then do not share one again.
        wraps = self._offsets + sure > np.maximum(sizes, sure)
        self._side = np.where(wraps, np.sqrt(sure), 1).astype(np.int64)
        self._height = sure // self._side
        self._wraps = bool(wraps.any())

    def __call__(self, groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The sample for each draw number of each group, numbered across all groups. The arguments are flat."""
        if self._wraps:
            row, column = np.divmod(numbers, self._side.take(groups))
            height = self._height.take(groups)
            numbers = np.where(row < height, column * height + row, numbers)
        return self._shuffles(groups, (numbers + self._offsets.take(groups)) % self._sizes.take(groups))

    def in_turns(self, groups: np.ndarray, turns: np.ndarray, size: int) -> np.ndarray:
        """`size` consecutive draws for each turn, end to end."""
        numbers = turns.reshape(-1, 1) * size + arange(size)
        return self(np.repeat(groups.reshape(-1), size), numbers.reshape(-1))
