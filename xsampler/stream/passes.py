"""A *pass* is one reading of a stream: a training epoch, a peek, or a pass for the data's mean."""

from __future__ import annotations

from typing import Callable

from .layout import Position
from .share import Share


class Pass:
    """A reader's report of one pass. The reader adds 1 to `count` for each batch that it delivers.

    Attributes:
        position: Where the pass began.
        counter: A function that gives the count, for a reader that cannot keep `count` itself.
        runs_on: Whether the reader goes on to later epochs by itself.
        by_loader: False if the sampler itself is iterated. That ends no epoch.
        check: It raises unless the reader delivers the batches as they are. A loop over steps calls it.
        fault: Why the reader must deliver no more, or "". The stream writes it, and the reader raises it.
    """

    def __init__(self, share: Share, *, runs_on: bool = False, by_loader: bool = True) -> None:
        # The share is not kept, since it may hold a whole epoch's arrays.
        self.position = share.position
        self.first_step = share.start
        self.steps_left = share.stop - share.start
        self.steps_per_epoch = share.length
        self.fingerprint = share.plan.fingerprint
        self.runs_on = runs_on
        self.by_loader = by_loader
        self.count = 0
        self.counter: Callable[[], int] | None = None
        self.check: Callable[[], None] | None = None
        self.fault = ""
        self.by_steps = False  # It is the pass of a loop over steps.
        self.claimed = False  # It feeds such a loop, which counts in its place.
        self.left_inside = False  # That loop was left before the epoch's end.
        self.count_at_move = 0  # What it had delivered when the stream last moved.

    def delivered(self) -> int:
        """How many batches the reader has delivered so far."""
        return max(0, self.counter() if self.counter else self.count)

    def is_peek(self) -> bool:
        """Whether it has delivered one batch, and has more."""
        return self.delivered() == 1 < self.steps_left

    def place_after(self, count: int) -> tuple[int, int]:
        """The epoch and the step that come after this many batches."""
        if count < self.steps_left or not self.runs_on:
            return self.position.epoch, self.first_step + count
        epochs, index = divmod(count - self.steps_left, max(1, self.steps_per_epoch))
        return self.position.epoch + 1 + epochs, index

    def last_epoch(self) -> int:
        """The epoch of the last batch that it has delivered."""
        return self.place_after(self.delivered() - 1)[0]

    def has_finished(self, epoch: int) -> bool:
        """Whether it has delivered this epoch's last batch."""
        later = epoch - self.position.epoch
        return self.delivered() >= self.steps_left + later * self.steps_per_epoch

    def end(self) -> tuple[Position, int]:
        """Where it began, and how many batches of that epoch it has delivered."""
        return self.position, min(self.delivered(), self.steps_left)
