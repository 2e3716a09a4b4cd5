"""The only place where batches are dealt to ranks. `counting.py` says what a slot is."""

from __future__ import annotations

import functools
import heapq
import math
from typing import Any

import numpy as np

from ..algorithms.dealing import edge
from ..plans.base import Plan, full_size, short_batches
from ..plans.contract import Epoch, IndexMap
from ..plans.joining import take_to_join
from ..ragged import arange, ranges, starts_of
from .counting import Layout, Position, Shape
from .pieces import Pieces


def has_own_fillers(plan: Plan) -> bool:
    """Whether a filler batch repeats the rank's previous batch."""
    return {promise.own_fillers for promise in plan.traits.promises} == {True}


def may_be_cut(plan: Plan) -> bool:
    """Whether any piece of a batch, on any rank, keeps what the plan promises."""
    traits = plan.traits
    if traits.deals or any(promise.needs_whole_batches for promise in traits.promises):
        return False
    return has_own_fillers(plan) or all(objection.option != "split" for objection in traits.objections)


def block_size(plan: Plan) -> int:
    """The batches in each aligned block of this size may share a slot. With 0, any batches may."""
    traits = plan.traits
    sizes = [objection.harmless for objection in traits.objections if objection.option == "merge"]
    sizes += [promise.run for promise in traits.promises]
    if not sizes and (plan.batch_size is None or traits.fields):
        return 1  # Something makes these batches differ, and the plan does not say what.
    return functools.reduce(math.gcd, sizes, traits.align if traits.align > 1 else 0)


def shared_out(real: Pieces, block: int, width: int, unit: int) -> Pieces:
    """The pieces of all slots of one step. The samples stay in order, so the fillers come last.

    Args:
        real: The step's samples, as one piece for each of the plan's batches.
        block: Only the batches in one aligned block of this size may share a slot. With 0, any may.
        width: The number of slots.
        unit: Each block gets a multiple of this many slots, so that `merge` never joins two blocks.
    """
    sizes = real.batches.sizes.astype(np.int64)
    blocks = real.numbers // block if block else np.zeros_like(sizes)
    samples = np.add.reduceat(sizes, np.flatnonzero(np.diff(blocks, prepend=-1)))
    samples = samples[samples > 0]
    slots = _slots_of_blocks(samples.tolist(), width, unit if (samples[:-1] >= unit).all() else 1)

    # Lay the samples end to end. A piece begins where a slot begins, or a batch.
    blocks_of_slots = zip(starts_of(samples), samples, slots.tolist())
    slot_starts = np.concatenate([start + edge(size, count, arange(count)) for start, size, count in blocks_of_slots])
    total = int(samples.sum())
    filled = int(np.searchsorted(slot_starts, total))
    batch_starts = starts_of(sizes)
    places = np.union1d(slot_starts[:filled], batch_starts[sizes > 0])
    counts = np.diff(places, append=total)
    owners = np.searchsorted(slot_starts, places, side="right") - 1

    # Each slot that is still empty gets the last sample as a filler.
    empty = width - filled
    places = np.append(places, np.full(empty, total - 1))
    counts = np.append(counts, np.zeros(empty, dtype=np.int64))
    owners = np.append(owners, filled + arange(empty))

    sources = np.searchsorted(batch_starts, places, side="right") - 1
    batches = real.batches.at(ranges(places, np.maximum(counts, 1)), np.maximum(counts, 1))
    starts = real.starts[sources] + places - batch_starts[sources]
    return Pieces(batches, np.zeros_like(places), owners, real.numbers[sources], starts, counts)


def _slots_of_blocks(samples: list[int], width: int, unit: int) -> np.ndarray:
    """Each spare unit goes to the block with the fullest slots that can fill it. The last block gets the rest.

    >>> _slots_of_blocks([12, 4], width=4, unit=1).tolist()
    [3, 1]
    """
    slots = [unit] * len(samples)
    spare = width - sum(slots)
    fullest = sorted((-count / unit, number) for number, count in enumerate(samples))
    while spare and fullest:
        _, number = heapq.heappop(fullest)
        if samples[number] >= slots[number] + unit:
            slots[number] += unit
            spare -= unit
            heapq.heappush(fullest, (-samples[number] / slots[number], number))
    slots[-1] += spare
    return np.array(slots, dtype=np.int64)


class Slots:
    """An epoch's slots, from a position on.

    Attributes:
        width: How many slots a step has.
        count: How many slots of the epoch hold real samples.
        first: The first slot that is still to come.
        skipped: How many samples of that slot were consumed before the resume, with another `split`.
        cuts: Whether any slot holds less than a whole batch.
        pads: Whether slots past the end are filled.
        evens: Whether they would be filled with the step's real samples, and not with whole filler batches.
        even_from: The first slot of the step that is shared out in this way, or None if there is no such step.
    """

    def __init__(self, plan: Plan, layout: Layout, tail: str, position: Position) -> None:
        self._plan, self._layout, self._tail, self._position = plan, layout, tail, position
        self._epoch: Epoch | None = None
        self._deal: IndexMap | None = None
        split = layout.split
        self.width = layout.width
        self.pads = tail == "pad_full" or (tail in ("even", "pad") and layout.world_size > 1)
        self.evens = tail == "even" and self.pads and may_be_cut(plan)
        self.count = layout.slots(Shape.of(plan))
        part, self.skipped = (position.parts, 0) if position.split == split or not position.parts else self._moved()
        self.first = min(self.count, position.batches * split + part)
        self.cuts = split > 1 or self.skipped > 0
        in_last_step = (self.count - self.first) % self.width
        self.even_from = self.count - in_last_step if self.evens and in_last_step else None
        self._even_step: Pieces | None = None

    @property
    def epoch(self) -> Epoch:
        """The opened epoch. It is kept here, because another thread may have moved the plan on to a later epoch."""
        if self._epoch is None:
            self._epoch = self._plan.open_epoch(self._position.epoch)
        return self._epoch

    @property
    def even_step(self) -> Pieces:
        """The pieces of all ranks in the step that is shared out."""
        if self._even_step is None:
            assert self.even_from is not None
            real = self.real_between(self.even_from, self.count)
            block = block_size(self._plan)
            if real.real.any():
                unit = math.gcd(block * self._layout.split, math.gcd(self.width, self.even_from)) if block > 1 else 1
                self._even_step = shared_out(real, block, self.width, unit)
            else:  # The step holds only the empty parts of a batch that has fewer samples than `split`.
                first = self.epoch.take(real.numbers[:1].copy()).cut(arange(1), 1 + arange(1))
                fillers = real.select(arange(1))._replace(batches=first, starts=arange(1))
                self._even_step = fillers.select(np.zeros(self.width, np.int64))._replace(slots=arange(self.width))
        return self._even_step

    def position_of(self, slot: int) -> Position:
        if slot == self.first:
            return self._position
        batches, parts = divmod(slot, self._layout.split) if slot < self.count else (len(self._plan), 0)
        return Position(self._position.epoch, batches, 0, parts, self._layout.split if parts else 1)

    def pieces(self, rows: np.ndarray, rank: int) -> Pieces:
        """What a rank has in these rows. Row 0 begins with the slot `first`."""
        if self.even_from is None or self.first + rows[-1] * self.width < self.even_from:
            return self._as_dealt(rows, rank)
        earlier = int(np.searchsorted(rows, rows[-1]))
        echoes = len(rows) - earlier
        own = np.flatnonzero(self.even_step.slots // self._layout.merge == rank)
        last = self.even_step.select(np.tile(own, echoes))._replace(steps=np.repeat(earlier + arange(echoes), len(own)))
        return self._as_dealt(rows[:earlier], rank).followed_by(last) if earlier else last

    def _as_dealt(self, rows: np.ndarray, rank: int) -> Pieces:
        merge = self._layout.merge
        slots, steps = rows * self.width + (self.first + rank * merge), arange(len(rows))
        if merge > 1:
            slots, steps = (slots[:, None] + arange(merge)).reshape(-1), np.repeat(steps, merge)
        is_real = slots < self.count
        if not self.pads and not is_real.all():
            slots, steps, is_real = slots[is_real], steps[is_real], is_real[is_real]
        numbers, parts = self._dealt(slots)
        if merge > 1 and self._plan.batch_size is None:
            batches = take_to_join(self.epoch.take, numbers, steps, "merge", merge)
        else:
            batches = self.epoch.take(numbers.copy())  # A user's plan may work on the array in place.
        starts = np.zeros_like(numbers)
        if self.cuts:
            starts = edge(batches.sizes, self._layout.split, parts) + self.skipped * (slots == self.first)
            sizes = edge(batches.sizes, self._layout.split, parts + 1) - starts
            # A batch may have fewer samples than parts. An empty part gets the batch's first sample as a filler.
            is_real &= sizes > 0
            starts[sizes == 0] = 0
            batches = batches.cut(starts, np.maximum(sizes, 1))
        pieces = Pieces(batches, steps, (slots - self.first) % self.width, numbers, starts, batches.sizes * is_real)
        return self._topped_up(pieces) if self._tail == "pad_full" else pieces

    def real_between(self, start: int, stop: int) -> Pieces:
        """The real samples of all ranks in a range of slots, as one piece for each of the plan's batches.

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
        return Pieces(batches, np.zeros_like(numbers), np.zeros_like(numbers), numbers, starts, batches.sizes)

    def _moved(self) -> tuple[int, int]:
        """Where a position that was saved with another `split` lies: in which part, and how far into it."""
        size, split = int(self.epoch.take(self._position.batches + arange(1)).sizes[0]), self._layout.split
        done = int(edge(size, self._position.split, self._position.parts))
        edges = edge(size, split, arange(split + 1))
        part = int(np.searchsorted(edges, done, side="right")) - 1
        return part, done - int(edges[part])

    def _dealt(self, slots: np.ndarray) -> tuple[np.ndarray, Any]:
        """The batch in each slot, and which part of it."""
        deal, split = self.epoch.deal, self._layout.split
        if has_own_fillers(self._plan):  # A filler from the epoch's start would make the rank load other files.
            slots = slots - self.width * ((slots >= self.count) & (slots >= self.width))
        if deal is None or self.width <= split:
            return (slots % self.count, 0) if split == 1 else np.divmod(slots % self.count, split)
        if self._deal is None:
            self._deal = deal(self._position.batches, self.width // split)
        return self._deal(slots // split), slots % split

    def _topped_up(self, pieces: Pieces) -> Pieces:
        """Short slots are filled from the epoch's first batch."""
        size = full_size(self._plan)
        assert size
        lacks = size // self._layout.split - pieces.batches.sizes
        if not lacks.any():
            return pieces
        several_short = self.cuts or short_batches(self._plan)
        for slot in np.flatnonzero((np.diff(pieces.steps) == 0) & (pieces.real[1:] > 0)) if several_short else ():
            lacks[slot], lacks[slot + 1] = 0, lacks[slot] + lacks[slot + 1]  # No filler may precede a real sample.
        return pieces._replace(batches=pieces.batches.topped_up(lacks, self.epoch.take(arange(1))))
