"""What earlier epochs really had, so that steps and updates are counted truly after a change.

A history is a list of *eras*. A new era begins when the length of the epochs changes, when an epoch is left early, or
when another `batches_per_update` would count the earlier updates differently. Most runs have one era.
"""

from __future__ import annotations

from typing import NamedTuple, Tuple

from .layout import Layout, Position, Shape
from .updates import Updates


class Era(NamedTuple):
    """A part of a run.

    Attributes:
        shape: That of its plan.
        epoch: The epoch in which it begins.
        batch: The batch at which it begins.
        update: The number of the update that begins there.
        left_at: Where its last epoch was left, if that was before the end.
    """

    shape: Shape
    epoch: int = 0
    batch: int = 0
    update: int = 0
    left_at: Position | None = None


History = Tuple[Era, ...]


class Counter:
    """Counts a history's steps and updates. Steps are counted as if the whole run had had this layout."""

    def __init__(self, history: History, layout: Layout, tail: str, rank: int = 0) -> None:
        self.history, self._layout, self._tail, self._rank = history, layout, tail, rank
        era = self._era = history[-1]
        self._steps_before_era = 0
        for earlier, later in zip(history, history[1:]):
            length = self._length(earlier.shape)
            self._steps_before_era += (later.epoch - earlier.epoch) * length
            if earlier.left_at:
                self._steps_before_era -= max(0, length - self._steps_in_epoch(earlier.shape, earlier.left_at))
        usable = era.shape.full_batches if tail == "drop" else era.shape.num_batches
        first = era.epoch, era.batch, era.update
        self.updates = Updates(layout.ramp, usable, tail == "drop", first) if layout.ramp else None

    def steps_before_epoch(self, epoch: int) -> int:
        return self._steps_before_era + (epoch - self._era.epoch) * self._length(self._era.shape)

    def updates_before(self, position: Position) -> int:
        """How many updates are complete at a position."""
        if self.updates:
            return self.updates.at(position.epoch, position.batches)[0] if self._reaches(position) else self._era.update
        if not self._reaches(position):
            return self._steps_before_era
        return self.steps_before_epoch(position.epoch) + self._steps_in_epoch(self._era.shape, position)

    def is_inside_update(self, position: Position) -> bool:
        """Whether an update of `batches_per_update` has begun at this position, and has not ended."""
        if not self.updates or not self._reaches(position):
            return False
        batches = self.updates.at(position.epoch, position.batches)[1]
        return bool(batches) and (position.batches, position.parts, position.echoes) != (batches.start, 0, 0)

    def from_here(self, position: Position, shape: Shape) -> History:
        """The history if a new era begins at this position."""
        place = position.epoch, position.batches
        earlier = [era for era in self.history if (era.epoch, era.batch) < place]
        return (*earlier, Era(shape, *place, self.updates_before(position)))

    def from_next_epoch(self, position: Position, shape: Shape) -> History:
        """The history if the epoch is left at this position, and a plan of this shape goes on with the next."""
        era = self._era
        if not self._reaches(position):
            return (*self.history[:-1], era._replace(shape=shape))
        whole = position.batches == era.shape.num_batches
        if whole and shape == era.shape:
            return self.history
        later = Era(shape, position.epoch + 1, 0, self.updates_before(position))
        return (*self.history[:-1], era._replace(left_at=None if whole else position), later)

    def from_epoch_start(self, epoch: int, shape: Shape) -> History:
        """The history if a plan of this shape runs this epoch from its start. Whatever came later is forgotten."""
        kept = [era for era in self.history if (era.epoch, era.batch) <= (epoch, 0)]
        history = (*kept[:-1], kept[-1]._replace(left_at=None))
        if kept[-1].shape == shape:
            return history
        return Counter(history, self._layout, self._tail).from_here(Position(epoch), shape)

    def _reaches(self, position: Position) -> bool:
        """False at the end of the epoch before the last era. A position stays there until the next epoch is set."""
        return position.epoch >= self._era.epoch

    def _length(self, shape: Shape) -> int:
        return self._layout.rows_from(0, shape, self._tail, self._rank) * self._layout.echo

    def _steps_in_epoch(self, shape: Shape, position: Position) -> int:
        layout = self._layout
        seat = position.batches * layout.split + position.parts * layout.split // position.split
        rows = layout.rows_from(0, shape, self._tail) - layout.rows_from(seat, shape, self._tail)
        return rows * layout.echo + position.echoes % layout.echo
