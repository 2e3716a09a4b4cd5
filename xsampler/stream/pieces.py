"""The samples of some steps, seat by seat, with what is needed to compute their seeds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..plans.batches import Batches


class Pieces(NamedTuple):
    """The samples in some seats. Each array has one entry for each seat."""

    batches: Batches
    steps: np.ndarray  # which of the requested steps holds the seat, from 0
    numbers: np.ndarray  # which of the plan's batches it holds
    starts: np.ndarray  # where in that batch its samples begin
    real: np.ndarray  # how many of its samples are not fillers

    def joined(self, values: np.ndarray) -> Batches:
        """Cut `values`, which has one entry for each sample, into one batch for each step."""
        sizes = self.batches.sizes
        if len(sizes) > self.steps[-1] + 1:
            sizes = np.add.reduceat(sizes, np.flatnonzero(np.diff(self.steps, prepend=-1)))
        return Batches(values, sizes)


class Part(NamedTuple):
    """One of the plan's batches inside a step. With `merge`, a step has several.

    Attributes:
        rows: The rows of the step's batch that hold it.
        seed: The seed of `rng()`.
    """

    rows: slice
    seed: int

    def rng(self) -> np.random.RandomState:
        """A new generator for work on the whole of this batch, such as mixup."""
        return np.random.RandomState(self.seed)
