"""The whole-batch route: MindSpore's cost for each row is paid once a batch, not once a sample."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import mindspore.dataset as ds

from xsampler.backend import needs_draws, shown

from .dataset_seed import users_seed
from .load import Load, rows_to_load
from .own_rows import OwnRows, Rows
from .pipeline import check_random_access
from .samplers import BatchSampler, Sampler, check_sampler


def batched_dataset(
    source: Any,
    column_names: str | Sequence[str],
    sampler: BatchSampler | Sampler,
    *,
    transform: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    collate_fn: Callable[..., Any] | None = None,
    num_parallel_workers: int = 1,
    python_multiprocessing: bool | None = None,
    **map_options: Any,
) -> Any:
    """A MindSpore dataset whose rows are the sampler's batches, in order. Do not call `.batch` on it.

    Args:
        source: `source[i]` is a tuple of columns, a dict by column name, or a bare array. A `transform` may rename a
            dict's columns, and then gets the values in their own order.
        column_names: A name for each column of a batch.
        sampler: It decides the batches, and shards itself.
        transform: `transform(*columns)` returns a sample's new columns. Or it is a list of MindSpore ops and other
            functions, which work on the first column one after another, and each draw independently.
        collate_fn: It gets one list for each column, and returns the batch's columns. Without it they are stacked.
            The global generators are seeded for each call, so a random one gives the same batches after a resume.
        num_parallel_workers: How many batches are loaded at once.
        python_multiprocessing: Whether the workers are processes. By default they are threads, unless the global
            generators are seeded for each sample, because a thread would share those with the training loop.
        map_options: These go to `Dataset.map`.
    """
    check_sampler(sampler)
    if not hasattr(source, "__getitem__"):
        raise TypeError(f"source must be indexable, got {shown(source)}. Pass a dataset with __getitem__.")
    names = [column_names] if isinstance(column_names, str) else list(column_names)
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise ValueError(f"column_names is {shown(column_names)}. Pass a distinct name for each column.")
    for name in sorted(map_options.keys() & {"num_shards", "shard_id", "shuffle", "num_samples", "batch_size"}):
        raise ValueError(
            f"batched_dataset takes no {name}: the plan decides the batches, and the sampler shards itself. "
            "Write batched_dataset(source, column_names, BatchSampler(plan, num_shards=..., shard_id=...))."
        )
    if isinstance(source, ds.Dataset):  # Its `len` would be a pass over the files.
        check_random_access(source)
        if "span" in sampler.plan.traits.fields:
            raise ValueError("A MindSpore dataset ignores the plan's spans. Pass a TokenFile, or Sliced(your_samples).")
        columns = source.get_col_names()
        if set(names) == set(columns) or (set(names) < set(columns) and transform is None and collate_fn is None):
            source = _ByName(source, columns)
    else:
        sampler.feed.check_dataset(source)
    load = Load(source, names, transform, collate_fn)
    wrapped = needs_draws(source)
    if python_multiprocessing is None:
        # If only `seeded=True` asks for draws, the user's own wrapper may hide a `Seeded`.
        may_hide_one = sampler.seeded and not wrapped and not sampler.plan.traits.fields
        seeds_samples = (wrapped or sampler.seeded) and load.seeds_global_generators
        python_multiprocessing = seeds_samples or may_hide_one

    def make_rows() -> Rows:
        return functools.partial(rows_to_load, wrapped or sampler.seeded, collate_fn is not None, users_seed())

    rows = OwnRows(sampler, ["xsampler_indices"], make_rows)
    return rows.map(
        load,
        input_columns=["xsampler_indices"],
        output_columns=names,
        num_parallel_workers=num_parallel_workers,
        python_multiprocessing=python_multiprocessing,
        **map_options,
    )


class _ByName:
    """`reader[i]` is a list in the reader's own order of columns."""

    def __init__(self, reader: Any, columns: list[str]) -> None:
        self._reader, self._columns = reader, columns

    def __getitem__(self, index: int) -> dict[str, Any]:
        return dict(zip(self._columns, self._reader[int(index)]))
