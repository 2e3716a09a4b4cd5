"""The uses of the internals of Lightning and Accelerate. The call stack only serves to catch mistakes."""

from __future__ import annotations

from typing import Any, Iterator

from xsampler.backend import callers, calling_objects, warn

from .internals import is_built_on, is_loader, parts_of

_ADD_CALLBACK = "Add xsampler_torch.lightning.SamplerCallback() to the Trainer's callbacks."
_COUNTS = ("ready", "started", "processed", "completed")


def _in_lightning(*functions: str) -> Iterator[Any]:
    """The Lightning objects whose methods are calling us."""
    packages = ("lightning", "pytorch_lightning", "lightning_fabric")
    return (owner for package in packages for owner in calling_objects(package, *functions))


def catch_up(trainer: Any, loaders: list[Any]) -> None:
    """Bring our loaders to where a resumed Lightning is, before it takes its first batch."""
    loop = trainer.fit_loop
    forgotten, epoch = bool(loop._combined_loader_states_to_load), loop.epoch_progress.current.processed
    if forgotten:
        loop._combined_loader._load_state_dicts(loop._combined_loader_states_to_load)
        loop._combined_loader_states_to_load = []
    if _reads_ahead(loop) and (forgotten or any(loader.stream.epoch != epoch for loader in loaders)):
        for loader in loaders:
            loader.set_epoch(epoch)
        iter(loop._data_fetcher)


def _reads_ahead(loop: Any) -> bool:
    """If a loader has no length, Lightning holds one batch in advance. It takes the first before it sets the epoch."""
    return hasattr(loop._data_fetcher, "batches") and loop._data_fetcher.length is None


def batches_processed(trainer: Any) -> int:
    """How many training steps have run to their end, in all epochs."""
    return int(trainer.fit_loop.epoch_loop.batch_progress.total.processed)


def _is_inside_step(loop: Any) -> bool:
    progress = loop.epoch_loop.batch_progress.current
    return bool(progress.ready > progress.processed)


def holds_untrained_batches(loop: Any) -> bool:
    return loop._data_fetcher is not None and (_is_inside_step(loop) or _reads_ahead(loop))


def forget_unfinished_update(trainer: Any, checkpoint: dict[str, Any], most: int) -> int:
    """If a step is under way, take its update out of Lightning's saved counts, since the gradients are not saved.

    It returns how many finished steps that takes back, which is at most `most`.
    """
    if not _is_inside_step(trainer.fit_loop):
        return 0
    saved = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
    back = min(most, int(saved["current"]["processed"] % trainer.accumulate_grad_batches))
    for counts in (saved["current"], saved["total"]):
        counts.update(dict.fromkeys(_COUNTS, counts["processed"] - back))
    saved["is_last_batch"] = False
    return back


def replace_state(trainer: Any, checkpoint: dict[str, Any], loader: Any, state: Any) -> None:
    saved = [one for one in training_loaders(trainer) if hasattr(one, "state_dict") and hasattr(one, "load_state_dict")]
    checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"][saved.index(loader)] = state


def warn_of_untrained_batches() -> None:
    """For a loader whose state Lightning is saving, with no callback to correct it."""
    if any(
        hasattr(loop, "_combined_loader") and holds_untrained_batches(loop)
        for loop in _in_lightning("on_save_checkpoint")
    ):
        warn(f"Lightning holds a batch that it has not trained on, and a resume would skip it. {_ADD_CALLBACK}")


def renumber_batches(trainer: Any, step: int) -> None:
    """Lightning ends updates and epochs by its own count of the epoch's batches, which it restores as it was saved."""
    progress = trainer.fit_loop.epoch_loop.batch_progress.current
    shift = step - progress.processed if progress.processed and step else 0
    for name in _COUNTS:
        setattr(progress, name, getattr(progress, name) + shift)
    # A checkpoint is saved before its last batch counts as completed. Only newer releases make up for that.
    if step and not hasattr(trainer.fit_loop.epoch_loop, "restarted_on_train_batch_end"):
        progress.completed = progress.processed


def training_loaders(trainer: Any) -> list[Any]:
    return list(trainer.fit_loop._combined_loader.flattened)


def training_samplers(trainer: Any) -> list[Any]:
    """For each training loader, what gives its indices, or None if it is not one of torch's."""
    loaders = training_loaders(trainer)
    return [getattr(parts_of(one).batch_sampler, "sampler", None) if is_loader(one) else None for one in loaders]


def cycled_loaders(trainer: Any) -> list[Any]:
    return _shorter_loaders(trainer.fit_loop._combined_loader)


def _shorter_loaders(combined: Any) -> list[Any]:
    """The training loaders that Lightning starts again within an epoch."""
    if combined is None or combined._mode != "max_size_cycle" or len(combined.flattened) < 2:
        return []
    lengths = list(map(_length, combined.flattened))
    return [loader for loader, length in zip(combined.flattened, lengths) if length < max(lengths)]


def _length(loader: Any) -> float:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):  # torch's DataLoader has `__len__`, even if its dataset has none.
        return float("inf")


def refuse_inexact_lightning(loader: Any, resumed: bool) -> None:
    for loop in _in_lightning("advance"):
        combined = getattr(loop, "_combined_loader", None)
        if combined is None or not any(one is loader for one in combined.flattened):
            continue
        forgotten = getattr(loop, "_combined_loader_states_to_load", None)
        if forgotten or (resumed and any(one is loader for one in _shorter_loaders(combined))):
            cause = (
                "has not loaded this loader's state" if forgotten else "would cycle over only the rest of this loader"
            )
            raise RuntimeError(
                f"Lightning {cause}, so the resumed run would get other batches. {_ADD_CALLBACK} "
                "For datasets of unequal length, you can also use one loader with a Zipped plan."
            )


def refuse_second_sharding(sampler: object) -> None:
    """Lightning and `accelerator.prepare(loader)` would keep only a part of this rank's batches, and say nothing."""
    if any(getattr(wrapper, "_sampler", None) is sampler for wrapper in _in_lightning("__getitem__", "reset")):
        raise ValueError(
            "Lightning is sharding this sampler a second time. Pass Trainer(use_distributed_sampler=False)."
        )
    readers = "_iter_with_split", "_iter_with_no_split", "__iter__", "_fetch_batches"
    for wrapper in calling_objects("accelerate.data_loader", *readers):
        if type(wrapper).__name__ == "DataLoaderDispatcher":
            processes = getattr(getattr(wrapper, "state", None), "num_processes", 1)
        else:
            processes = getattr(wrapper, "num_processes", 1) if type(wrapper).__name__ == "BatchSamplerShard" else 1
        if processes > 1 and is_built_on(getattr(wrapper, "batch_sampler", None), sampler):
            raise ValueError(
                "Accelerate is sharding an xsampler sampler a second time, which would drop most of the data. "
                "In place of accelerator.prepare(loader), use accelerate.data_loader.prepare_data_loader(loader, "
                "accelerator.device, num_processes=1, process_index=0, put_on_device=True), and call set_epoch on it. "
                "In the Hugging Face Trainer, use xsampler_torch.huggingface.PlanMixin."
            )


def wrapper_sets_epoch() -> bool:
    """Whether a loader of Accelerate or Fabric is starting a pass. They set the epoch to their own count of passes."""
    return any(callers("accelerate.data_loader", "__iter__")) or any(
        hasattr(wrapper, "_num_iter_calls") for wrapper in _in_lightning("__iter__")
    )


def warn_of_trimmed_metrics(sampler: object) -> None:
    """Accelerate takes this rank's batch size for the global one, and so cuts the last gathered batch too short."""
    for loader in calling_objects("accelerate.data_loader", "__iter__"):
        if getattr(loader, "remainder", -1) > 0 and is_built_on(getattr(loader, "batch_sampler", None), sampler):
            warn(
                "With this loader, accelerator.gather_for_metrics would drop real samples from the last step. Use "
                "xsampler_torch.BatchSampler, loop over sampler.steps(loader), and gather results[: step.num_real]."
            )
