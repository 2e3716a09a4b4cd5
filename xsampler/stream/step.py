from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import shown
from ..system.stack import warn
from .checkpoint import State
from .pieces import Part
from .share import Share
from .snapshot import Snapshot


class Step:
    """One step of one rank. `sampler.steps()` and `sampler.run()` give one with each batch.

    A step can be pickled. The copy holds the facts of this one step, and not the plan.

    Attributes:
        epoch: The epoch, from 0.
        index: The step's number in the whole epoch, from 0. After a resume, it still counts from the epoch's start.
        rank: The rank that has this step.
        world_size: The number of ranks.
    """

    __slots__ = ("_share", "epoch", "index", "rank", "world_size")

    def __init__(self, share: Share | Snapshot, index: int) -> None:
        self._share = share
        self.epoch, self.index = share.position.epoch, index
        self.rank, self.world_size = share.rank, share.layout.world_size

    @property
    def global_index(self) -> int:
        """The step's number from 0 in the whole run. Each earlier epoch counts with the length that it had."""
        return self._share.earlier_steps + self.index

    @property
    def update(self) -> int:
        """The number of the step's update, from 0 in the whole run. By default, each step is an update."""
        return self._share.update_of(self.index)

    @property
    def ends_update(self) -> bool:
        """Whether this is the last step of its update. Step the optimiser then, and save checkpoints only then."""
        return self._share.ends_update(self.index)

    @property
    def ends_epoch(self) -> bool:
        """Whether this is the last step of its epoch on this rank."""
        return self.index + 1 == self._share.stop

    @property
    def update_indices(self) -> list[int]:
        """The real samples of the whole update, on all ranks. They are found with no communication.

        Divide the loss by their number, or by their tokens. If the plan has fields, they are `Draw`s.
        """
        return self._share.update_indices(self.index)

    @property
    def num_real(self) -> int:
        """The number of real samples in the batch. They come first, and the rest are fillers."""
        return self._share.num_real(self.index)

    @property
    def indices(self) -> list[int]:
        """The batch that the plan has for this step, fillers included. If the plan has fields, it holds `Draw`s."""
        return self._share.indices(self.index)

    @property
    def seeds(self) -> list[int]:
        """The seed of each sample in the batch, as `seeded=True` gives them."""
        return self._share.seeds(self.index)

    @property
    def parts(self) -> list[Part]:
        """The plan's batches in this step, each with its `rows` and its `rng()`. Only `merge` makes several."""
        return self._share.parts(self.index)

    def rng(self) -> np.random.RandomState:
        """A new generator for work on the whole batch, such as mixup.

        It does not depend on which rank has the batch.
        """
        if self._share.layout.merge > 1:
            warn(
                "With merge, a step holds several of the plan's batches, and step.rng() is only the first one's. For "
                "the same result as without merge, loop over step.parts, and use part.rng() on batch[part.rows]."
            )
        return self.parts[0].rng()

    def checkpoint(self) -> State:
        """The state after this step. It is the same on every rank, and `restore` takes it on any world size."""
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
