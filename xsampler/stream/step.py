from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import shown
from ..environment import warn
from .checkpoint import State
from .pieces import Part
from .share import Share


class Snapshot:
    """A share's answers for one step. A pickled step holds this, since a plan may be large, or hold a lambda."""

    def __init__(self, share: Share, index: int) -> None:
        self.position, self.rank, self.layout = share.position, share.rank, share.layout
        self.earlier_steps = share.earlier_steps
        self.stop = share.stop
        self._update = share.update_of(index), share.ends_update(index)
        # On many ranks the list is long, and a program that does not speak of updates should not pay for it.
        self._update_indices = share.update_indices(index) if self.layout.ramp or self.layout.world_size == 1 else None
        self._settings, self._consumed = share.settings(), share.consumed_before(index)
        self._indices, self._num_real = share.indices(index), share.num_real(index)
        self._seeds, self._parts = share.seeds(index), share.parts(index)
        self._state = share.state_after(index)

    def settings(self) -> dict[str, Any]:
        return self._settings

    def consumed_before(self, index: int) -> int:
        return self._consumed

    def indices(self, index: int) -> list[int]:
        return list(self._indices)

    def seeds(self, index: int) -> list[int]:
        return list(self._seeds)

    def parts(self, index: int) -> list[Part]:
        return list(self._parts)

    def num_real(self, index: int) -> int:
        return self._num_real

    def update_of(self, index: int) -> int:
        return self._update[0]

    def ends_update(self, index: int) -> bool:
        return self._update[1]

    def update_indices(self, index: int) -> list[int]:
        if self._update_indices is None:
            raise ValueError(
                "A copy of a step has update_indices only if the sampler has batches_per_update. Pass that option, or "
                "read them before you pickle the step."
            )
        return list(self._update_indices)

    def state_after(self, index: int) -> State:
        return dict(self._state)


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

        Divide the loss by their number, or by their tokens. If the plan has fields, they are `Draw`s. A sample is
        listed once for each of its echoes in the update.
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
        """The state after this step. It is the same on every rank, and `restore` takes it on any world size.

        It has the bans that were made before the next step.
        """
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
