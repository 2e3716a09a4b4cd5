"""What a plan tells a stream: its traits, its fingerprint, and one object for each epoch.

Checkpoints store the fingerprint's parts, so the text for an argument must never change.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import as_array, shown
from ..labels.class_index import ClassIndex
from ..ragged import starts_of
from .batches import Batches
from .promises import Objection, Promise

if TYPE_CHECKING:
    from .base import Plan


Take = Callable[[np.ndarray], Batches]
IndexMap = Callable[[np.ndarray], np.ndarray]
Search = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PastTheEnd(ValueError):
    """A plan with a fixed number of epochs raises it for any later epoch."""


class Traits(NamedTuple):
    """What is true of a plan in every epoch. The arguments of `Plan` describe the fields that are not listed here.

    Attributes:
        children: The plans inside this one.
        fingerprint_parts: Each argument as short text, so that an error can say which one differs.
        promises: Its own, and those of its children that it keeps.
        objections: Its own and its children's, and all that follow from the promises.
        fields: Its own and its children's.
        depth: 1 for a plan with no children, 2 for a plan round that one, and so on.
    """

    children: tuple[Plan, ...]
    fingerprint_parts: dict[str, str]
    last_batch_size: int | None
    shuffles: bool
    repeats: bool
    knows_size: bool
    deals: bool
    align: int
    objections: tuple[Objection, ...]
    dataset_parts: tuple[int, ...]
    promises: tuple[Promise, ...] = ()
    fields: tuple[str, ...] = ()
    depth: int = 1


class Epoch:
    """One epoch of a plan. Calling it is the same as calling `take`.

    Args:
        take: A function from an array of batch numbers to those `Batches`.
        deal: Only for a plan whose guarantee depends on which rank gets which batch. `deal(first, width)` is called for
            steps of `width` slots that begin at batch `first`. It returns a function from an array of slots to their
            batch numbers. It may exchange batches within any step but the last, and it chooses the fillers for the
            slots past the plan's end. Without it, slot `k` holds batch `k % len(plan)`.
        digest: Short text for what a user's function chose for this epoch, since the fingerprint cannot know that in
            advance. Checkpoints carry it, and `check_ranks` compares it.
    """

    # Only built-in plans set these. Each is a function of batch numbers.
    trained: IndexMap | None = None  # How many of a batch's first samples were trained before a change of plan.
    sources: IndexMap | None = None  # Which child of a blend gives a batch.
    search: Search | None = None  # A quicker way to `holds`.

    def __init__(self, take: Take, *, deal: Callable[[int, int], IndexMap] | None = None, digest: str = "") -> None:
        self.take, self.deal, self.digest = take, deal, digest

    def __call__(self, numbers: np.ndarray) -> Batches:
        return self.take(numbers)

    def holds(self, numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Whether each of these batches has any of the `wanted` indices, which are sorted. Only `explain` asks."""
        if self.search:
            return self.search(numbers, wanted)
        indices, sizes = self.take(numbers.copy())
        found: np.ndarray = np.logical_or.reduceat(np.isin(indices, wanted), starts_of(sizes))
        return found


class Change(NamedTuple):
    """A plan is to go on from another plan's state.

    Attributes:
        epoch: The state's epoch.
        batch: The first batch of that epoch that was not trained.
        call: What the user asked for: "reblend", "adapt" or "set_plan".
    """

    epoch: int
    batch: int
    call: str


def described(name: str, value: Any) -> str:
    if isinstance(value, ClassIndex):
        return f"{len(value.counts)} classes #{digest(value.counts, value.members)}"
    if isinstance(value, (np.ndarray, list, tuple)):
        array = as_array(value)
        numeric = array.dtype.kind in "biuf"
        return f"{array.size} values #{digest(array if numeric else json.dumps(array.tolist()))}"
    if value is None or isinstance(value, (int, float, str, np.generic)):
        return str(value.item() if isinstance(value, np.generic) else value)
    raise TypeError(
        f"arguments[{name!r}] is {shown(value)}, which has no fingerprint. "
        "Pass a number, text, an array, a ClassIndex, a plan or a list of plans."
    )


def fingerprint_of(parts: Mapping[str, str]) -> str:
    return digest(json.dumps(parts, sort_keys=True))


def differences(there: Mapping[str, Any], here: Mapping[str, Any], places: tuple[str, str] = ("there", "here")) -> str:
    names = ["kind"] if there.get("kind") != here.get("kind") else sorted({*there, *here})
    return "; ".join(
        f"{name} is {there.get(name)} {places[0]} and {here.get(name)} {places[1]}"
        for name in names
        if there.get(name) != here.get(name)
    )
