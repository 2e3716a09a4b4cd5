from __future__ import annotations

from typing import Any

from ..inputs.arguments import shown
from .checkpoint import State
from .share import Share
from .snapshot import Snapshot


class Step:
    """One step of one rank: its `epoch`, its `rank` of `world_size`, and its `index` from 0 within the whole epoch.

    A step can be pickled. The copy holds what is true of this one step, and not the plan.
    """

    __slots__ = ("_share", "epoch", "index", "rank", "world_size")

    def __init__(self, share: Share | Snapshot, index: int) -> None:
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
        return self._share.indices(self.index)

    def checkpoint(self) -> State:
        """The state once this step is consumed. It is the same on every rank, and `restore` takes it anywhere."""
        return self._share.state_after(self.index)

    def __reduce__(self) -> tuple[type[Step], tuple[Snapshot, int]]:
        share = self._share
        return Step, (share if isinstance(share, Snapshot) else Snapshot(share, self.index), self.index)

    def __repr__(self) -> str:
        return f"Step(epoch={self.epoch}, index={self.index}, rank={self.rank})"


def checked_step(step: Any) -> Step:
    if not isinstance(step, Step):
        raise TypeError(f"step must be a Step, got {shown(step)}. Take it from sampler.steps() or sampler.step(i).")
    return step


def share_of(step: Step) -> Share | Snapshot:
    return step._share
