from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..arguments import count_of, whole_amounts
from .base import Plan, checked_plan
from .batches import Batches
from .contract import Epoch
from .wrapping import WrappingPlan, check_one_for_each_sample


class Remapped(WrappingPlan):
    """A plan over part of a dataset: its index `i` becomes `indices[i]`.

    Args:
        plan: A plan that was built on that part alone: on `len(indices)`, or on `labels[indices]`.
        indices: Where each of that plan's samples is in the whole dataset.
        dataset_size: The size of the whole dataset. Pass it if this plan is a child of `Interleaved` or `Zipped`.

    >>> from xsampler import Sequential
    >>> list(Remapped(Sequential(3, batch_size=2), [70, 50, 90]).batches(epoch=0))
    [[70, 50], [90]]
    """

    def __init__(self, plan: Plan, indices: Any, *, dataset_size: int | None = None) -> None:
        plan, self._indices = checked_plan(plan), whole_amounts("indices", indices)
        way_out = "Build the plan on that part alone: on len(indices), or on labels[indices]."
        check_one_for_each_sample(plan, "indices", self._indices, way_out)
        ordered = np.sort(self._indices)
        size = int(ordered[-1]) + 1 if dataset_size is None else count_of("dataset_size", dataset_size)
        if size <= ordered[-1]:
            raise ValueError(f"indices holds {ordered[-1]}, but dataset_size={size}. Keep the indices below that.")
        super().__init__(
            "remapped",
            plan,
            {"indices": self._indices},
            dataset_size=size,
            repeats=plan.traits.repeats or bool((ordered[1:] == ordered[:-1]).any()),
            knows_size=dataset_size is not None,
        )

    def for_epoch(self, epoch: int) -> Epoch:
        opened, search = super().for_epoch(epoch), self.plan.open_epoch(epoch).search
        if search:
            places = functools.lru_cache(1)(lambda wanted: np.flatnonzero(np.isin(self._indices, wanted)))

            def holds(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
                own = places(tuple(wanted.tolist()))
                return search(numbers, own) if len(own) else np.zeros(len(numbers), dtype=bool)

            opened.search = holds
        return opened

    def rewrite(self, batches: Batches, epoch: int, numbers: np.ndarray) -> Batches:
        if not self.plan.traits.knows_size and batches.indices.max() >= len(self._indices):
            raise ValueError(
                f"The plan gave index {batches.indices.max()} in epoch {epoch}, but indices has "
                f"{len(self._indices)} entries. Keep its indices below that."
            )
        return batches.with_indices(self._indices.take(batches.indices))
