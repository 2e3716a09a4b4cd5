"""Noticing a forgotten `set_epoch`."""

from __future__ import annotations

import warnings


class ReplayWatch:
    """Warns once when a shuffled epoch is run through twice with no `set_epoch` or `restore` in between."""

    def __init__(self, shuffles: bool) -> None:
        self.moves = 0
        self.told_by_steps = False  # `steps` counts what is delivered, so once it is in use the backends keep quiet.
        self._armed = shuffles
        self._ran_through = -1

    def ran_through(self, move: int, epoch: int) -> None:
        """Note a whole pass that began when `moves` was `move`."""
        if self._armed and move == self._ran_through:
            self._armed = False
            warnings.warn(
                f"Epoch {epoch} was run through again, in the same order. "
                "Call sampler.set_epoch(epoch) before each epoch, or loop over sampler.epochs(n).",
                stacklevel=3,
            )
        self._ran_through = move
