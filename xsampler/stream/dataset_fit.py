"""Whether a dataset is the one that a plan was built for."""

from __future__ import annotations

from typing import Sized

import numpy as np

from ..plans.base import Plan
from ..system.stack import warn


def check_dataset(plan: Plan, dataset: object) -> None:
    _check_parts(plan, dataset)
    size = plan.dataset_size
    held = len(dataset) if isinstance(dataset, Sized) else size
    if held < size:
        raise ValueError(
            f"The plan is over {size} samples, but the dataset has only {held}. Build the plan from this dataset."
        )
    if held > size and plan.traits.knows_size:
        warn(
            f"The plan is over {size} samples, but the dataset has {held}, so only the first {size} are drawn. Build "
            "the plan from this dataset, or choose a part of it with Remapped."
        )


def _check_parts(plan: Plan, dataset: object) -> None:
    """`Concatenated` and torch's `ConcatDataset` say where their parts end. `check_dataset` checks the last part."""
    wanted, ends = list(plan.traits.dataset_parts), getattr(dataset, "cumulative_sizes", None)
    if wanted and isinstance(ends, list) and len(ends) == len(wanted):
        held = np.diff(ends, prepend=0).tolist()
        if held[:-1] != wanted[:-1]:
            raise ValueError(
                f"The plan's children are over {wanted} samples, but the datasets have {held}. "
                "Build each child from its own dataset, and list the datasets in the same order as the children."
            )
