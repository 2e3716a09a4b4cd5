"""The only place where batches are dealt. `layout.py` says what a seat is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..frozen.dealing import edge
from ..plans.base import Plan
from ..plans.contract import Epoch, IndexMap
from ..plans.joining import take_to_join
from ..ragged import arange
from .layout import Layout, Position, Shape
from .pieces import Pieces


class Seats:
    """An epoch's seats, from a position on.

    Attributes:
        width: How many seats a step has.
        count: How many seats of the epoch hold real samples.
        first: The first seat that is still to come.
        skipped: How many samples of that seat were consumed before the resume, with another `split`.
        cuts: Whether any seat holds less than a whole batch.
        pads: Whether seats past the end get fillers.
    """

    def __init__(self, plan: Plan, layout: Layout, tail: str, position: Position) -> None:
        self._plan, self._layout, self._tail, self._position = plan, layout, tail, position
        self._epoch: Epoch | None = None
        self._deal: IndexMap | None = None
        split = layout.split
        self.width = layout.width
        self.pads = tail == "pad_full" or (tail == "pad" and layout.world_size > 1)
        self.count = layout.seats(Shape.of(plan))
        part, self.skipped = (position.parts, 0) if position.split == split or not position.parts else self._moved()
        self.first = min(self.count, position.batches * split + part)
        self.cuts = split > 1 or self.skipped > 0
        self._stays_in_its_files = {promise.name for promise in plan.traits.promises} == {"few files"}

    @property
    def epoch(self) -> Epoch:
        """The opened epoch. It is kept here, because another thread may have moved the plan on to a later epoch."""
        if self._epoch is None:
            self._epoch = self._plan.open_epoch(self._position.epoch)
        return self._epoch

    def position_of(self, seat: int) -> Position:
        if seat == self.first:
            return self._position
        batches, parts = divmod(seat, self._layout.split) if seat < self.count else (len(self._plan), 0)
        return Position(self._position.epoch, batches, 0, parts, self._layout.split if parts else 1)

    def pieces(self, rows: np.ndarray, rank: int) -> Pieces:
        """What a rank has in these rows. Row 0 begins with the seat `first`."""
        merge = self._layout.merge
        seats, steps = rows * self.width + (self.first + rank * merge), arange(len(rows))
        if merge > 1:
            seats, steps = (seats[:, None] + arange(merge)).reshape(-1), np.repeat(steps, merge)
        is_real = seats < self.count
        if not self.pads and not is_real.all():
            seats, steps, is_real = seats[is_real], steps[is_real], is_real[is_real]
        numbers, parts = self._dealt(seats)
        if merge > 1 and self._plan.batch_size is None:
            batches = take_to_join(self.epoch.take, numbers, steps, "merge", merge)
        else:
            batches = self.epoch.take(numbers.copy())  # A user's plan may work on the array in place.
        starts = np.zeros_like(numbers)
        if self.cuts:
            starts = edge(batches.sizes, self._layout.split, parts) + self.skipped * (seats == self.first)
            sizes = edge(batches.sizes, self._layout.split, parts + 1) - starts
            # A batch may have fewer samples than parts. An empty part gets the batch's first sample as a filler.
            is_real &= sizes > 0
            starts[sizes == 0] = 0
            batches = batches.cut(starts, np.maximum(sizes, 1))
        pieces = Pieces(batches, steps, numbers, starts, batches.sizes * is_real)
        return self._topped_up(pieces) if self._tail == "pad_full" else pieces

    def real_between(self, start: int, stop: int) -> Pieces:
        """The real samples of all ranks in a range of seats, as one piece for each of the plan's batches.

        A plan deals only within a step, so a range of whole steps holds the same batches however they are dealt.
        """
        split, stop = self._layout.split, min(stop, self.count)
        numbers = start // split + arange(-(-stop // split) - start // split)
        batches, starts = self.epoch.take(numbers.copy()), np.zeros_like(numbers)
        if self.cuts:
            ends = batches.sizes.astype(np.int64)
            starts[0] = edge(ends[0], split, start % split) + self.skipped * (start == self.first)
            ends[-1] = edge(ends[-1], split, (stop - 1) % split + 1)
            batches = batches.cut(starts, ends - starts)
        return Pieces(batches, np.zeros_like(numbers), numbers, starts, batches.sizes)

    def _moved(self) -> tuple[int, int]:
        """Where a position that was saved with another `split` lies: in which part, and how far into it."""
        size, split = int(self.epoch.take(self._position.batches + arange(1)).sizes[0]), self._layout.split
        done = int(edge(size, self._position.split, self._position.parts))
        edges = edge(size, split, arange(split + 1))
        part = int(np.searchsorted(edges, done, side="right")) - 1
        return part, done - int(edges[part])

    def _dealt(self, seats: np.ndarray) -> tuple[np.ndarray, Any]:
        """The batch in each seat, and which part of it."""
        deal, split = self.epoch.deal, self._layout.split
        if self._stays_in_its_files:  # A filler from the epoch's start would make the rank load other files.
            seats = seats - self.width * ((seats >= self.count) & (seats >= self.width))
        if deal is None or self.width <= split:
            return (seats % self.count, 0) if split == 1 else np.divmod(seats % self.count, split)
        if self._deal is None:
            self._deal = deal(self._position.batches, self.width // split)
        return self._deal(seats // split), seats % split

    def _topped_up(self, pieces: Pieces) -> Pieces:
        """Short seats are filled from the epoch's first batch."""
        assert self._plan.batch_size
        lacks = self._plan.batch_size // self._layout.split - pieces.batches.sizes
        if not lacks.any():
            return pieces
        for seat in np.flatnonzero((np.diff(pieces.steps) == 0) & (pieces.real[1:] > 0)) if self.cuts else ():
            lacks[seat], lacks[seat + 1] = 0, lacks[seat] + lacks[seat + 1]  # No filler may precede a real sample.
        return pieces._replace(batches=pieces.batches.topped_up(lacks, self.epoch.take(arange(1))))
