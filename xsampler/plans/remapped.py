from __future__ import annotations

from typing import Any

import numpy as np

from ..inputs.arguments import whole_amounts
from .base import Plan, Take, WrappingPlan, checked_plan
from .batches import Batches


class Remapped(WrappingPlan):
    """A plan over part of a dataset: its index `i` becomes `indices[i]`.

    >>> from xsampler import Sequential
    >>> list(Remapped(Sequential(3, batch_size=2), [70, 50, 90]).batches(epoch=0))
    [[70, 50], [90]]
    """

    def __init__(self, plan: Plan, indices: Any) -> None:
        plan, self._indices = checked_plan(plan), whole_amounts("indices", indices)
        if len(self._indices) < plan.dataset_size or (plan._size_is_known and len(self._indices) > plan.dataset_size):
            raise ValueError(
                f"indices has {len(self._indices)} entries, but the plan is over {plan.dataset_size} samples. "
                "Build the plan on that part alone: on len(indices), or on labels[indices]."
            )
        ordered = np.sort(self._indices)
        super().__init__(
            "remapped",
            plan,
            {"indices": self._indices},
            dataset_size=int(ordered[-1]) + 1,
            growth=1,
            repeats=bool((ordered[1:] == ordered[:-1]).any()),
        )
        self._size_is_known = False

    def for_epoch(self, epoch: int) -> Take:
        take_inner = self._plan._epoch(epoch)

        def take(numbers: np.ndarray) -> Batches:
            inner = take_inner(numbers)
            if not self._plan._size_is_known and inner.indices.max() >= len(self._indices):
                raise ValueError(
                    f"The plan gave index {inner.indices.max()} in epoch {epoch}, but indices has "
                    f"{len(self._indices)} entries. Keep its indices below that."
                )
            return Batches(self._indices.take(inner.indices), inner.sizes)

        return take
