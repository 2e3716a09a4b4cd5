"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position when its first row is asked for, and then counts by
itself.
"""

from __future__ import annotations

import copy
import functools
import weakref
from typing import TYPE_CHECKING, Any, Callable, Iterator

import mindspore.dataset as ds

from xsampler.backend import Pass, PastTheEnd, Position, Share, full_size

from . import frames, internals
from .init_step import start_of
from .pipeline import check_stages, drops_remainder
from .varied import EachProcess

if TYPE_CHECKING:
    from .samplers import SelfSharding


class Cursor:
    """One pipeline's copy of a sampler.

    It must hold nothing of its iterator. The C++ pipeline holds the cursor, so neither would ever be freed.

    Attributes:
        report: The pass, once the iterator has been asked for a row.
        rows: How many rows the iterator has delivered.
        skipped: How many steps MindSpore skips before the first, for `set_init_step`.
    """

    def __init__(self, stream: SelfSharding, entries: Callable[[Share], Iterator[Any]]) -> None:
        self._stream = stream
        self._entries = entries
        self._measuring = frames.is_measuring()
        self._next: Position | None = None
        self._joined = False
        self._is_sunk = False
        self._steps_read = 0
        self._latest: Share | None = None
        self._why_no_more = ""
        self._init_step = 0
        self._rows_in_a_step = 1
        self.report: Pass | None = None
        self.rows = 0
        self.skipped = 0
        # Look the rank up now, on the user's thread, where an error is an ordinary exception.
        self._template = stream.share()
        self._process = EachProcess(*self.place())

    def join(self, stages: list[Any], alone: bool) -> int | None:
        """Check the pipeline that this cursor is in.

        Return how many steps MindSpore must skip for `set_init_step`, or None to leave its own number as it is.
        """
        self._joined = True
        stream, feed = self._stream, self._stream.feed
        if getattr(stages[0], "has_batch_sampler", False):  # Such a dataset's constructor never calls the sampler.
            stream._check_constructor({"self": stages[0], "source": stages[0].source, "batch_sampler": stream})
        check_stages(stages)
        if stream.world_size > 1 and stream.tail in ("even", "pad") and drops_remainder(stages):
            feed.allow_dropping()  # Otherwise the shards would have unequal steps, and the job would hang.
        if feed.gives_indices and stream._length_is_fixed and stream.share().tail != stream.tail:
            # The last step has got whole fillers since MindSpore counted the epoch, and it would cut them off.
            whole = stream.share().at(Position(stream.epoch))
            internals.fix_length(stages[0], sum(len(chunk.indices) for chunk in whole.chunks()))
        if self._measuring:
            return None
        if not feed.knows_dataset and not isinstance(stages[0], ds.GeneratorDataset):
            # A built-in reader may list all its files to count them, so it is asked only once.
            feed.check_dataset(range(internals.with_reader_on(stages[0], ds.SequentialSampler()).get_dataset_size()))
        feed.check_faults()
        if feed.gives_indices and not any(hasattr(stage, "batch_size") for stage in stages[1:]):
            self._rows_in_a_step = feed.step_size()
        asked = internals.init_step_of(stages[-1])
        self._init_step = stream._init_step_for(asked, self)
        position, self.skipped = start_of(stream, self._init_step, feed.next_position())
        if self.skipped != self._init_step and not alone:
            raise ValueError(
                f"set_init_step({self._init_step}) cannot be followed in a pipeline that joins several datasets. "
                "Move the sampler with set_epoch or restore, and skip in the other dataset with .skip()."
            )
        if internals.feeds_a_queue(stages):  # Such a pipeline starts at once, so it must skip an epoch that is used up.
            self._is_sunk = True
            _check_one_shape(stream.share())
            self._start_at(position)
        stream._began = position
        return self.skipped if asked else None

    def begin(self, iterator: Any) -> Pass:
        """The iterator is asked for its first row. With MS_INDEPENDENT_DATASET, all else happens in another process."""
        feed, share = self._stream.feed, None
        if self._init_step or self._next is not None:  # `set_init_step` has said where this pass begins.
            share = self._share()
            share = share.at(share.position_before(self.skipped)) if self.skipped else share
        share, self.report = feed.begin_pass(share, runs_on=True)
        if self._next is None:
            self._start_at(share.position)
        if share.start:
            internals.keep_no_size(iterator)
        self.report.check = functools.partial(_check_pipeline, feed, weakref.ref(internals.pipeline_of(iterator)))
        return self.report

    def count_row(self, report: Pass) -> None:
        self.rows += 1
        report.count = -(-self.rows // self._rows_in_a_step)
        if self._why_no_more and report.count > self._steps_read - self.skipped:
            raise PastTheEnd(self._why_no_more)

    def __iter__(self) -> Iterator[Any]:
        # A generator, because MindSpore also calls `iter` just to see whether it can.
        self._process.start()
        share = self._share()
        self._next = Position(share.position.epoch + 1)
        yield from self._entries(self._existing(share))

    def _existing(self, share: Share) -> Share:
        """The share, unless the plan has ended before it.

        An error here would also stop the rows that are on their way. So the last epoch stands in, if the callback or
        the iterator can raise the error at its first step.
        """
        try:
            share.plan.open_epoch(share.position.epoch)
        except PastTheEnd as error:
            if self._latest and self._is_sunk and self._stream._plan_ends is not None:
                self._stream._plan_ends.append((self._latest.position.epoch + 1, str(error)))
            elif self._latest and not self._is_sunk and self.report and not internals.is_independent():
                self._why_no_more = self._why_no_more or str(error)
            else:
                raise
            return self._latest
        self._steps_read += share.stop - share.start
        self._latest = share
        return share

    def _start_at(self, position: Position) -> None:
        """Take the sampler's plan as it is now. Later changes do not reach this cursor."""
        self._next = position
        self._template = self._stream.share().at(position)

    def _share(self) -> Share:
        """The epoch that comes next. The first call reads the sampler's position."""
        if self._next is None:
            self._start_at(self._first_position())
        assert self._next
        return self._template if self._template.position == self._next else self._template.at(self._next)

    def _first_position(self) -> Position:
        stream = self._stream
        if self._measuring:  # MindSpore caches sizes and shapes, so they must be those of a full epoch.
            return Position(stream.epoch)
        if not self._init_step:
            return stream.feed.position
        position, skip = start_of(stream, self._init_step, stream.feed.next_position())
        if skip != self.skipped:
            raise ValueError(
                f"The sampler has moved since this iterator was made with set_init_step({self._init_step}). "
                "Restore the sampler first, and then make the iterator."
            )
        if skip and internals.is_debugging():  # MindSpore skips nothing in debug mode.
            position, self.skipped = stream.share(position).position_before(skip), 0
        return position

    def place(self) -> tuple[int, ...]:
        """The shard, and the position at which the copy was made."""
        return (self._template.rank, self._init_step, *self._template.position)

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor:
        if not self._joined:  # The user copied a dataset, and this cursor is the sampler in that copy.
            return type(self)(self._stream, self._entries)
        return copy.copy(self)  # A pipeline runs a copy of its sampler to count an epoch's rows.


def next_row(original: Callable[[Any], Any], iterator: Any) -> Any:
    """A probe or a peek may also read the sampler to its end. So we count the rows that an iterator delivers."""
    cursors = getattr(getattr(iterator, "dataset", None), "xsampler_cursors", ())
    reports = [cursor.report or cursor.begin(iterator) for cursor in cursors]
    row = original(iterator)
    for cursor, report in zip(cursors, reports):
        cursor.count_row(report)
        if report.fault:
            raise RuntimeError(report.fault)
    return row


def _check_pipeline(feed: Any, dataset: Callable[[], Any]) -> None:
    if dataset() is not None:
        feed.check_loader(dataset())


def _check_one_shape(share: Share) -> None:
    if share.tail == "even" and full_size(share.plan) and share.has_short_batch:
        raise ValueError(
            "The epoch's last step has a short batch, but in sink mode every batch needs the same shape. Build the "
            'sampler with tail="pad_full" to fill it' + (', or with tail="drop".' if share.plan.batch_size else ".")
        )
