"""Noticing a forgotten `set_epoch`."""

from __future__ import annotations

import warnings

from .share import Share


class ReplayWatch:
    """Warns once when a shuffled or resumed epoch is run through twice with no move in between."""

    def __init__(self, shuffles: bool) -> None:
        self.moves = 0
        self.told_by_steps = False  # `steps` counts what is delivered, so once it is in use the backends keep quiet.
        self._shuffles, self._armed = shuffles, True
        self._ran_through = -1

    def ran_through(self, move: int, share: Share) -> None:
        """Note a whole pass that began when `moves` was `move`."""
        if share.start == share.stop:
            return
        if self._armed and move == self._ran_through and (self._shuffles or share.start):
            self._armed = False
            how = f"from the restored step {share.start}" if share.start else "in the same order"
            warnings.warn(
                f"Epoch {share.position.epoch} was run through again, {how}. "
                "Call sampler.set_epoch(epoch) before each epoch, or loop over sampler.epochs(n).",
                stacklevel=3,
            )
        self._ran_through = move
