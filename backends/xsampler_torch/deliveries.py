"""Deciding which of a loader's passes is the training, so that a checkpoint counts the right batches."""

from __future__ import annotations

from xsampler.backend import BaseStream
from xsampler.system.stack import warn


class Delivery:
    """One pass over a loader: how many batches it has handed out, and whether it may go on."""

    def __init__(self, stream: BaseStream) -> None:
        self.position, self.count, self.open = stream.bookmark.position, 0, True


class Deliveries:
    """A loader's passes since its sampler last moved. A callback may peek, or run a whole pass, in mid-training."""

    def __init__(self, stream: BaseStream) -> None:
        self._stream, self._moves = stream, stream.bookmark.moves
        self._passes: list[Delivery] = []

    def note(self, delivery: Delivery) -> None:
        """Count a batch."""
        delivery.count += 1
        passes = self._current()
        if not passes or passes[-1] is not delivery:
            # A pass that began after this one and has ended ran inside it, so it is forgotten. Of the other ended
            # passes, we keep one of each length.
            older = passes[: passes.index(delivery)] if delivery in passes else passes
            ended = {one.count: one for one in older if not one.open}
            still_open = (one for one in passes if one.open and one is not delivery)
            self._passes = [*ended.values(), *still_open, delivery]

    def any_open(self) -> bool:
        return any(one.open for one in self._current())

    def count(self) -> int:
        """How many batches the training has had."""
        passes = [one for one in self._current() if one.position == self._stream.bookmark.position]
        running = [one for one in passes if one.open and one.count > 1]
        counts = {one.count for one in running or [one for one in passes if one.open or one.count > 1] or passes}
        if len(counts) > 1:
            warn(
                f"The loader has made passes of {sorted(counts)} batches in this epoch, and cannot tell which one "
                f"was the training. It saves {min(counts)} as the number of batches done, so that nothing is "
                "skipped. Call loader.set_epoch(epoch) before training, and use a second loader for other passes."
            )
        return min(counts, default=0)

    def _current(self) -> list[Delivery]:
        if self._moves != self._stream.bookmark.moves:
            self._moves, self._passes = self._stream.bookmark.moves, []
        return self._passes
