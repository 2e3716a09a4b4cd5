"""Putting results from all ranks back in the dataset's order."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..arguments import checked_batch_size, checked_epoch, choice, listed, unwrapped
from ..plans.base import Plan, checked_plan, held_in_memory
from ..plans.contract import Take
from ..ragged import arange
from .counting import Layout, Position
from .share import TAILS, Share


class _OtherCount(ValueError):
    """A rank has another number of results than it had samples."""


def in_dataset_order(
    plan: Plan,
    results_by_rank: Sequence[Any],
    *,
    epoch: int | None = None,
    tail: str | None = None,
    merge: int = 1,
    split: int = 1,
) -> np.ndarray:
    """Put all ranks' results in the order of the samples' indices, and leave out those of the fillers.

    Args:
        plan: The plan that was evaluated. It must not repeat a sample.
        results_by_rank: For each rank, its results of a whole epoch. They are one row for each sample, or a list with
            one array for each step. The fillers' results may be left in or cut off.
        epoch: The epoch that was evaluated. It is needed if the plan shuffles.
        tail: The sampler's `tail`. It is needed only if it was "drop".
        merge: The sampler's `merge`.
        split: The sampler's `split`.

    >>> from xsampler import Sequential
    >>> in_dataset_order(Sequential(3, batch_size=1), [["a", "c"], ["b", "filler"]]).tolist()
    ['a', 'b', 'c']
    """
    plan, results_by_rank = checked_plan(plan), listed("results_by_rank", results_by_rank)
    layout = Layout(len(results_by_rank), checked_batch_size(merge, "merge"), 1, checked_batch_size(split, "split"))
    if split > 1 and (plan.batch_size is None or tail == "pad_full"):
        raise ValueError(
            "With split, fillers may come before the last step, so the results cannot be put in order. Use a plan "
            'with one batch size, and tail="even".'
        )
    if epoch is None and plan.traits.shuffles:
        raise ValueError(
            f"{type(plan).__name__} has another order in each epoch. Pass epoch=, the epoch that was evaluated, or "
            "evaluate with Sequential."
        )
    position = Position(checked_epoch(0 if epoch is None else epoch))
    plan = held_in_memory(plan, position.epoch, range(len(plan)))
    if tail:
        indices, rows = _real_results(plan, results_by_rank, layout, [choice("tail", tail, TAILS)], position)
    else:
        padding = ["pad", "pad_full"] if plan.batch_size and split == 1 else ["pad"]
        try:
            found = _real_results(plan, results_by_rank, layout, padding, position)
        except _OtherCount:  # The ranks' numbers of results tell the tails apart.
            found = None
        indices, rows = found or _real_results(plan, results_by_rank, layout, ["even"], position)
    if not indices:
        raise ValueError(f'tail="drop" leaves no step on {layout.world_size} ranks. Evaluate with tail="even".')
    joined = np.concatenate(indices)
    order = np.argsort(joined, kind="stable")
    repeated = joined[order][1:][np.diff(joined[order]) == 0]
    if len(repeated):
        raise ValueError(
            f"The plan gives sample {repeated[0]} more than once, so it has no single result. Evaluate with Sequential."
        )
    ordered: np.ndarray = _joined(rows)[order]
    return ordered


def _real_results(
    plan: Plan, results_by_rank: list[Any], layout: Layout, tails: list[str], position: Position
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The real samples of each rank that has any, and their results. The tails must differ only in their fillers."""
    indices, rows, by_step = [], [], True
    for rank, results in enumerate(results_by_rank):
        shares = [Share(plan, rank, layout, tail, position) for tail in tails]
        real, real_sizes = _dealt(shares[0].take_real, shares[0].stop)
        layouts = [real_sizes, *(_dealt(share.take, share.stop)[1] for share in shares)]
        results = unwrapped(results)
        # One wide row can look like a step. So rank 0, which has the most samples, decides how results are read.
        stepped = _from_steps(results, layouts) if by_step or len(results) not in map(sum, layouts) else None
        by_step = by_step if rank else stepped is not None
        if by_step and stepped is None and len(results):
            raise _OtherCount(
                f"results_by_rank[{rank}] does not have the steps that this rank had. Pass each rank's whole epoch, in "
                "rank order, with the sampler's epoch, tail and merge."
            )
        results = _from_rows(rank, results, layouts) if stepped is None else stepped
        if len(real):
            indices.append(real)
            rows.append(results[: len(real)])
    return indices, rows


def _dealt(take: Take, steps: int) -> tuple[np.ndarray, list[int]]:
    """The indices in all steps, and the size of each step that is not empty."""
    if not steps:
        return arange(0), []
    indices, sizes = take(arange(steps))
    return indices, sizes[sizes > 0].tolist()


def _from_steps(results: Any, layouts: list[list[int]]) -> np.ndarray | None:
    """If `results` has an entry for each step, with the sizes of one of `layouts`, return a row for each sample."""
    if not isinstance(results, np.ndarray):
        results = [unwrapped(entry) for entry in results]
        if all(isinstance(entry, (list, tuple)) or getattr(entry, "ndim", 0) for entry in results):
            steps = [entry for entry in results if len(entry)]
            if [len(entry) for entry in steps] in layouts:
                return _joined([_stacked(entry) for entry in steps]) if steps else arange(0)
    elif results.ndim > 1 and results.shape[1] > 1 and [results.shape[1]] * len(results) in layouts:
        return results.reshape(-1, *results.shape[2:])
    return None


def _from_rows(rank: int, results: Any, layouts: list[list[int]]) -> np.ndarray:
    totals = sorted({sum(sizes) for sizes in layouts})
    if len(results) not in totals:
        raise _OtherCount(
            f"results_by_rank[{rank}] has {len(results)} results, but that rank had {' or '.join(map(str, totals))} "
            "samples. Pass each rank's whole epoch, in rank order, with the sampler's epoch, tail and merge."
        )
    return _stacked(results)


def _stacked(rows: Any) -> np.ndarray:
    """An array of the rows: of objects, if they differ in shape or are not numbers."""
    if isinstance(rows, np.ndarray):
        return rows
    rows = [unwrapped(row) for row in rows]
    if len({row.shape if isinstance(row, np.ndarray) else None for row in rows}) == 1 and all(
        isinstance(row, (np.ndarray, int, float)) for row in rows
    ):
        return np.array(rows)
    objects = np.empty(len(rows), dtype=object)
    for number, row in enumerate(rows):
        objects[number] = row
    return objects


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return _stacked([row for part in parts for row in part])
