"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position at its first pass, and then counts by itself.
"""

from __future__ import annotations

from typing import Any, Callable, Iterator

from xsampler.stream.checkpoint import Position
from xsampler.stream.share import Share
from xsampler.stream.stream import BaseStream

from . import internals


class Cursor:
    def __init__(self, stream: BaseStream, entries: Callable[[Share], Iterator[Any]]) -> None:
        self._stream, self._entries = stream, entries
        self._measuring = internals.is_measuring()
        self._next: Position | None = None
        self._first: tuple[Share, int] | None = None
        # Look the rank up now, on the user's thread, where an error is an ordinary exception.
        self._template = stream._share()
        if not self._measuring:
            internals.when_iterator_closes(self._closed)

    def __iter__(self) -> Iterator[Any]:
        # A generator, because MindSpore also calls `iter` just to see whether it can.
        position = self._next or self._stream._position
        if self._measuring:  # MindSpore keeps the size for good, so it must be that of a full epoch.
            position = Position(position.epoch)
        share = self._template.at(position)
        self._first = self._first or (share, self._stream._replays.moves)
        self._next = Position(position.epoch + 1)
        yield from self._entries(share)

    def __deepcopy__(self, memo: dict[int, Any]) -> Cursor:
        return Cursor(self._stream, self._entries)

    def _closed(self, rows_delivered: int) -> None:
        """Probes and peeks may run a pass to its end too, but only a real epoch is delivered."""
        if self._first and not self._stream._replays.told_by_steps:
            share, move = self._first
            if rows_delivered >= max(2, share.stop - share.start):
                self._stream._replays.ran_through(move, share.position.epoch)
