"""`Model.train` tells a dataset neither `initial_epoch` nor how far it has come. So every sampler gets a callback.

After a card's fault, MindSpore takes the training back to an earlier step, and goes on. That is a recovery in place.
"""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms

from xsampler.backend import Position

from . import internals, ranks
from .callback import SamplerCallback, steps_in_an_epoch
from .init_step import as_mindspore_counts, go_back
from .pipeline import branches, samplers_in, stages_after
from .samplers import SelfSharding
from .sink_trace import recording


def train(original: Callable[..., Any], model: Any, epochs: int, dataset: Any, **options: Any) -> Any:
    samplers = [] if ranks.is_scheduler() else samplers_in(dataset)
    for sampler in samplers:
        # Every card begins a data-parallel training together, so a collective cannot hang here.
        if ranks.is_initialised() and not ranks.may_share_data() and sampler.world_size > 1:
            ranks.compare(sampler, sampler.group, copies=True)
    with recording(dataset, options) as watched:
        to_release = _follow(samplers, watched, options) if samplers else []
        try:
            return original(model, epochs, watched, **options)
        finally:
            for sampler in samplers:
                sampler._uncounted = 0
            for sampler in to_release:
                sampler.feed.release_epoch()


def _follow(samplers: list[Any], dataset: Any, options: dict[str, Any]) -> list[Any]:
    """Put a callback for each sampler first among the options. Return the samplers whose epochs only we will set."""
    given = internals.callbacks_in(options)
    ours = [callback for callback in given if isinstance(callback, SamplerCallback)]
    to_release = []
    for sampler in samplers:
        if sampler._moves_itself:
            continue
        sampler.feed.forget_passes()
        if all(callback.sampler is not sampler for callback in ours):
            ours.append(_added_for(sampler, dataset))
            to_release += [] if sampler.feed.is_believed else [sampler]
    checkpoints = [callback for callback in given if isinstance(callback, ms.train.ModelCheckpoint)]
    for checkpoint in checkpoints:  # It may still have an earlier training's state.
        internals.save_with(checkpoint, None)
    for callback in ours:  # A file has room for one state.
        callback._checkpoints = checkpoints if len(samplers) == len(ours) == 1 else ()
    options["callbacks"] = ours + [callback for callback in given if not isinstance(callback, SamplerCallback)]
    return to_release


def _added_for(sampler: Any, dataset: Any) -> Any:
    sampler.feed.check_loader(dataset)
    stages = stages_after(dataset, sampler)
    repeats = 1
    for stage in stages:
        repeats *= max(1, stage.count) if type(stage).__name__ == "RepeatDataset" else 1
    is_joined = any(type(stage).__name__ == "ConcatDataset" for stage in stages)
    if is_joined or dataset.get_dataset_size() != repeats * sampler.steps_per_epoch:
        return _WholeEpochs(sampler, dataset.get_dataset_size(), repeats)
    callback = SamplerCallback(sampler)
    callback._is_added = True
    return callback


class _WholeEpochs(ms.train.Callback):  # type: ignore[misc]
    """Follows only the epochs, where the steps are not the sampler's, as after `.take` or `.concat`.

    Each epoch of the dataset has `size` steps, and uses `repeats` epochs of the sampler.
    """

    def __init__(self, sampler: SelfSharding, size: int, repeats: int) -> None:
        super().__init__()
        self.sampler, self._size, self._repeats = sampler, size, repeats
        self._run: Any = None

    def on_train_epoch_begin(self, run_context: Any) -> None:
        if self._run is not None:
            return
        run = run_context.original_args()
        self._first = self.sampler.feed.next_position().epoch
        needed = self._epochs_for((run.cur_epoch_num - 1) * steps_in_an_epoch(run))
        if needed > self._first:
            raise ValueError(
                "The dataset's steps are not the sampler's, as after .take or .concat, so the sampler cannot follow "
                f"initial_epoch={run.cur_epoch_num - 1}. Call sampler.set_epoch({needed}) before Model.train."
            )
        self.sampler.set_epoch(self._first)
        self._run = run

    def __exit__(self, *error: Any) -> None:
        """An epoch that was begun counts as trained."""
        if self._run is not None and self._run.cur_step_num:
            last = self._first + self._epochs_for(self._run.cur_step_num) - 1
            self.sampler.feed.go_to(Position(last), finished=True)

    def _epochs_for(self, steps: int) -> int:
        return -(-steps // self._size) * self._repeats

    def _recover(self, step: int) -> None:
        raise ValueError(
            "The dataset's steps are not the sampler's, as after .take or .concat, so it cannot recover in place. "
            "Start the job again from a checkpoint. To recover in place, let the plan cut or join the data."
        )


def recover(original: Callable[..., int], epoch: int, step: int, epochs: int, dataset: Any, **options: Any) -> int:
    """`Model.train` is about to begin again at this step of this epoch. In sink mode, `epoch` counts chunks."""
    ours = [one for one in internals.callbacks_in(options) if isinstance(one, (SamplerCallback, _WholeEpochs))]
    moving = [sampler for sampler in samplers_in(dataset) if sampler._moves_itself]
    if not ours and not moving:
        return original(epoch, step, epochs, dataset, **options)
    has_chunks = options["dataset_sink_mode"] and options["sink_size"] > 0
    first = epoch * (options["sink_size"] if has_chunks else dataset.get_dataset_size()) + step
    for follower in (*ours, *moving):
        follower._recover(first)
    count = original(epoch, step, epochs, dataset, **options)
    # MindSpore has set a number that may count steps or epochs. A callback's sampler is at the right step already.
    dataset.set_init_step(first if moving else 0)
    return count


def reset(original: Callable[..., None], reader: Any, step: int, size: int) -> None:
    """An iterator, or a card's queue, must go on after this step of the whole run.

    MindSpore would use the old pipeline's cursor again, which has read far ahead, and the length of its first epoch.
    So we start a new pipeline, as `Model.train` itself does if `Model.build` was not called.
    """
    if not samplers_in(reader):
        original(reader, step, size)
        return
    (sampler, _), *others = branches(internals.pipeline_of(reader), SelfSharding)
    if others:
        raise ValueError(
            "A pipeline that joins several datasets cannot be reset in place. Start the job again from a checkpoint. "
            "To recover in place, join the data with the plan Interleaved or Zipped."
        )
    go_back(sampler, sampler.share().at(sampler._began or sampler.feed.position), step)
    internals.start_again(reader, as_mindspore_counts(sampler, sampler.feed.position))
