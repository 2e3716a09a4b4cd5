"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position when its first row is asked for, and then counts by
itself.
"""

from __future__ import annotations

import copy
import weakref
from typing import Any, Callable, Iterator

from xsampler.backend import BaseStream, Pass, Position, Share

from . import frames, internals
from .init_step import start_of
from .losses import Losses
from .pipeline import check_equal_steps, warn_of_second_batching
from .sink_trace import start_recorders
from .varied import EachProcess

# For each sampler, where its latest pipeline to a card's queue began.
QUEUE_STARTS: weakref.WeakKeyDictionary[BaseStream, Position] = weakref.WeakKeyDictionary()
# A cursor must hold nothing of its iterator. The C++ pipeline holds the cursor, so neither would ever be freed.
_CURSORS: weakref.WeakKeyDictionary[Any, list[Cursor]] = weakref.WeakKeyDictionary()


class Cursor:
    """
    Attributes:
        losses: Where the pipeline notes a lost sample. It is None if the pipeline is only measured.
        rows: The reading, whose count is the rows that the iterator has delivered.
        skipped: How many steps MindSpore skips before the first, for `set_init_step`.
    """

    def __init__(self, stream: BaseStream, entries: Callable[[Share, Losses | None], Iterator[Any]]) -> None:
        self._stream, self._entries = stream, entries
        self._measuring = frames.is_measuring()
        self._next: Position | None = None
        self._joined, self._init_step, self.skipped = False, 0, 0
        # Look the rank up now, on the user's thread, where an error is an ordinary exception.
        self._template = stream.share()
        self._process = EachProcess(*self.place())
        self.losses = None if self._measuring else Losses(stream)
        # A probe or a peek may also read the sampler to its end. So we count the rows that the iterator delivers.
        self.rows = Pass(runs_on=True)
        iterator = None if self._measuring else frames.iterator_being_made()
        if iterator is not None and self.losses:
            stream.bookmark.begin_pass(self.rows)
            self.losses.note.asked = 0
            _CURSORS.setdefault(iterator, []).append(self)
            weakref.finalize(iterator, _review, stream, self.rows).atexit = False

    def join(self, stages: list[Any], alone: bool) -> int | None:
        """Check the pipeline that this cursor is in.

        Return how many steps MindSpore must skip for `set_init_step`, or None to leave its own number as it is.
        """
        self._joined = True
        warn_of_second_batching(stages)
        if self._measuring:
            return None
        check_equal_steps(stages, self._template)
        for stage in stages:
            start_recorders(stage)
        asked = internals.init_step_of(stages[-1])
        self._init_step = self.init_step_for(self._stream, asked)
        position, self.skipped = start_of(self._stream, self._init_step, self._stream.next_position())
        if self.skipped != self._init_step and not alone:
            raise ValueError(
                f"set_init_step({self._init_step}) cannot be followed in a pipeline that joins several datasets. "
                "Move the sampler with set_epoch or restore, and skip in the other dataset with .skip()."
            )
        if internals.feeds_a_queue(stages):  # Such a pipeline starts at once, so it must skip an epoch that is used up.
            self._next = QUEUE_STARTS[self._stream] = position
        return self.skipped if asked else None

    def init_step_for(self, stream: BaseStream, asked: int) -> int:
        """What `set_init_step(asked)` means. A subclass may move the stream first."""
        return asked

    def begin(self, iterator: Any) -> None:
        """The iterator is asked for its first row. With MS_INDEPENDENT_DATASET, all else happens in another process."""
        share = self._share()
        self.rows.start(share.at(share.position_before(self.skipped)) if self.skipped else share)
        if share.start or self.skipped:
            internals.keep_no_size(iterator)

    def __iter__(self) -> Iterator[Any]:
        # A generator, because MindSpore also calls `iter` just to see whether it can.
        self._process.start()
        share = self._share()
        self._next = Position(share.position.epoch + 1)
        yield from self._entries(share, self.losses)

    def _share(self) -> Share:
        """The epoch that comes next. The first call reads the sampler's position, and its plan."""
        if self._next is None:
            self._next, old = self._first_position(), self._template
            stream = self._stream
            self._template = Share(stream.plan, old.rank, old.layout, old.tail, self._next, stream.history_so_far())
        return self._template if self._template.position == self._next else self._template.at(self._next)

    def _first_position(self) -> Position:
        if self._measuring:  # MindSpore caches sizes and shapes, so they must be those of a full epoch.
            return Position(self._stream.epoch)
        if not self._init_step:
            return self._stream.bookmark.position
        position, skip = start_of(self._stream, self._init_step, self._stream.next_position())
        if skip != self.skipped:
            raise ValueError(
                f"The sampler has moved since this iterator was made with set_init_step({self._init_step}). "
                "Restore the sampler first, and then make the iterator."
            )
        if skip and internals.is_debugging():  # MindSpore skips nothing in debug mode.
            position, self.skipped = self._stream.share(position).position_before(skip), 0
        return position

    def place(self) -> tuple[int, ...]:
        """The shard, and the position at which the copy was made."""
        return (self._template.rank, self._init_step, *self._template.position)

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor:
        if not self._joined:  # The user copied a dataset, and this cursor is the sampler in that copy.
            return type(self)(self._stream, self._entries)
        return copy.copy(self)  # A pipeline runs a copy of its sampler to count an epoch's rows.


def next_row(original: Callable[[Any], Any], iterator: Any) -> Any:
    cursors = _CURSORS.get(iterator, ())
    for cursor in cursors:
        if cursor.rows.position is None:
            cursor.begin(iterator)
        if cursor.losses:
            cursor.losses.note.asked = cursor.rows.count + 1 + cursor.skipped
    row = original(iterator)
    for cursor in cursors:
        cursor.rows.count += 1
    return row


def _review(stream: BaseStream, kept_alive: Pass) -> None:
    stream.bookmark.review_passes()
