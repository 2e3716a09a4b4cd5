"""The loop over epochs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from ..system.stack import warn

if TYPE_CHECKING:
    from .stream import BaseStream


class EpochLoop:
    """Runs a stream's `epochs`. It remembers the epoch that a loop is in, in case the loop is left by `break`."""

    def __init__(self) -> None:
        self._inside: tuple[int, int] | None = None  # the epoch, and the count of moves when it began

    @property
    def is_running(self) -> bool:
        return self._inside is not None

    def run(self, stream: BaseStream, n: int) -> Iterator[int]:
        bookmark, rolled_back_to = stream.bookmark, None
        self.leave(stream)
        epoch = stream.next_position().epoch
        while epoch < n:
            stream.set_epoch(epoch)
            restores = bookmark.restores
            inside = self._inside = epoch, bookmark.moves
            try:
                yield epoch
            finally:
                if self._inside == inside:  # Otherwise a later loop has taken over.
                    self.leave(stream)
            if bookmark.restores == restores:
                bookmark.finish_epoch(stream.epoch >= epoch)
                epoch = max(epoch, stream.epoch) + 1
            else:  # The body rolled back, or a stateful loader restored its state when it was opened.
                if bookmark.position == rolled_back_to:
                    warn(
                        f"The loop went back to the same position in epoch {stream.epoch} again, and may never end. "
                        "To go back to earlier weights only, do not restore the sampler."
                    )
                bookmark.finish_epoch(not bookmark.unread and bookmark.passes.ran_through(stream.epoch) is not None)
                rolled_back_to, epoch = bookmark.position, stream.next_position().epoch

    def leave(self, stream: BaseStream) -> None:
        """An epoch that was read to its end is finished, however the loop was left."""
        finished = stream.bookmark.passes.ran_through(stream.epoch) if self._inside else None
        if finished is not None:
            stream.bookmark.finish_epoch(finished)
        self._inside = None
