"""The stream that needs no framework. Its docstring describes the options of every sampler."""

from __future__ import annotations

from ..plans.base import Plan
from .stream import BaseStream
from .world import checked_world


class Stream(BaseStream):
    """One rank's batches of a plan. Step `s` on `W` ranks takes the plan's batches `s*W` to `s*W + W - 1`, one each.

    `tail` says what becomes of an incomplete last step: "pad" gives a filler batch to each rank without one,
    "pad_full" also tops up a short batch, "drop" drops the step, and "uneven" leaves it as it is. `echo` gives each
    batch that many steps in a row. `merge` joins that many consecutive batches into one. `split` cuts each batch into
    that many. With `seeded`, each index is a `Draw`, which has a seed for its augmentation.

    >>> from xsampler import Sequential
    >>> stream = Stream(Sequential(6, batch_size=2), rank=1, world_size=2)
    >>> [(batch, step.num_real) for step, batch in stream.steps()]
    [([2, 3], 2), ([0, 1], 0)]
    """

    def __init__(
        self,
        plan: Plan,
        *,
        rank: int = 0,
        world_size: int = 1,
        tail: str = "pad",
        echo: int = 1,
        merge: int = 1,
        split: int = 1,
        seeded: bool = False,
    ) -> None:
        super().__init__(plan, checked_world(rank, world_size), tail, echo, merge, split, seeded)

    def __len__(self) -> int:
        return self.steps_per_epoch
