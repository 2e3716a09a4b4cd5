"""The stream that needs no framework. Its docstring describes the options of every sampler."""

from __future__ import annotations

from typing import Iterable, Mapping

from ..plans.base import Plan
from .ranks import checked_world, launched_world
from .stream import BaseStream

_WAY_OUT = (
    "A Stream does not look for it, so all processes would get the same data. Pass rank and world_size, or use the "
    "BatchSampler of xsampler_torch or xsampler_mindspore. For all the data in this process, pass world_size=1."
)


class Stream(BaseStream):
    """One rank's batches of a plan.

    With `W` ranks, step `s` takes the plan's batches `s*W` to `s*W + W - 1`, one for each rank. The samplers of both
    frameworks have the same options and methods. `len()` is `steps_per_epoch`.

    Args:
        plan: The plan. Every rank must build the same one.
        rank: This process's number, from 0. Under a launcher, you must pass it with `world_size`.
        world_size: The number of ranks that share the data.
        tail: What happens if the epoch's last step is incomplete. "even" shares its samples out over all ranks, and
            gives a filler only to a rank that would still have nothing. "pad" gives a whole filler batch to each rank
            that has no batch. "pad_full" also fills up a short batch, and needs a plan with one batch size. "drop"
            leaves the step out. "uneven" adds nothing, so some ranks may have one step fewer. Fillers normally
            come from the start of the epoch.
        echo: Each batch is given for this many steps in a row.
        merge: This many consecutive batches are joined into one. So 4 ranks with `merge=2` see the same global batches
            as 8 ranks.
        split: Each batch is cut into this many nearly equal parts. So 16 ranks with `split=2` see the same global
            batches as 8 ranks. A batch with fewer samples than parts gets fillers.
        seeded: Whether each index is a `Draw`, which carries a seed. Pass it for a dataset that reads the draws
            itself. A loader whose dataset is a `Seeded` or an `Augmented` gets them anyway.
        batches_per_update: How many of the plan's batches make one update of the optimiser, on all ranks together. A
            dict is a ramp: `{0: 16, 1000: 64}` gives 64 batches to each update from number 1000 on. An epoch's last
            update may be short, and `tail="drop"` drops it whole. By default each step is an update.
        reblend: The default of `restore`'s `reblend`, for trainers and loaders that call `restore` themselves.
        adapt: The same for `restore`'s `adapt`.
        banned: The indices of samples to leave out, as `ban` does. After a restore, they count from there on.

    >>> from xsampler import Sequential
    >>> stream = Stream(Sequential(6, batch_size=2), rank=1, world_size=2)
    >>> [(batch, step.num_real) for step, batch in stream.steps()]
    [([2, 3], 2), ([5], 1)]
    """

    def __init__(
        self,
        plan: Plan,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        tail: str = "even",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
        batches_per_update: int | Mapping[int, int] | None = None,
        reblend: bool = False,
        adapt: bool = False,
        banned: Iterable[int] = (),
    ) -> None:
        if rank is None and (world_size is None or world_size != 1):
            launched_world([], _WAY_OUT)  # It raises if this is one of several processes.
        world = checked_world(0 if rank is None else rank, 1 if world_size is None else world_size)
        options = tail, echo, merge, split, seeded, batches_per_update, reblend
        super().__init__(plan, world, *options, banned=banned, adapt=adapt)

    def __len__(self) -> int:
        return self.steps_per_epoch
