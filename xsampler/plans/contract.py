"""What a plan tells a stream: its traits, and one object for each epoch. A stream knows nothing else of a plan."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, NamedTuple

import numpy as np

from .batches import Batches

if TYPE_CHECKING:
    from .base import Plan

Take = Callable[[np.ndarray], Batches]
IndexMap = Callable[[np.ndarray], np.ndarray]


class Objection(NamedTuple):
    """A stream option that would break a plan's guarantee.

    `option` is "merge", "split" or "drop" (for `tail="drop"`). `reason` follows the option in the message, as in
    "merge=2 would mix the tasks. Pass merge=1." A stream with that option warns, or raises if the objection is `fatal`.
    A `merge` or `split` that divides `harmless` is let through.
    """

    option: str
    reason: str
    fatal: bool = False
    harmless: int = 1


class Traits(NamedTuple):
    """What is true of a plan in every epoch. `Plan.__init__` describes the fields."""

    children: tuple[Plan, ...]
    fingerprint_parts: dict[str, str]  # each argument as short text, so that an error can say which one differs
    last_batch_size: int | None
    shuffles: bool
    repeats: bool
    knows_size: bool
    deals: bool
    align: int
    objections: tuple[Objection, ...]
    dataset_parts: tuple[int, ...]


class Epoch:
    """One epoch of a plan. Calling it is the same as calling `take`.

    Args:
        take: A function from an array of batch numbers to those `Batches`.
        deal: Only for a plan whose guarantee depends on which rank gets which batch. `deal(first, width)` is called
            for steps of `width` seats that begin at batch `first`. It returns a function from an array of seats to
            their batch numbers. It may exchange batches within any step but the last, and it chooses the fillers
            for the seats past the plan's end. Without it, seat `k` holds batch `k % len(plan)`.
        digest: Short text for what a user's function chose for this epoch, which no fingerprint can foresee.
            Checkpoints carry it, and `check_ranks` compares it.
    """

    def __init__(self, take: Take, *, deal: Callable[[int, int], IndexMap] | None = None, digest: str = "") -> None:
        self.take, self.deal, self.digest = take, deal, digest

    def __call__(self, numbers: np.ndarray) -> Batches:
        return self.take(numbers)
