"""What some steps hold, seat by seat, with all that is needed to find their seeds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..plans.batches import Batches


class Pieces(NamedTuple):
    """The samples in some seats. Each array has one entry for each seat."""

    batches: Batches
    steps: np.ndarray  # which of the steps that were asked for the seat is in, from 0
    numbers: np.ndarray  # which of the plan's batches it holds
    starts: np.ndarray  # where in that batch its samples begin
    real: np.ndarray  # how many of its samples are not fillers

    def joined(self, values: np.ndarray) -> Batches:
        """One batch for each step, of these values, which has one for each sample."""
        sizes = self.batches.sizes
        if len(sizes) > self.steps[-1] + 1:
            sizes = np.add.reduceat(sizes, np.flatnonzero(np.diff(self.steps, prepend=-1)))
        return Batches(values, sizes)


class Part(NamedTuple):
    """One of the plan's batches inside a step: the `rows` of the step's batch that hold it, and its `seed`."""

    rows: slice
    seed: int

    def rng(self) -> np.random.RandomState:
        """A new generator for work on the whole of this batch, such as mixup."""
        return np.random.RandomState(self.seed)
