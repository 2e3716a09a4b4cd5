"""Whether a dataset is the one that a plan was built for."""

from __future__ import annotations

from typing import Any, Sized

import numpy as np

from ..arguments import shown
from ..datasets.concatenated import Concatenated
from ..datasets.seeded import only_passes_on
from ..datasets.wrapper import AroundOne
from ..labels.arrays import torch_parts
from ..plans._parent import ParentPlan
from ..plans.base import Plan
from ..plans.rows import RowPlan


def check_dataset(plan: Plan, dataset: object) -> int | None:
    """Raise if the dataset cannot serve the plan. Return its size, if it has one."""
    _check_parts(plan, dataset)
    _check_fields_arrive(plan, dataset)
    _check_follows_spans(plan, dataset)
    held = len(dataset) if isinstance(dataset, Sized) else None
    if held is not None and held < plan.dataset_size:
        raise ValueError(
            f"The plan is over {plan.dataset_size} samples, but the dataset has only {held}. Build the plan from this "
            "dataset."
        )
    return held


def unused_samples(plan: Plan, held: int | None) -> list[str]:
    """The error for a dataset that is larger than the plan. Such a plan was often built on the labels of a subset."""
    size = plan.dataset_size
    if held is None or held <= size or not plan.traits.knows_size:
        return []
    return [
        f"The plan is over {size} samples, but the dataset has {held}, so only the first {size} would be drawn. Build "
        "the plan from this dataset. If the plan is for a part of it, pass Remapped(plan, indices_of_that_part)."
    ]


def _check_parts(plan: Plan, dataset: object) -> None:
    """`Concatenated` and torch's `ConcatDataset` say where their parts end. `check_dataset` checks the last part."""
    ends, children = getattr(dataset, "cumulative_sizes", None), plan.traits.children
    if not isinstance(ends, list):
        return
    held, inner = np.diff(ends, prepend=0).tolist(), _over_the_same_dataset(plan)
    if inner:
        if plan._keeps_indices:  # Another wrapper may send indices to other parts.
            for child in inner:
                _check_parts(child, dataset)
        return
    for wanted in (list(plan.traits.dataset_parts), _smallest_parts(plan)):
        # A mixture's sources need not be the files that the data is kept in.
        are_the_parts = len(children) == len(held) or sorted(held) == sorted(wanted)
        if len(wanted) == len(held) and wanted[:-1] != held[:-1] and are_the_parts:
            kind = "children" if children else "sources"
            raise ValueError(
                f"The plan's {kind} are over {shown(wanted)} samples, but the datasets have {shown(held)}. "
                f"Build each from its own dataset, and list the datasets in the same order as the {kind}."
            )
    if len(children) == len(plan.traits.dataset_parts) == len(held):
        for child, part in zip(children, getattr(dataset, "datasets", ())):
            _check_parts(child, part)


def _over_the_same_dataset(plan: Plan) -> list[Plan]:
    """The children whose indices mean what this plan's do."""
    parts = plan.traits.dataset_parts
    alike = [child for child in plan.traits.children if child.dataset_size == plan.dataset_size]
    return [child for child in alike if isinstance(plan, ParentPlan) or (parts and child.traits.dataset_parts == parts)]


def _smallest_parts(plan: Plan) -> list[int]:
    children, parts = plan.traits.children, plan.traits.dataset_parts
    inner = children if isinstance(plan, ParentPlan) and parts else _over_the_same_dataset(plan)[:1]
    return [size for child in inner for size in _smallest_parts(child)] or list(parts) or [plan.dataset_size]


def _check_fields_arrive(plan: Plan, dataset: Any) -> None:
    if not plan.traits.fields:
        return
    if only_passes_on(dataset):
        _check_fields_arrive(plan, dataset.dataset)
    elif type(dataset) is Concatenated:
        for child, part in _plan_of_each_part(plan, dataset):
            _check_fields_arrive(child, part)
    elif torch_parts(dataset) and type(dataset).__getitem__.__module__.startswith("torch."):
        raise ValueError(
            f"{type(dataset).__name__} passes on only the index, so the plan's fields {plan.traits.fields} would be "
            "lost. Use the plan Remapped in place of Subset, and Concatenated in place of ConcatDataset."
        )


def _check_follows_spans(plan: Plan, dataset: Any) -> None:
    """A dataset must declare it. To try one here would open its files before the loader's workers are forked."""
    has_no_tokens = dataset is None or isinstance(dataset, range)
    if not _cuts_samples(plan) or has_no_tokens or getattr(dataset, "follows_spans", None) is True:
        return
    if isinstance(dataset, AroundOne):
        _check_follows_spans(plan, dataset.dataset)
    elif not isinstance(dataset, Concatenated):
        raise ValueError(
            f"The plan asks for spans of samples, but this {type(dataset).__name__} would give each sample whole. Wrap "
            "it in Sliced. If it reads draw.span itself, or passes the draw on to a dataset that does, give it the "
            "attribute follows_spans = True."
        )
    elif plan._keeps_indices and _over_the_same_dataset(plan):
        for child in _over_the_same_dataset(plan):
            _check_follows_spans(child, dataset)
    else:
        for child, part in _plan_of_each_part(plan, dataset):
            _check_follows_spans(child, part)


def _cuts_samples(plan: Plan) -> bool:
    return "span" in plan.traits.fields and (isinstance(plan, RowPlan) or any(map(_cuts_samples, plan.traits.children)))


def _plan_of_each_part(plan: Plan, dataset: Concatenated) -> list[tuple[Plan, Any]]:
    own = isinstance(plan, ParentPlan) and len(plan.traits.dataset_parts) == len(dataset.datasets)
    return [(plan.traits.children[number] if own else plan, part) for number, part in enumerate(dataset.datasets)]
