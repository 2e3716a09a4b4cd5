"""Whether a user's pipeline delivers a sampler's batches as they are."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

import mindspore.dataset as ds

from xsampler.backend import BaseStream

from . import internals


def check_pipeline(loader: Any, sampler: BaseStream, batch_size: int | None) -> None:
    """`batch_size` is what `.batch` must be given, or None if the sampler makes whole batches."""
    stages = stages_after(loader, sampler)
    if stages is None and any(_branches(internals.pipeline_of(loader))):
        raise ValueError(
            "The dataset was built on another sampler object, so this one does not decide its batches. "
            "Use the same sampler object for the dataset, the loop and the callback."
        )
    for stage in stages or ():
        kind, size = type(stage).__name__, getattr(stage, "batch_size", None)
        if kind == "ShuffleDataset":
            raise ValueError("The pipeline's .shuffle() would undo the plan's batches. Remove it; the plan shuffles.")
        if kind == "BatchDataset" and batch_size and isinstance(size, int) and size != batch_size:
            raise ValueError(
                f".batch({size}) would cut batches of {batch_size} wrongly. Use .batch(sampler.batch_size)."
            )


def stages_after(loader: Any, sampler: BaseStream) -> list[Any] | None:
    """The stages that a sampler's rows pass through, or None if the loader is not built on it."""
    own = [stages for inner, stages in _branches(internals.pipeline_of(loader)) if inner is sampler]
    return list(itertools.chain.from_iterable(own)) if own else None


def _branches(stage: Any) -> Iterator[tuple[BaseStream, list[Any]]]:
    """Each of our samplers in a pipeline, with the stages that its rows pass through. A `zip` has other branches."""
    yield from ((inner, []) for inner in internals.samplers_of(stage) if isinstance(inner, BaseStream))
    for child in getattr(stage, "children", ()):
        yield from ((inner, [*stages, stage]) for inner, stages in _branches(child))


def check_random_access(source: Any) -> None:
    """`reader[i]` goes through the reader's own sampler, which shuffles by default."""
    order = getattr(source, "sampler", None)
    if not isinstance(order, ds.SequentialSampler) or order.start_index or order.child_sampler:
        raise ValueError(
            f"source is a {type(source).__name__} that shuffles or shards, so source[i] is not sample i. "
            "Build it with shuffle=False, and with no sampler, num_shards or shard_id."
        )
