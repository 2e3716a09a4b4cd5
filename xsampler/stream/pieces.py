"""The samples of some steps, seat by seat, with what is needed to compute their seeds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..plans.batches import Batches
from ..system.stack import warn


class Pieces(NamedTuple):
    """The samples in some seats. Each array has one entry for each seat."""

    batches: Batches
    steps: np.ndarray  # which of the requested steps holds the seat, from 0
    numbers: np.ndarray  # which of the plan's batches it holds
    starts: np.ndarray  # where in that batch its samples begin
    real: np.ndarray  # how many of its samples are not fillers

    def joined(self) -> Batches:
        """One batch for each step."""
        return self.batches.resized(self.by_step(self.batches.sizes))

    def by_step(self, counts: np.ndarray) -> np.ndarray:
        """The sum of each step's seats."""
        several = len(counts) > self.steps[-1] + 1
        return np.add.reduceat(counts, np.flatnonzero(np.diff(self.steps, prepend=-1))) if several else counts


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


class CutPart(Part):
    """A part of one of the plan's batches, which `split` has cut."""

    def rng(self) -> np.random.RandomState:
        warn(
            "With split, each part of a batch gets the same generator, and mixup can pair only that part's samples. So "
            "the result is not that of a run without split. Do such work on each sample, with the seed of its draw."
        )
        return super().rng()
