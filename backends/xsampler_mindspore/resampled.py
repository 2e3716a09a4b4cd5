"""The route for readers that take no custom sampler, such as `MindDataset`.

They do take a list of indices. So each epoch runs a new copy of the user's pipeline on that epoch's list. Reading,
`.map` and batching all stay in MindSpore's C++, and only finished batches pass through Python.
"""

from __future__ import annotations

import functools
from typing import Any, Iterator

import mindspore.dataset as ds

from xsampler.backend import Share, shown

from . import frames, internals
from .own_rows import OwnRows, Rows
from .pipeline import branches, check_random_access, check_stages
from .samplers import BatchSampler, Sampler, SelfSharding, check_sampler

_ONE_ROW_FOR_ONE = ("MapDataset", "ProjectDataset", "RenameDataset")


def resampled(dataset: Any, sampler: BatchSampler | Sampler, **batch_options: Any) -> Any:
    """A MindSpore pipeline of samples, read in the sampler's order and batched. Do not call `.batch` on the result.

    Args:
        dataset: A reader with `shuffle=False`, such as `MindDataset`, followed by any `.map`, `.project` and `.rename`.
        sampler: It decides the batches, and shards itself.
        batch_options: These go to `Dataset.batch`, for example `per_batch_map`.
    """
    check_sampler(sampler)
    if not isinstance(dataset, ds.Dataset):
        raise TypeError(f"dataset must be a MindSpore dataset, got {shown(dataset)}. For others, use batched_dataset.")
    for name in sorted(batch_options.keys() & {"batch_size", "drop_remainder"}):
        raise ValueError(f'resampled takes no {name}: the plan decides the batches, and tail="drop" drops a short one.')
    sampler.refuse_seeds()
    reader = dataset
    while reader.children:
        if type(reader).__name__ not in _ONE_ROW_FOR_ONE:
            raise ValueError(
                f"The pipeline has a {type(reader).__name__}, so its row i is not sample i. Pass the reader with only "
                "its .map, .project and .rename stages; resampled makes the batches."
            )
        reader = reader.children[0]
    check_random_access(reader)
    size = reader.get_dataset_size()
    sampler.feed.check_dataset(range(size))

    def make_rows() -> Rows:
        for _, stages in branches(dataset, ()):
            check_stages(stages)
        return functools.partial(_rows, sampler, dataset, size, batch_options, frames.is_measuring())

    names = internals.with_reader_on(dataset, ds.SubsetSampler([0])).batch(1, **batch_options).get_col_names()
    return OwnRows(sampler, names, make_rows)


class Segment(ds.SubsetSampler):  # type: ignore[misc]
    """The indices of some whole batches, and where in the run they are."""

    def __init__(self, indices: list[int], place: tuple[int, ...]) -> None:
        super().__init__([0])
        self.indices = indices  # MindSpore would check the type of each index, slowly.
        self._place = place

    def __deepcopy__(self, memo: dict[int, Any]) -> Segment:
        return self

    def place(self) -> tuple[int, ...]:
        return self._place


def _rows(sampler: SelfSharding, dataset: Any, size: int, options: Any, probing: bool, share: Share) -> Iterator[Any]:
    sampler.refuse_seeds()  # `set_plan` may have brought fields.
    for number, (indices, sizes) in enumerate(_segments(share, size, probing)):
        samples = internals.with_reader_on(dataset, Segment(indices, (share.rank, *share.position, number)))
        even = len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0]
        batches = samples.batch(sizes[0] if even else functools.partial(_size_of_batch, sizes), **options)
        count = 0
        for count, row in enumerate(batches.create_tuple_iterator(num_epochs=1, output_numpy=True), 1):  # noqa: B007
            yield tuple(row)
        if count != len(sizes):
            raise ValueError(f"The pipeline gave {count} of {len(sizes)} batches. Check that no stage skips a sample.")


def _size_of_batch(sizes: list[int], batch_info: Any) -> int:
    return sizes[min(int(batch_info.get_batch_num()), len(sizes) - 1)]


def _segments(share: Share, most: int, probing: bool) -> Iterator[tuple[list[int], list[int]]]:
    """An epoch's indices and batch sizes, in parts: a reader takes no more indices than it has samples."""
    indices: list[int] = []
    sizes: list[int] = []
    for batch in share.lists():
        if len(batch) > most:
            raise ValueError(f"A batch has {len(batch)} samples, and the reader only {most}. Use batched_dataset.")
        if len(indices) + len(batch) > most or (probing and sizes):
            yield indices, sizes
            indices, sizes = [], []
        indices += batch
        sizes.append(len(batch))
    if sizes:
        yield indices, sizes
