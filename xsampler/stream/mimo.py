from __future__ import annotations

import numpy as np

from ..algorithms.hashing import derive_key, hashes
from ..algorithms.permutation import shuffled_rows
from ..arguments import checked_batch_size, checked_seed, real
from ..ragged import arange
from .step import Step, checked_step


class Mimo:
    """Which samples of a loaded batch each member of a MIMO network sees (Havasi et al., 2021).

    It rearranges a batch after loading, so nothing is decoded twice, and you choose which columns to gather.

    Args:
        members: The number of members, each of which has its own input.
        batch_repetitions: How many times each member sees each sample of the batch.
        input_repetition: The fraction of the rows, from 0 to 1, in which all members see the same sample.
        seed: It decides every random choice.

    >>> from xsampler import Sequential, Stream
    >>> step = Stream(Sequential(8, batch_size=4)).step(0)
    >>> positions = Mimo(members=3, batch_repetitions=2).positions(4, step)
    >>> positions.shape, sorted(positions[:, 0].tolist())
    ((8, 3), [0, 0, 1, 1, 2, 2, 3, 3])
    """

    def __init__(
        self, members: int, *, batch_repetitions: int = 1, input_repetition: float = 0.0, seed: int = 0
    ) -> None:
        self._members = checked_batch_size(members, "members")
        self._batch_repetitions = checked_batch_size(batch_repetitions, "batch_repetitions")
        self._input_repetition = real("input_repetition", input_repetition, 0, 1)
        self._seed = checked_seed(seed)

    def positions(self, batch_size: int, step: Step) -> np.ndarray:
        """An `int64` array of shape `(batch_size * batch_repetitions, members)`, new for each epoch, step and rank.

        Each column holds each position `batch_repetitions` times. The last `round(rows * input_repetition)` rows are
        the same for all members.

        Args:
            batch_size: The number of samples in the loaded batch.
            step: The step of that batch.
        """
        batch_size, step = checked_batch_size(batch_size), checked_step(step)
        rows = batch_size * self._batch_repetitions
        checked_batch_size(rows * self._members, "batch_size * batch_repetitions * members")
        keys = hashes(derive_key("mimo", self._seed, step.epoch, step.index, step.rank), arange(self._members + 1))
        shared = shuffled_rows(keys[:1], rows)[0] % batch_size
        own = rows - round(rows * self._input_repetition)
        positions = np.repeat(shared[:, None], self._members, axis=1)
        if own:
            positions[:own] = shared[shuffled_rows(keys[1:], own).T]
        return positions
