"""Where a run stands in a plan, and how the plan's batches become steps. None of this needs the batches themselves.

Steps are rows of *seats*, `merge` for each rank. Seat `k` holds the plan's batch `k`. With `split=2`, seats 0 and 1
hold the halves of batch 0, and so on. The `tail` decides what becomes of a step that has seats past the plan's end.
"""

from __future__ import annotations

from typing import NamedTuple

from ..plans.base import Plan
from .updates import Ramp


class Position(NamedTuple):
    """How far all ranks together have come in a plan.

    Attributes:
        epoch: The epoch, from 0.
        batches: How many of the epoch's batches are consumed.
        echoes: How many echoes of the next step are consumed.
        parts: How many parts of the next batch are consumed. Only a stream with `split` stops inside a batch.
        split: How many parts that batch has.
    """

    epoch: int = 0
    batches: int = 0
    echoes: int = 0
    parts: int = 0
    split: int = 1

    def epoch_start(self) -> Position:
        """The position at the start of this epoch."""
        return Position(self.epoch)


class Shape(NamedTuple):
    """All that the number of steps needs from a plan.

    Attributes:
        num_batches: The batches in an epoch.
        short: The size of the last batch if it is short, and otherwise 0.
    """

    num_batches: int
    short: int = 0

    @classmethod
    def of(cls, plan: Plan) -> Shape:
        last = plan.traits.last_batch_size
        return cls(len(plan), last if last and last != plan.batch_size else 0)

    @property
    def full_batches(self) -> int:
        return self.num_batches - bool(self.short)


class Layout(NamedTuple):
    """How the plan's batches become steps, and the steps updates. Without a ramp, each step is an update."""

    world_size: int
    merge: int
    echo: int
    split: int = 1
    ramp: Ramp = ()

    @property
    def width(self) -> int:
        """How many seats a step has."""
        return self.world_size * self.merge

    def of_steps(self) -> Layout:
        """The part that decides the steps."""
        return self._replace(ramp=())

    def seats(self, shape: Shape) -> int:
        """How many seats of an epoch hold real samples."""
        return (shape.num_batches - 1) * self.split + min(self.split, shape.short or self.split)

    def rows_from(self, seat: int, shape: Shape, tail: str, rank: int = 0, origin: int = 0) -> int:
        """How many steps a rank has from this seat on, not counting echoes. An update begins at the batch `origin`."""
        if tail == "drop":
            kept = shape.full_batches - ((shape.full_batches - origin) % self.ramp[0][1] if self.ramp else 0)
            return max(0, (kept * self.split - seat) // self.width)
        left = self.seats(shape) - seat - (rank * self.merge if tail == "uneven" else 0)
        return max(0, -(-left // self.width))

    def in_words(self) -> str:
        echo = f"echo={self.echo}, " * (self.echo > 1)
        return f"world_size={self.world_size}, {echo}merge={self.merge} and split={self.split}"
