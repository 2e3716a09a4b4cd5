"""Whether a user's pipeline delivers a sampler's batches as they are."""

from __future__ import annotations

from typing import Any, Iterator

import mindspore.dataset as ds

from xsampler.backend import BaseStream

from . import internals

_BATCHING = ("BatchDataset", "PaddedBatchDataset")
_REFUSED = {
    "ShuffleDataset": (
        "The pipeline's .shuffle() would undo the plan's batches. Remove it, and let the plan decide the order."
    ),
    "FilterDataset": (
        "The pipeline's .filter() would drop samples that the steps name, and a resume would repeat others. Remove "
        "it, and let the plan leave such samples out: Remapped(plan, indices_to_keep)."
    ),
    "BucketBatchByLengthDataset": (
        "The pipeline's .bucket_batch_by_length() would undo the plan's batches. Use the plan Bucketed with "
        "batched_dataset, and pad in its collate_fn."
    ),
}


def check_pipeline(loader: Any, sampler: BaseStream, batch_size: int | None) -> None:
    """`batch_size` is what `.batch` must be given, or None if the sampler makes whole batches."""
    samplers, stages = samplers_in(loader), stages_after(loader, sampler)
    if samplers and sampler not in samplers:
        raise ValueError(
            "The dataset was built on another sampler object, so this one does not decide its batches. "
            "Use the same sampler object for the dataset, the loop and the callback."
        )
    if drops_remainder(stages):
        sampler.feed.allow_dropping()
    for stage in stages:
        size = getattr(stage, "batch_size", None)
        if type(stage).__name__ == "TakeDataset" and _cuts(stage, sampler, batch_size):
            raise ValueError(
                f"The pipeline's .take({stage.count}) ends inside a batch, which would lack samples that its step "
                "names. Remove it. To stop early, use sampler.run(loader, steps=...)."
            )
        if _batches(stage) and batch_size and isinstance(size, int) and size != batch_size:
            raise ValueError(
                f".batch({size}) would cut batches of {batch_size} wrongly. Use .batch(sampler.batch_size)."
            )


def check_stages(stages: list[Any]) -> None:
    """Raise if a stage could drop, replace or regroup the sampler's rows. The first stage is the reader."""
    reader, *later = stages
    for stage in later:
        kind = type(stage).__name__
        if kind in _REFUSED:
            raise ValueError(_REFUSED[kind])
        if kind == "SkipDataset" and stage.count:
            raise ValueError(
                f"The pipeline's .skip({stage.count}) would drop samples that the steps name. Remove it. To start "
                "later, restore the sampler."
            )
        if kind == "MapDataset" and internals.forgives_errors():
            raise ValueError(
                "With this set_error_samples_mode, MindSpore would skip or replace a sample that fails to load, and a "
                "resume would give other batches. Use ErrorSamplesMode.RETURN, and leave such samples out with "
                "sampler.ban(indices)."
            )
    # For a `batch_sampler`, MindSpore adds the one batching stage itself.
    allowed = 0 if getattr(reader, "rows_are_batches", False) else 1
    if sum(map(_batches, later)) > allowed:
        raise ValueError(
            "This dataset's rows are whole batches already, so .batch() would stack several of them into one step. "
            "Remove that .batch(). In MindFormers, use the loader of xsampler_mindspore.mindformers."
        )


def drops_remainder(stages: list[Any]) -> bool:
    """Whether a stage drops a batch that is short."""
    return any(getattr(stage, "drop_remainder", False) for stage in stages)


def _batches(stage: Any) -> bool:
    return type(stage).__name__ in _BATCHING


def _cuts(take: Any, sampler: BaseStream, batch_size: int | None) -> bool:
    """Whether a `.take` ends inside a batch. One that ends between two is noticed when the batches run out."""
    before = (stage for _, stages in branches(take, BaseStream) for stage in stages)
    if not batch_size or take.count % batch_size == 0 or any(map(_batches, before)):
        return False
    return bool(0 < take.count < sum(len(chunk.indices) for chunk in sampler.share().chunks()))


def samplers_in(loader: Any) -> list[Any]:
    """Our samplers in a dataset, or in an iterator's, each once."""
    found = dict.fromkeys(sampler for sampler, _ in branches(internals.pipeline_of(loader), BaseStream))
    return [sampler for sampler in found if sampler is not None]


def stages_after(loader: Any, sampler: BaseStream) -> list[Any]:
    """The stages that a sampler's rows pass through."""
    found = branches(internals.pipeline_of(loader), BaseStream)
    return [stage for inner, stages in found if inner is sampler for stage in stages[1:]]


def branches(stage: Any, kind: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each reader's sampler, or None if it is not of this kind, and the stages from that reader on."""
    if stage is not None and not stage.children:
        yield next((inner for inner in internals.samplers_of(stage) if isinstance(inner, kind)), None), [stage]
    for child in getattr(stage, "children", ()):
        yield from ((inner, [*stages, stage]) for inner, stages in branches(child, kind))


def check_random_access(source: Any) -> None:
    """`reader[i]` goes through the reader's own sampler, which shuffles by default."""
    if isinstance(source, ds.GeneratorDataset) and not hasattr(source.source, "__getitem__"):
        raise ValueError(
            "The GeneratorDataset's source has no __getitem__, so it would give its rows in its own order, whatever "
            "the plan says. Give the source __getitem__ and __len__, or make a list of it."
        )
    order = getattr(source, "sampler", None)
    if not isinstance(order, ds.SequentialSampler) or order.start_index or order.child_sampler:
        raise ValueError(
            f"The {type(source).__name__} shuffles or shards, or has no random access, so its row i is not sample i. "
            "Build it with shuffle=False, and with no sampler, num_shards or shard_id."
        )
