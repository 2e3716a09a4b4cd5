"""The uses of the internals of Lightning and Accelerate. The call stack only serves to catch mistakes."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

from xsampler.backend import BaseStream, Position, Share, callers, calling_objects

from .internals import is_built_on, is_loader, parts_of

_ADD_CALLBACK = "Add xsampler_torch.lightning.SamplerCallback() to the Trainer's callbacks."
_COUNTS = ("ready", "started", "processed", "completed")


def _in_lightning(*functions: str) -> Iterator[Any]:
    """The Lightning objects whose methods are calling us."""
    packages = ("lightning", "pytorch_lightning", "lightning_fabric")
    return (owner for package in packages for owner in calling_objects(package, *functions))


def place_in(checkpoint: dict[str, Any]) -> tuple[int, int]:
    """The epoch in which Lightning saved a checkpoint, and how many of its steps were done."""
    loop = checkpoint.get("loops", {}).get("fit_loop")
    if not loop:
        return 0, 0
    epochs, steps = (loop[name]["current"] for name in ("epoch_progress", "epoch_loop.batch_progress"))
    return epochs["processed"], steps["processed"] if epochs["started"] > epochs["processed"] else 0


def correct_ended_epoch(checkpoint: dict[str, Any], states: list[Any]) -> None:
    """Correct the counts that Lightning has saved after it left an epoch. `states` is as in `catch_up`.

    It counts the epoch as done even if `max_steps` or `should_stop` has cut it short. And with `max_steps`, it starts
    the next epoch at the old epoch's last step, and so skips it. Its count of begun epochs is then too low.
    """
    loop = checkpoint.get("loops", {}).get("fit_loop")
    if not loop:
        return
    epochs, steps = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    counted = epochs["current"]["processed"]
    states = states or loop["state_dict"].get("combined_loader", [])
    is_in_next = any(isinstance(state, dict) and state.get("epoch") == counted for state in states)
    is_between_steps = steps["current"]["ready"] == steps["current"]["completed"] > 0
    if is_in_next or epochs["current"]["ready"] > counted or not is_between_steps:
        return
    done = counted if steps["is_last_batch"] else counted - 1
    for counts in (epochs["current"], epochs["total"]):
        counts.update(ready=counted, started=counted, processed=done, completed=done)
    checkpoint["epoch"] = done
    if steps["is_last_batch"]:
        steps.update(current=dict.fromkeys(_COUNTS, 0), is_last_batch=False)


def catch_up(trainer: Any, samplers: list[BaseStream], states: list[Any], place: tuple[int, int]) -> None:
    """Bring our samplers to where a resumed Lightning is, before it takes its first batch.

    `states` has the state that our callback saved for each sampler, or it is empty. `place` is from `place_in`.
    """
    loop = trainer.fit_loop
    forgotten, epoch = bool(loop._combined_loader_states_to_load), loop.epoch_progress.current.processed
    if forgotten:
        loop._combined_loader._load_state_dicts(loop._combined_loader_states_to_load)
        loop._combined_loader_states_to_load = []
    others = [
        one for one in training_loaders(trainer) if sampler_of(one) in samplers and not hasattr(one, "has_callback")
    ]
    others = [one for one in others if trainer.ckpt_path and (states or not place[1] or not _is_stateful(one))]
    for loader in others:
        sampler = sampler_of(loader)
        if _is_stateful(loader):  # Its own state may count batches that were not trained on.
            loader.load_state_dict({})
        if len(states) == len(samplers):
            sampler.restore(states[samplers.index(sampler)])
        else:  # The checkpoint was saved without our callback, so Lightning's count is all that we have.
            share = sampler.share(Position(place[0]))
            sampler.feed.go_to(share.position_before(min(place[1], share.stop)))
    if others or forgotten or (_reads_ahead(loop) and any(sampler.epoch != epoch for sampler in samplers)):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        iter(loop._data_fetcher)


def _batches_done(loop: Any) -> int:
    """How many steps of this epoch Lightning has counted."""
    return int(loop.epoch_loop.batch_progress.current.processed)


def _is_stateful(loader: Any) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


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
    return _is_inside_step(loop) or _reads_ahead(loop)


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
    saved = list(filter(_is_stateful, training_loaders(trainer)))
    checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"][saved.index(loader)] = state


def untrained_batches() -> int:
    """For a loader whose state Lightning is saving: how many of its delivered batches are not in the weights."""
    for loop in _in_lightning("on_save_checkpoint"):
        if hasattr(loop, "_combined_loader") and holds_untrained_batches(loop):
            in_update = 1 + _batches_done(loop) % loop.trainer.accumulate_grad_batches
            return int(len(getattr(loop._data_fetcher, "batches", ())) + (in_update if _is_inside_step(loop) else 0))
    return 0


def _counts_late(loop: Any) -> bool:
    """A checkpoint is saved before its last batch counts as completed. Older releases do not make up for that."""
    return not hasattr(loop.epoch_loop, "restarted_on_train_batch_end")


def renumber_batches(trainer: Any, step: int) -> None:
    """Lightning ends updates and epochs by its own count of the epoch's batches, which it restores as it was saved."""
    loop = trainer.fit_loop
    progress = loop.epoch_loop.batch_progress.current
    if not progress.processed or (not step and progress.processed >= loop.max_batches):
        return  # Lightning starts from 0 by itself.
    loop.epoch_loop.batch_progress.is_last_batch &= bool(step)
    shift = step - progress.processed
    for name in _COUNTS:
        setattr(progress, name, getattr(progress, name) + shift)
    if _counts_late(loop):
        progress.completed = progress.processed


def training_loaders(trainer: Any) -> list[Any]:
    return list(trainer.fit_loop._combined_loader.flattened)


def sampler_of(loader: Any) -> Any:
    """Our sampler that a loader is built on, or None."""
    sampler = getattr(parts_of(loader).batch_sampler, "sampler", None) if is_loader(loader) else None
    return sampler if isinstance(sampler, BaseStream) else None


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


def _loops_over(sampler: BaseStream, *functions: str) -> Iterator[tuple[Any, list[Any]]]:
    """Lightning's loops that are calling us and have a loader on this sampler, each with its loaders' samplers."""
    for loop in _in_lightning(*functions):
        combined = getattr(loop, "_combined_loader", None)
        samplers = list(map(sampler_of, combined.flattened)) if combined is not None else []
        if sampler in samplers:
            yield loop, samplers


def follow_lightning(sampler: BaseStream) -> None:
    """Lightning opens its training loaders before it sets their epoch, and workers would load another."""
    for loop, _ in _loops_over(sampler, "setup_data"):
        if hasattr(loop, "epoch_loop"):
            sampler.set_epoch(loop.epoch_progress.current.processed)


def refuse_skipped_epoch(sampler: BaseStream) -> None:
    """Once Lightning has set the epoch: raise if it would skip it, as `correct_ended_epoch` describes."""
    for loop, _ in _loops_over(sampler, "on_advance_start"):
        epochs, steps = loop.epoch_progress.current, loop.epoch_loop.batch_progress
        has_ended = steps.is_last_batch and steps.current.completed == steps.current.ready
        if loop.restarting and has_ended and epochs.ready <= epochs.processed and not sampler.share().used_up:
            raise RuntimeError(f"With max_steps, the resumed Lightning would skip an epoch. {_ADD_CALLBACK}")


def check_lightning(sampler: BaseStream, share: Share, stale: bool) -> None:
    """At a pass's first batch: raise if Lightning would count a filler, or would end the epoch at the wrong step.

    `stale` says that the sampler has moved since the pass began.
    """
    for loop, samplers in itertools.islice(_loops_over(sampler, "advance", "run"), 1):
        steps = loop._combined_loader.limits[samplers.index(sampler)]
        if not hasattr(loop, "epoch_loop"):
            if sampler.tail == "even" and share.has_fillers and steps >= share.length:
                raise ValueError(
                    "The last step of this evaluation has too few samples for all devices, and Lightning would count "
                    'the fillers. Choose another batch size. Or pass tail="pad", and use only the first '
                    "sampler.step(batch_idx).num_real samples of each batch."
                )
        elif any(owner is loop._data_fetcher for owner in _in_lightning("__next__", "__iter__")):  # not a peek
            if stale and loop.trainer.ckpt_path:
                raise RuntimeError(f"Lightning has started the loader's workers in the wrong epoch. {_ADD_CALLBACK}")
            _check_length(loop, steps, share)
            if None not in samplers and sampler is max(samplers, key=lambda one: one.steps_per_epoch):
                _check_count(loop, share)


def _check_length(loop: Any, steps: int, share: Share) -> None:
    limit = loop.trainer.limit_train_batches
    if steps != (min(share.length, limit) if isinstance(limit, int) else int(share.length * limit)):
        raise RuntimeError(
            f"The plan now has {share.length} steps in an epoch, but Lightning keeps the old length. Call set_plan in "
            "on_train_epoch_end, and pass Trainer(reload_dataloaders_every_n_epochs=1)."
        )


def _check_count(loop: Any, share: Share) -> None:
    done = _batches_done(loop)
    if done > share.start or (0 < done < share.start and not _counts_late(loop)):
        raise RuntimeError(
            f"Lightning goes on after step {done} of the epoch, but the sampler after step {share.start}, so samples "
            f"would be lost. {_ADD_CALLBACK}"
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


def accelerates_loaders(sampler: object) -> Iterator[Any]:
    """Accelerate's loaders on this sampler that are calling us. Each takes one batch in advance."""
    for loader in calling_objects("accelerate.data_loader", "__iter__"):
        if hasattr(loader, "remainder") and is_built_on(getattr(loader, "batch_sampler", None), sampler):
            yield loader
