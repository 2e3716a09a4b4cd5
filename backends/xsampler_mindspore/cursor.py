"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position at its first pass, and then counts by itself.
"""

from __future__ import annotations

import copy
import weakref
from typing import Any, Callable, Iterator

from xsampler.backend import BaseStream, Pass, Position, Share

from . import internals
from .init_step import start_of
from .pipeline import check_equal_steps
from .sink_trace import start_recorders

# For each sampler, where its latest pipeline to a card's queue began.
QUEUE_STARTS: weakref.WeakKeyDictionary[BaseStream, Position] = weakref.WeakKeyDictionary()


class Cursor:
    def __init__(self, stream: BaseStream, entries: Callable[[Share], Iterator[Any]]) -> None:
        self._stream, self._entries = stream, entries
        self.measuring = internals.is_measuring()
        self._next: Position | None = None
        self._joined, self._started, self._init_step = False, False, 0
        # Look the rank up now, on the user's thread, where an error is an ordinary exception.
        self._template = stream.share()
        # A probe or a peek may also read the sampler to its end. So we count the rows that the iterator delivers.
        iterator = None if self.measuring else internals.iterator_being_made()
        self._iterator = None if iterator is None else internals.IteratorFields(iterator)
        self._pass = Pass(self._iterator.rows if self._iterator else None, runs_on=True)
        if iterator is not None:
            stream.bookmark.begin_pass(self._pass)
            weakref.finalize(iterator, _review, stream, self._pass).atexit = False

    def join(self, stages: list[Any], alone: bool) -> int | None:
        """Check the pipeline that this cursor is in.

        Return how many steps MindSpore must skip for `set_init_step`, or None to leave its own number as it is.
        """
        self._joined = True
        if self.measuring:
            return None
        check_equal_steps(stages, self._template)
        for stage in stages:
            start_recorders(stage)
        self._init_step = internals.init_step_of(stages[-1])
        position, skip = start_of(self._stream, self._init_step, self._stream.next_position())
        if skip != self._init_step and not alone:
            raise ValueError(
                f"set_init_step({self._init_step}) cannot be followed in a pipeline that joins several datasets. "
                "Move the sampler with set_epoch or restore, and skip in the other dataset with .skip()."
            )
        if internals.feeds_a_queue(stages):  # Such a pipeline starts at once, so it must skip an epoch that is used up.
            self._next = QUEUE_STARTS[self._stream] = position
        return skip if self._init_step else None

    def __iter__(self) -> Iterator[Any]:
        # A generator, because MindSpore also calls `iter` just to see whether it can.
        position, skip = self._next or self._stream.bookmark.position, 0
        if self.measuring:  # MindSpore caches sizes and shapes, so they must be those of a full epoch.
            position = Position(position.epoch)
        elif self._init_step and self._next is None:
            position, skip = start_of(self._stream, self._init_step, self._stream.next_position())
        if self._next is None:  # `set_plan` may have been called since the copy was made.
            self._template = Share(
                self._stream.plan, self._template.rank, self._template.layout, self._template.tail, position
            )
        share = self._template.at(position)
        if not self._started:
            self._started = True
            self._pass.start(share.at(share.position_before(skip)) if skip else share)
            if self._iterator and (share.start or skip):
                self._iterator.keep_no_size()
        self._next = Position(position.epoch + 1)
        yield from self._entries(share)

    def place(self) -> tuple[int, ...]:
        """The shard, and the position at which the copy was made."""
        return (self._template.rank, self._init_step, *self._template.position)

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor:
        if not self._joined:  # The user copied a dataset, and this cursor is the sampler in that copy.
            return Cursor(self._stream, self._entries)
        twin = copy.copy(self)  # A pipeline runs a copy of its sampler to count an epoch's rows.
        twin._started = True
        return twin


def _review(stream: BaseStream, kept_alive: Pass) -> None:
    stream.bookmark.review_passes()
