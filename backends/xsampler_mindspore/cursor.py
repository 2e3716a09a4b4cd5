"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position at its first pass, and then counts by itself.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable, Iterator

from xsampler.backend import BaseStream, Pass, Position, Share

from . import internals


class Cursor:
    def __init__(self, stream: BaseStream, entries: Callable[[Share], Iterator[Any]]) -> None:
        self._stream, self._entries = stream, entries
        self._measuring = internals.is_measuring()
        self._next: Position | None = None
        # Look the rank up now, on the user's thread, where an error is an ordinary exception.
        self._template = stream.share()
        # Probes and peeks may run a pass to its end too, so what counts is how many rows an iterator delivers.
        iterator = None if self._measuring else internals.iterator_being_made()
        self._pass = Pass(None if iterator is None else internals.row_counter(iterator), runs_on=True)
        if iterator is not None:
            stream.bookmark.begin_pass(self._pass)
            weakref.finalize(iterator, _review, stream, self._pass).atexit = False

    def __iter__(self) -> Iterator[Any]:
        # A generator, because MindSpore also calls `iter` just to see whether it can.
        position = self._next or self._stream.bookmark.position
        if self._measuring:  # MindSpore keeps the size for good, so it must be that of a full epoch.
            position = Position(position.epoch)
        share = self._template.at(position)
        if self._next is None:
            self._pass.start(share)
        self._next = Position(position.epoch + 1)
        yield from self._entries(share)

    def place(self) -> tuple[int, ...]:
        """The shard, and the position at which the copy was made."""
        return (self._template.rank, *self._template.position)

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor:
        return Cursor(self._stream, self._entries)


def _review(stream: BaseStream, kept_alive: Pass) -> None:
    stream.bookmark.review_passes()
