from __future__ import annotations

from typing import Any

import numpy as np

from ..inputs.arguments import whole_amounts
from .base import Plan, checked_plan
from .batches import Batches
from .wrapping import WrappingPlan, check_one_for_each_sample


class Remapped(WrappingPlan):
    """A plan over part of a dataset: its index `i` becomes `indices[i]`.

    >>> from xsampler import Sequential
    >>> list(Remapped(Sequential(3, batch_size=2), [70, 50, 90]).batches(epoch=0))
    [[70, 50], [90]]
    """

    def __init__(self, plan: Plan, indices: Any) -> None:
        plan, self._indices = checked_plan(plan), whole_amounts("indices", indices)
        way_out = "Build the plan on that part alone: on len(indices), or on labels[indices]."
        check_one_for_each_sample(plan, "indices", self._indices, way_out)
        ordered = np.sort(self._indices)
        super().__init__(
            "remapped",
            plan,
            {"indices": self._indices},
            dataset_size=int(ordered[-1]) + 1,
            repeats=plan.traits.repeats or bool((ordered[1:] == ordered[:-1]).any()),
            knows_size=False,
        )

    def rewrite(self, batches: Batches, epoch: int, numbers: np.ndarray) -> Batches:
        if not self.plan.traits.knows_size and batches.indices.max() >= len(self._indices):
            raise ValueError(
                f"The plan gave index {batches.indices.max()} in epoch {epoch}, but indices has "
                f"{len(self._indices)} entries. Keep its indices below that."
            )
        return Batches(self._indices.take(batches.indices), batches.sizes)
