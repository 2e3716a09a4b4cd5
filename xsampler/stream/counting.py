"""How a plan's batches are counted into steps and updates. None of this needs the batches themselves.

Steps are rows of *slots*, `merge` for each rank. Slot `k` holds the plan's batch `k`. With `split=2`, slots 0 and 1
hold the halves of batch 0, and so on. The `tail` decides what becomes of a step that has slots past the plan's end.
Which batches make an update does not depend on the ranks.

A *history* says what earlier epochs really had. It is a list of *segments*. A new segment begins when the length of the
epochs changes, when an epoch is left early, or when another `batches_per_update` would count the earlier updates
differently. Most runs have one segment.
"""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any, NamedTuple, Tuple

from ..arguments import MAX_SAMPLES, MAX_STAGES, checked_batch_size, integer, shown
from ..plans.base import Plan

Ramp = Tuple[Tuple[int, int], ...]  # for each stage, its first update and the batches in an update


def checked_ramp(batches_per_update: Any) -> Ramp:
    if batches_per_update is None:
        return ()
    if not isinstance(batches_per_update, Mapping):
        return ((0, checked_batch_size(batches_per_update, "batches_per_update")),)
    if len(batches_per_update) > MAX_STAGES:
        raise ValueError(f"batches_per_update has more than the limit of {MAX_STAGES:,} stages. Use fewer.")
    stages = {}
    for key, size in batches_per_update.items():
        first = int(key) if isinstance(key, str) and key.isdecimal() else key  # JSON has only text for keys.
        first = integer("A key of batches_per_update", first, 0, MAX_SAMPLES)
        stages[first] = checked_batch_size(size, f"batches_per_update[{first}]")
    if 0 not in stages or len(stages) < len(batches_per_update):
        raise ValueError(
            f"batches_per_update is {shown(batches_per_update)}. Each key is the first update of one stage, and one "
            "key must be 0, as in {0: 16, 1000: 64}."
        )
    ramp = sorted(stages.items())
    return tuple(stage for stage, before in zip(ramp, [(0, 0), *ramp]) if stage[1] != before[1])


def size_of(ramp: Ramp, update: int) -> int:
    """How many batches this update has, unless an epoch's end cuts it."""
    return ramp[bisect.bisect(ramp, (update + 1,)) - 1][1]


class Updates:
    """The updates from one on. An epoch's last update ends with the epoch, and the next epoch begins a new one.

    Args:
        ramp: The sizes of the updates.
        num_batches: The batches in an epoch that can be in an update.
        drops: Whether an epoch's short last update is left out.
        first: The epoch and the batch at which an update begins, and its number.

    >>> updates = Updates(((0, 2), (3, 4)), num_batches=5, drops=False, first=(0, 0, 0))
    >>> [updates.start(number) for number in range(6)]
    [(0, 0), (0, 2), (0, 4), (1, 0), (1, 4), (2, 0)]
    """

    def __init__(self, ramp: Ramp, num_batches: int, drops: bool, first: tuple[int, int, int]) -> None:
        self._num_batches, self._drops = num_batches, drops
        self._places, self._numbers, self._sizes = [first[:2]], [first[2]], [size_of(ramp, first[2])]
        for number, size in ramp:
            if number > first[2]:
                self._places.append(self.start(number))
                self._numbers.append(number)
                self._sizes.append(size)

    def start(self, number: int) -> tuple[int, int]:
        """The epoch and the batch at which an update begins."""
        stage = max(0, bisect.bisect(self._numbers, number) - 1)
        (epoch, batch), size, later = self._places[stage], self._sizes[stage], number - self._numbers[stage]
        if later < self._count(batch, size):
            return epoch, batch + later * size
        epochs, later = divmod(later - self._count(batch, size), max(1, self._count(0, size)))
        return epoch + 1 + epochs, later * size

    def at(self, epoch: int, batch: int) -> tuple[int, range]:
        """The update that holds this batch, and all its batches. Past an epoch's last update, it is the next one."""
        stage = max(0, bisect.bisect(self._places, (epoch, batch)) - 1)
        (since, origin), size, number = self._places[stage], self._sizes[stage], self._numbers[stage]
        if epoch > since:
            number, origin = number + self._count(origin, size) + (epoch - since - 1) * self._count(0, size), 0
        earlier, count = (batch - origin) // size, self._count(origin, size)
        if earlier >= count or batch >= self._num_batches:
            return number + count, range(batch, batch)
        start = origin + earlier * size
        return number + earlier, range(max(0, start), min(start + size, self._num_batches))

    def _count(self, batch: int, size: int) -> int:
        """The updates from this batch to the epoch's end."""
        left = max(0, self._num_batches - batch)
        return left // size if self._drops else -(-left // size)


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
        """How many slots a step has."""
        return self.world_size * self.merge

    def of_steps(self) -> Layout:
        """The part that decides the steps."""
        return self._replace(ramp=())

    def slots(self, shape: Shape) -> int:
        """How many slots of an epoch hold real samples."""
        return (shape.num_batches - 1) * self.split + min(self.split, shape.short or self.split)

    def rows_from(self, slot: int, shape: Shape, tail: str, rank: int = 0, origin: int = 0) -> int:
        """How many steps a rank has from this slot on, not counting echoes. An update begins at the batch `origin`."""
        if tail == "drop":
            kept = shape.full_batches - ((shape.full_batches - origin) % self.ramp[0][1] if self.ramp else 0)
            return max(0, (kept * self.split - slot) // self.width)
        left = self.slots(shape) - slot - (rank * self.merge if tail == "uneven" else 0)
        return max(0, -(-left // self.width))

    def in_words(self) -> str:
        echo = f"echo={self.echo}, " * (self.echo > 1)
        return f"world_size={self.world_size}, {echo}merge={self.merge} and split={self.split}"


class Segment(NamedTuple):
    """A part of a run.

    Attributes:
        shape: That of its plan.
        epoch: The epoch in which it begins.
        batch: The batch at which it begins.
        update: The number of the update that begins there.
        left_at: Where its last epoch was left, if that was before the end. The next segment may be in the same epoch.
    """

    shape: Shape
    epoch: int = 0
    batch: int = 0
    update: int = 0
    left_at: Position | None = None


History = Tuple[Segment, ...]


class Counter:
    """Counts a history's steps and updates. Steps are counted as if the whole run had had this layout."""

    def __init__(self, history: History, layout: Layout, tail: str, rank: int = 0) -> None:
        self.history, self.layout, self.tail, self._rank = history, layout, tail, rank
        segment = self._segment = history[-1]
        self._steps_before_segment = 0
        for earlier, later in zip(history, history[1:]):
            length = self._length(earlier.shape)
            self._steps_before_segment += (later.epoch - earlier.epoch) * length
            if earlier.left_at and earlier.left_at.epoch == later.epoch:
                skipped = self._steps_in_epoch(later.shape, Position(later.epoch, later.batch), later.batch)
                origin = earlier.batch if earlier.epoch == later.epoch else 0
                self._steps_before_segment += self._steps_in_epoch(earlier.shape, earlier.left_at, origin) - skipped
            elif earlier.left_at:
                self._steps_before_segment -= max(0, length - self._steps_in_epoch(earlier.shape, earlier.left_at))
        usable = segment.shape.full_batches if tail == "drop" else segment.shape.num_batches
        first = segment.epoch, segment.batch, segment.update
        self.updates = Updates(layout.ramp, usable, tail == "drop", first) if layout.ramp else None

    def steps_before_epoch(self, epoch: int) -> int:
        return self._steps_before_segment + (epoch - self._segment.epoch) * self._length(self._segment.shape)

    def updates_before(self, position: Position) -> int:
        """How many updates are complete at a position."""
        if self.updates:
            return (
                self.updates.at(position.epoch, position.batches)[0]
                if self._reaches(position)
                else self._segment.update
            )
        if not self._reaches(position):
            return self._steps_before_segment
        return self.steps_before_epoch(position.epoch) + self._steps_in_epoch(self._segment.shape, position)

    def is_inside_update(self, position: Position) -> bool:
        """Whether an update of `batches_per_update` has begun at this position, and has not ended."""
        if not self.updates or not self._reaches(position):
            return False
        batches = self.updates.at(position.epoch, position.batches)[1]
        return bool(batches) and (position.batches, position.parts, position.echoes) != (batches.start, 0, 0)

    def from_here(self, position: Position, shape: Shape) -> History:
        """The history if a new segment begins at this position."""
        place = position.epoch, position.batches
        earlier = list(self.history)
        while earlier and earlier[-1][1:3] >= place and (earlier[-1].left_at or [None])[0] != position.epoch:
            earlier.pop()
        return (*earlier, Segment(shape, *place, self.updates_before(position)))

    def from_batch(self, position: Position, shape: Shape, batch: int) -> History:
        """The history if a plan of this shape goes on from this position, at another batch of the same epoch."""
        later = Segment(shape, position.epoch, batch, self.updates_before(position))
        return (*self.history[:-1], self._segment._replace(left_at=position), later)

    def from_next_epoch(self, position: Position, shape: Shape) -> History:
        """The history if the epoch is left at this position, and a plan of this shape goes on with the next."""
        segment = self._segment
        if not self._reaches(position):
            return (*self.history[:-1], segment._replace(shape=shape))
        whole = position.batches == segment.shape.num_batches
        if whole and shape == segment.shape:
            return self.history
        later = Segment(shape, position.epoch + 1, 0, self.updates_before(position))
        return (*self.history[:-1], segment._replace(left_at=None if whole else position), later)

    def from_epoch_start(self, epoch: int, shape: Shape) -> History:
        """The history if a plan of this shape runs this epoch from its start. Whatever came later is forgotten."""
        kept = [segment for segment in self.history if (segment.epoch, segment.batch) <= (epoch, 0)]
        history = (*kept[:-1], kept[-1]._replace(left_at=None))
        if kept[-1].shape == shape:
            return history
        return Counter(history, self.layout, self.tail).from_here(Position(epoch), shape)

    def _reaches(self, position: Position) -> bool:
        """Whether this position is in the history's latest segment. At an epoch's end, it may not be yet."""
        return position.epoch >= self._segment.epoch

    def _length(self, shape: Shape) -> int:
        return self.layout.rows_from(0, shape, self.tail, self._rank) * self.layout.echo

    def _steps_in_epoch(self, shape: Shape, position: Position, origin: int = 0) -> int:
        layout = self.layout
        slot = position.batches * layout.split + position.parts * layout.split // position.split
        rows = layout.rows_from(0, shape, self.tail) - layout.rows_from(slot, shape, self.tail, 0, origin)
        return rows * layout.echo + position.echoes % layout.echo
