from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Iterator

from ..system.stack import warn
from .passes import Pass
from .share import Share

if TYPE_CHECKING:
    from .stream import BaseStream


class Requests:
    """A stream's batches for a loader like torch's, which asks for `read_ahead` batches before it delivers the first.

    The position is read at the first `next`, because a loader may make the iterator before the epoch is set.
    """

    def __init__(self, stream: BaseStream, read_ahead: int) -> None:
        self.stream, self._read_ahead = stream, read_ahead
        self._pass, self._next_review = Pass(), 1
        self.restart()

    def restart(self) -> None:
        """Read the position again at the next request."""
        self.share: Share | None = None
        self._skips = self.stream.bookmark.skips
        self._batches: Iterator[list[int]] = iter(())

    @property
    def asked(self) -> int:
        """How many requests there have been."""
        return self._pass.count + self._read_ahead if self.share else 0

    def __iter__(self) -> Requests:
        return self

    def __next__(self) -> list[int]:
        if self.share is None:
            self._begin()
        if self.stream.bookmark.skips != self._skips and not self._pass.left_unfinished:  # `steps` has its own check.
            raise RuntimeError(
                "skip was called after this iterator began, and it would go on with the skipped batches. Make a new "
                "iterator after skip, or loop over sampler.run(), which follows a skip by itself."
            )
        # Once its workers have read ahead, a loader asks once more for each batch that it delivers.
        count = self._pass.count = self._pass.count + 1
        if count == self._next_review:
            self._review()
        return next(self._batches)

    def ran_out(self, counter: Callable[[], int] | None) -> None:
        """Say that the batches have run out, for a loader that then stops asking. `counter` counts what it delivers."""
        self._pass.read_to_end, self._pass.counter = True, counter
        self.stream.bookmark.review_passes()

    def _begin(self) -> None:
        share = self.share = self.stream.share()
        self._batches, self._pass = share.lists(self.stream.seeded), self.stream.bookmark.begin_pass(Pass())
        self._pass.start(share)
        self._pass.count, self._next_review, self._skips = -self._read_ahead, 1, self.stream.bookmark.skips

    def _review(self) -> None:
        bookmark = self.stream.bookmark
        self._next_review = 2 if self._pass.count == 1 else self._pass.steps_left
        if self._pass.count > 1:
            bookmark.review_passes()
        elif self.share and self.share.position != bookmark.position:
            warn(
                "This iterator was made before the sampler moved, and its workers have loaded batches of epoch "
                f"{self.share.position.epoch} already. Call set_epoch or restore first, and then iter(loader)."
            )
