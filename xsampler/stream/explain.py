"""What was really trained. Each leg of the past is dealt again, with the plan, the layout and the bans that it had."""

from __future__ import annotations

import functools
import sys
import time
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..plans.base import Plan, held_in_memory
from ..plans.batches import samples_spanned
from .bans import Banned, indices_in
from .counting import Counter, Position
from .past import Leg, Past
from .share import Share

_SECONDS_BETWEEN_REPORTS = 0.5
_SAMPLES_AT_ONCE = 1 << 19


class Entry(NamedTuple):
    """One sample that was trained, as `sampler.explain` lists it.

    Attributes:
        update: Its `step.update`.
        epoch: Its `step.epoch`.
        rank: The rank that had it.
        index: Its index in today's dataset. After a blend that moved its source, it had another index then.
        span: The slice of its tokens, or None for the whole sample.
        source: In a blend, the number that its child has today. Otherwise None.
        index_in_source: In a blend, its index in that child's dataset. Otherwise None.
    """

    update: int
    epoch: int
    rank: int
    index: int  # type: ignore[assignment]
    span: slice | None
    source: int | None
    index_in_source: int | None


def of_update(now: Share, past: Past, update: int) -> list[Entry]:
    """`now` begins where the training has come to. `past` has all legs, the current one too."""
    replays = _replays(now.plan, past)
    done = Counter(now.counter.history, now.layout, now.tail).updates_before(now.position)
    if not past.whole and update < (replays[0].updates.start if replays else done):
        raise _unknown(now.plan, past)
    entries = [entry for replay in replays if update in replay.updates for entry in replay.of_update(update)]
    if any(entry.index < 0 for entry in entries):
        raise _gone(update)
    if not entries and update >= done:
        raise ValueError(
            f"Update {update} has not been trained. Pass a number below {done}, or use a later checkpoint."
        )
    return entries


def of_sample(plan: Plan, past: Past, sample: int) -> list[Entry]:
    if not past.whole:
        raise _unknown(plan, past)
    replays = _replays(plan, past)
    with _Progress(sum(len(batches) for replay in replays for _, batches in replay.epochs())) as progress:
        return [entry for replay in replays for entry in replay.of_sample(sample, progress)]


def _replays(plan: Plan, past: Past) -> list[_Replay]:
    replays = []
    recall = functools.lru_cache(1)(lambda n: plan if n is None else plan._recalled(past.legs[n].memo))
    changed = None  # the next leg at whose end the plan changed
    for number, leg in reversed(list(enumerate(past.legs))):
        changed = changed if leg.memo is None else number
        replays.append(_Replay(plan, past, leg, functools.partial(recall, changed)))
    return replays[::-1]


class _Replay:
    """One leg. Its plan is built only when its batches are needed."""

    def __init__(self, today: Plan, past: Past, leg: Leg, recall: Callable[[], Plan]) -> None:
        self._today, self._past, self._leg, self._recall = today, past, leg, recall
        self._counter = Counter((leg.segment,), leg.layout, leg.tail)
        self._earlier = 0 if leg.layout.ramp else leg.earlier_steps
        first, last = (self._earlier + self._counter.updates_before(position) for position in leg[:2])
        self.updates = range(first, last + 1)

    def epochs(self) -> Iterator[tuple[int, range]]:
        """Each epoch, and the batches of it that the leg has touched."""
        start, stop = self._leg[:2]
        for epoch in range(start.epoch, stop.epoch + 1):
            last = stop.batches + bool(stop.parts) if epoch == stop.epoch else self._leg.segment.shape.num_batches
            if epoch == stop.epoch and stop.echoes:
                last = min(last + self._leg.layout.width, self._leg.segment.shape.num_batches)
            yield epoch, range(start.batches if epoch == start.epoch else 0, last)

    def of_update(self, update: int) -> list[Entry]:
        leg = self._leg
        if self._counter.updates:
            epoch, batch = self._counter.updates.start(update)
            batches = self._counter.updates.at(epoch, batch)[1]
        else:
            length = self._counter.steps_before_epoch(leg.segment.epoch + 1)
            epochs, index = divmod(update - self._earlier, length)
            epoch = leg.segment.epoch + epochs
        if not leg.start.epoch <= epoch <= leg.stop.epoch:
            return []
        plan, past = self._as_it_was()
        share = self._share(plan, past, epoch, 0)
        steps = share.steps_with(batches) if self._counter.updates else range(index, index + 1)
        return self._entries(share, steps)

    def of_sample(self, sample: int, progress: _Progress) -> Iterator[Entry]:
        plan, past = self._as_it_was()
        wanted = np.array([sample])
        if past.banned and past.banned.stand_ins is not None:
            wanted = np.union1d(wanted, past.banned.indices[(past.banned.stand_ins == sample).any(axis=1)])
        many = max(1, _SAMPLES_AT_ONCE // samples_spanned(plan.batch_size))
        for epoch, batches in self.epochs():
            share, done = self._share(plan, past, epoch, 0), 0
            for start in batches[::many]:
                numbers = np.arange(start, min(start + many, batches.stop))
                for batch in numbers[share.opened.holds(numbers, wanted)].tolist():
                    steps = share.steps_with(range(batch, batch + 1))
                    entries = self._entries(share, range(max(done, steps.start), steps.stop))
                    yield from (entry for entry in entries if entry.index == sample)
                    done = steps.stop
                progress.add(len(numbers))

    def _as_it_was(self) -> tuple[Plan, Past]:
        plan, indices = self._recall(), indices_in(self._past.bans[: self._leg.bans], self._today._sources())
        return plan, Past(banned=Banned(indices, plan) if len(indices) else None)

    def _share(self, plan: Plan, past: Past, epoch: int, rank: int) -> Share:
        leg = self._leg
        return Share(plan, rank, leg.layout, leg.tail, max(leg.start, Position(epoch)), (leg.segment,), past)

    def _entries(self, first: Share, steps: range) -> list[Entry]:
        """Those of these steps that are in the leg, on all ranks. `first` is the share of rank 0."""
        leg, epoch = self._leg, first.position.epoch
        stop = first.at(leg.stop).start if epoch == leg.stop.epoch else first.stop
        steps = range(max(steps.start, first.start), min(steps.stop, stop, first.stop))
        if not steps:
            return []
        last = first.consumed_before(steps.stop - 1) + -(-leg.layout.width // leg.layout.split) + 1
        batches = range(first.consumed_before(steps.start), min(last, len(first.plan)))
        plan, find = held_in_memory(first.plan, epoch, batches), first.opened.sources
        sources = dict(zip(batches, find(np.array(batches)).tolist())) if find else {}
        offsets = [start for _, start, _ in self._today._sources()]
        entries: list[list[Entry]] = [[] for _ in steps]
        updates = [self._earlier + first.update_of(step) for step in steps]
        for rank in range(leg.layout.world_size):
            share = self._share(plan, first.past, epoch, rank)
            if share.stop <= steps.start:
                break
            pieces = share.real_pieces(np.arange(steps.start, min(steps.stop, share.stop)))
            indices, sizes = pieces.batches
            spans = pieces.batches.fields.get("span", [None] * len(indices))
            places, numbers = (np.repeat(array, sizes).tolist() for array in (pieces.steps, pieces.numbers))
            for step, index, span, source in zip(places, indices.tolist(), spans, map(sources.get, numbers)):
                inner = None if source is None else index - offsets[min(source, len(offsets) - 1)]
                entries[step].append(Entry(updates[step], epoch, rank, index, span, source, inner))
        shared_out = leg.tail == "even" and leg.layout.world_size > 1 and steps.stop > first.stop - leg.layout.echo
        if shared_out and any(entry.index < 0 for entry in entries[-1]):  # Its batch decided the others' ranks.
            raise _gone(updates[-1])
        return [entry for step in entries for entry in step]


class _Progress:
    """One line on a terminal, for a scan that takes long."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._shown = total, 0, False
        self._due = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def add(self, batches: int) -> None:
        self._done += batches
        if time.monotonic() >= self._due and sys.stderr and sys.stderr.isatty():
            print(f"\rScanned {self._done:,} of {self._total:,} batches", end="", file=sys.stderr, flush=True)
            self._due, self._shown = time.monotonic() + _SECONDS_BETWEEN_REPORTS, True

    def __enter__(self) -> _Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print(file=sys.stderr)


def _unknown(plan: Plan, past: Past) -> ValueError:
    since = past.legs[0].start if past.legs else past.since
    if since.batches >= (past.legs[0].segment.shape.num_batches if past.legs else len(plan)):
        since = Position(since.epoch + 1)
    return ValueError(
        f"What was trained before batch {since.batches} of epoch {since.epoch} is not known. If the run had "
        "another plan then, restore a checkpoint of that time into that plan, and ask that sampler. Nothing is known "
        "of epochs that set_epoch has passed over, or of the time before a state from an older xsampler."
    )


def _gone(update: int) -> ValueError:
    return ValueError(
        f"Update {update} had samples of a source that is not in the plan any more. Reblend with that child in the "
        "plan, with the proportion 0, and ask again."
    )
