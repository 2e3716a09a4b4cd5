"""The whole-batch route: MindSpore's cost for each row is paid once a batch, not once a sample."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable, Sequence

import mindspore.dataset as ds

from xsampler.backend import Position, generators, needs_draws, shown

from . import internals
from .collate import Collate
from .dataset_seed import users_seed
from .load import Load, rows_to_load
from .own_rows import OwnRows, Rows
from .pipeline import check_random_access
from .samplers import BatchSampler, Sampler, check_sampler

_COLUMN = "xsampler_indices"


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
            It is tried on one batch at once. If it draws from the global generators, they are seeded for each call,
            so that it gives the same batches after a resume.
        num_parallel_workers: How many batches are loaded at once.
        python_multiprocessing: Whether the workers are processes. By default they are threads, unless the global
            generators are seeded for each sample, because a thread would share those with the training loop. For the
            same reason, such a `collate_fn` runs in processes unless you pass False.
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
        by_name = set(names) == set(columns) or (set(names) < set(columns) and transform is None and collate_fn is None)
        source = _Reader(source, columns if by_name else None)
    else:
        sampler.feed.check_dataset(source)
    collate = Collate(names, collate_fn)
    load, wrapped = Load(source, names, transform, collate), needs_draws(source)
    # If only `seeded=True` asks for draws, the user's own wrapper may hide a `Seeded`.
    may_hide_one = sampler.seeded and not wrapped and not sampler.plan.traits.fields
    seeds_samples = may_hide_one or ((wrapped or sampler.seeded) and load.seeds_global_generators)

    def make_rows() -> Rows:
        return functools.partial(rows_to_load, wrapped or sampler.seeded, collate_fn is not None, users_seed())

    if collate_fn is not None and not seeds_samples and not python_multiprocessing:
        # If the trial fails, the function stays seeded. A real fault is raised again when its batch is loaded.
        with contextlib.suppress(Exception):
            (first,) = next(make_rows()(sampler.share().at(Position(sampler.epoch))))
            loaded = generators.while_borrowed(lambda: load.samples(first), imports_opencv=False)
            collate.seeds = collate.needs_seeds(loaded)
            collate.is_apart = collate.seeds and python_multiprocessing is None

    rows = OwnRows(sampler, [_COLUMN], make_rows)
    options = {"input_columns": [_COLUMN], "num_parallel_workers": num_parallel_workers}
    if collate.is_apart:  # The source stays on threads, because forked workers would share the files that it has open.
        collate.check_apart(loaded)
        rows = rows.map(load, python_multiprocessing=False, **options)
        return rows.map(collate, output_columns=names, python_multiprocessing=True, **options, **map_options)
    in_processes = seeds_samples if python_multiprocessing is None else python_multiprocessing
    return rows.map(load, output_columns=names, python_multiprocessing=in_processes, **options, **map_options)


class _Reader:
    """A MindSpore dataset as a source. Its rows are lists, which `columns` turns into dicts."""

    def __init__(self, reader: Any, columns: list[str] | None) -> None:
        self._reader = reader
        self._columns = columns
        self._process = os.getpid()

    def __getitem__(self, index: int) -> Any:
        if self._process != os.getpid():  # Forked workers would move each other's place in an open file.
            self._process = os.getpid()
            self._inherited = internals.release_files(self._reader)  # It is kept, since its threads were not forked.
        row = self._reader[int(index)]
        return dict(zip(self._columns, row)) if self._columns else row
