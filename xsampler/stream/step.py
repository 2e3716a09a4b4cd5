from __future__ import annotations

from typing import Any

import numpy as np

from ..inputs.arguments import shown
from .checkpoint import State
from .share import Share


class Step:
    """One step of one rank: its `epoch`, its `rank` of `world_size`, and its `index` from 0 within the whole epoch."""

    __slots__ = ("_share", "epoch", "index", "rank", "world_size")

    def __init__(self, share: Share, index: int) -> None:
        self._share = share
        self.epoch, self.index = share.position.epoch, index
        self.rank, self.world_size = share.rank, share.layout.world_size

    @property
    def num_real(self) -> int:
        """How many leading samples of the batch are not fillers."""
        return self._share.num_real(self.index)

    @property
    def indices(self) -> list[int]:
        """The batch that the plan has for this step, fillers included."""
        return next(self._share.take(np.array([self.index], dtype=np.int64)).lists())

    def checkpoint(self) -> State:
        """The state once this step is consumed. It is the same on every rank, and `restore` takes it anywhere."""
        return self._share.state_before(self.index + 1)

    def __repr__(self) -> str:
        return f"Step(epoch={self.epoch}, index={self.index}, rank={self.rank})"


def checked_step(step: Any) -> Step:
    if not isinstance(step, Step):
        raise TypeError(f"step must be a Step, got {shown(step)}. Take it from sampler.steps() or sampler.step(i).")
    return step
