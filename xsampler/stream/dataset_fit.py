"""Whether a dataset is the one that a plan was built for."""

from __future__ import annotations

from typing import Sized

import numpy as np

from ..inputs.arguments import shown
from ..plans._parent import ParentPlan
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
    ends, children = getattr(dataset, "cumulative_sizes", None), plan.traits.children
    if not isinstance(ends, list):
        return
    wanted, held = list(plan.traits.dataset_parts), np.diff(ends, prepend=0).tolist()
    is_parent = isinstance(plan, ParentPlan)
    if len(wanted) == len(held) and not any(child.traits.dataset_parts == tuple(wanted) for child in children):
        if held[:-1] != wanted[:-1]:
            kind = "children" if children else "sources"
            message = (
                f"The plan's {kind} are over {shown(wanted)} samples, but the datasets have {shown(held)}. "
                f"Build each from its own dataset, and list the datasets in the same order as the {kind}."
            )
            if children or sorted(held) == sorted(wanted):
                raise ValueError(message)
            warn(message)  # A mixture's sources need not be the files that the data is kept in.
        for child, part in zip(children, getattr(dataset, "datasets", ())):
            _check_parts(child, part)
        return
    for child in children:
        if child.dataset_size == plan.dataset_size and (is_parent or child.traits.dataset_parts == tuple(wanted)):
            _check_parts(child, dataset)
