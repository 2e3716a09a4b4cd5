"""The samples of some steps, slot by slot, with what is needed to compute their seeds."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from ..environment import warn
from ..plans.batches import Batches
from ..ragged import starts_of

_SAMPLES_KEPT = 1 << 17
_CHUNKS_KEPT = 64


class Pieces(NamedTuple):
    """The samples in some slots. Each array has one entry for each piece.

    A piece comes from one of the plan's batches. A slot holds one piece, unless `tail="even"` has shared out its step.
    """

    batches: Batches
    steps: np.ndarray  # which of the requested steps holds the piece, from 0
    slots: np.ndarray  # which slot of that step holds it, from 0
    numbers: np.ndarray  # which of the plan's batches it comes from
    starts: np.ndarray  # where in that batch its samples begin
    real: np.ndarray  # how many of its samples are not fillers

    def select(self, numbers: np.ndarray) -> Pieces:
        """The pieces with these numbers."""
        return Pieces(self.batches.select(numbers), *(array[numbers] for array in self[1:]))

    def followed_by(self, later: Pieces) -> Pieces:
        return Pieces(Batches.joined([self.batches, later.batches]), *map(np.concatenate, zip(self[1:], later[1:])))

    def joined(self) -> Batches:
        """One batch for each step."""
        return self.batches.resized(self.by_step(self.batches.sizes))

    def by_step(self, counts: np.ndarray) -> np.ndarray:
        """The sum of each step's pieces."""
        several = len(counts) > self.steps[-1] + 1
        return np.add.reduceat(counts, np.flatnonzero(np.diff(self.steps, prepend=-1))) if several else counts


class RecentPieces:
    """The steps that a loader has read lately. The loop comes behind it, and often asks about the same steps.

    Without them, a plan would have to go back to a window that it has left, and lay that out again.
    """

    def __init__(self) -> None:
        self._chunks: list[_Chunk] = []  # The newest is first. Threads share the list, so it is only ever replaced.

    def add(self, steps: range, pieces: Pieces) -> None:
        chunks = [_Chunk(steps, pieces), *self._chunks[: _CHUNKS_KEPT - 1]]
        newer = starts_of(np.array([len(chunk.pieces.batches.indices) for chunk in chunks]))
        self._chunks = chunks[: np.searchsorted(newer, _SAMPLES_KEPT)]

    def of_step(self, index: int) -> Pieces | None:
        return next((chunk.of_step(index) for chunk in self._chunks if index in chunk.steps), None)


class _Chunk:
    def __init__(self, steps: range, pieces: Pieces) -> None:
        self.steps, self.pieces = steps, pieces
        self._select: Callable[[np.ndarray], Batches] | None = None

    def of_step(self, index: int) -> Pieces:
        batches, steps, slots, numbers, starts, real = self.pieces
        select = self._select = self._select or batches.selector()
        own = np.arange(*np.searchsorted(steps, [index - self.steps.start, index - self.steps.start + 1]))
        return Pieces(select(own), np.zeros_like(own), slots[own], numbers[own], starts[own], real[own])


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
