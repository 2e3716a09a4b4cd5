"""A stream's position, and the only ways to move it."""

from __future__ import annotations

import copy
from typing import Any

from ..system.stack import warn
from .layout import Position
from .passes import Pass, PassLog
from .step import Step


class Bookmark:
    """Where a stream stands. Reading the stream never moves it, because frameworks peek, copy and read ahead.

    Attributes:
        position: Where the next pass begins.
        finished: Whether the epoch has been trained to its end, so that training goes on with the next.
        moves: How many times it has moved.
        restores: How many of those moves were restores.
        unread: Whether it has been restored, and no pass has begun since.
        passes: What has been read since the last move.
        step: The step that a loop over `steps` or `run` is in now, or None.
        skips: How many of the restores were skips.
    """

    _skipped_at = -1  # the value of `restores`

    def __init__(self) -> None:
        self.position, self.finished = Position(), False
        self.moves, self.restores, self.unread = 0, 0, False
        self.passes, self.skips = PassLog(), 0
        self.step: Step | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "passes": copy.copy(self.passes), "step": None}

    def go_to_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch. If it is the current epoch, a restored position inside it is kept."""
        current = self.position.epoch
        if self.just_skipped and epoch < current:
            raise RuntimeError(
                f"skip has moved the sampler to epoch {current}, and set_epoch({epoch}) would go back to trained data. "
                "Loop over sampler.epochs(n). A trainer counts its own epochs, so there skip only within the epoch."
            )
        if self.unread and epoch < current:
            warn(
                f"set_epoch({epoch}) discards the position just restored in epoch {current}. "
                "Loop over sampler.epochs(n), or over range(sampler.epoch, n)."
            )
        self.unread &= epoch == current
        self.go_to(self.position if epoch == current else Position(epoch))

    def restore(self, position: Position) -> None:
        """Move to a position that a checkpoint holds."""
        self.go_to(position)
        self.restores, self.unread, self.step = self.restores + 1, True, None

    def skip_to(self, position: Position) -> None:
        """Move on past updates that are not to be trained."""
        self.restore(position)
        self.skips, self._skipped_at = self.skips + 1, self.restores

    @property
    def just_skipped(self) -> bool:
        """Whether the last restore was a skip, and no pass has begun since."""
        return self.unread and self._skipped_at == self.restores

    def change_plan(self, position: Position, finished: bool) -> None:
        """Move to where another plan begins. Readers that have started will not follow."""
        self.go_to(position)
        self.finished = finished
        for one in self.passes.alive():
            one.outdated_at = one.delivered() if one.position else None

    def go_to(self, position: Position) -> None:
        """Move to any position."""
        self.passes.check_plans()
        self.position, self.finished = position, False
        self.moves += 1
        self.passes.follow(self.moves)

    def finish_epoch(self, finished: bool = True) -> None:
        """Say whether the epoch has been trained to its end."""
        self.finished = finished

    def begin_pass(self, new: Pass) -> Pass:
        """Say that a reader has begun."""
        self.unread = False
        self.review_passes()
        self.passes.add(new, self.position.epoch)
        return new

    def review_passes(self) -> None:
        """Warn if `set_epoch` seems forgotten. A reader calls this at its second batch, and at its last."""
        self.passes.review(self.position.epoch)
