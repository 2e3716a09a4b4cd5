"""A pipeline's own place in a sampler.

MindSpore deep-copies the sampler for every iterator and every probe, and draws epochs on a background thread, many
ahead. A counter on the user's sampler would therefore skip and repeat epochs, and `set_epoch` cannot reach a running
iterator. So each copy is a cursor: it reads the sampler's position at its first pass, and then counts by itself.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable, Iterator

from xsampler.stream.checkpoint import Position
from xsampler.stream.share import Share
from xsampler.stream.stream import BaseStream

from . import internals

# For each running iterator that `steps` has read from, the epoch that it gives next, or None if it is inside one.
_NEXT_EPOCHS: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()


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
        elif self._next is None:
            self._stream._unread_restore = False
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
                self._stream._replays.ran_through(move, share)


def one_epoch(iterator: Iterator[Any], epoch: int) -> Iterator[Any]:
    """The rows of an iterator with `num_epochs`, if its own count has brought it to the start of this epoch."""
    ahead = _NEXT_EPOCHS.get(iterator, epoch)
    if ahead is None:
        raise RuntimeError(
            "This iterator was left inside an epoch, and would go on from there. To end epochs early, make a new "
            "iterator for each, or pass the dataset itself."
        )
    if ahead != epoch:
        raise RuntimeError(
            f"This iterator goes on to epoch {ahead} by itself, but the sampler is at epoch {epoch}. "
            "Loop over sampler.epochs(n), or make a new iterator after set_epoch."
        )
    _NEXT_EPOCHS[iterator] = None
    for row in iterator:  # noqa: UP028 (`yield from` would pass a `close` on)
        yield row
    _NEXT_EPOCHS[iterator] = epoch + 1
