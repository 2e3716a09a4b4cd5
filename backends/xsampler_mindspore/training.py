"""`Model.train` tells a dataset neither `initial_epoch` nor how far it has come. So every sampler gets a callback."""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms

from xsampler.backend import Position

from . import internals, ranks
from .callback import SamplerCallback, steps_in_an_epoch
from .init_step import UNCOUNTED
from .pipeline import branches, stages_after
from .samplers import BatchSampler, Sampler


def train(original: Callable[..., Any], model: Any, epochs: int, dataset: Any, **options: Any) -> Any:
    found = [sampler for sampler, _ in branches(internals.pipeline_of(dataset), (BatchSampler, Sampler))]
    samplers = [sampler for sampler in dict.fromkeys(found) if sampler is not None]
    if not samplers or ranks.is_scheduler():
        return original(model, epochs, dataset, **options)
    for sampler in samplers:
        # Every card begins a data-parallel training together, so a collective cannot hang here.
        if ranks.is_initialised() and not ranks.may_share_data() and sampler.world_size > 1:
            ranks.compare(sampler, sampler.group, copies=True)

    given = internals.callbacks_in(options)
    ours = [callback for callback in given if isinstance(callback, SamplerCallback)]
    for sampler in samplers:
        if sampler.moves_itself:
            continue
        sampler.feed.forget_passes()
        if all(callback.sampler is not sampler for callback in ours):
            ours.append(_added_for(sampler, dataset))
    if len(samplers) == len(ours) == 1 and isinstance(ours[0], SamplerCallback):  # A file has room for one state.
        checkpoints = [callback for callback in given if isinstance(callback, ms.train.ModelCheckpoint)]
        ours.append(_IntoCheckpoints(ours[0], checkpoints))
    options["callbacks"] = ours + [callback for callback in given if not isinstance(callback, SamplerCallback)]
    try:
        return original(model, epochs, dataset, **options)
    finally:
        for sampler in samplers:
            UNCOUNTED.pop(sampler, None)


def _added_for(sampler: BatchSampler | Sampler, dataset: Any) -> Any:
    sampler.feed.check_loader(dataset)
    stages = stages_after(dataset, sampler) or []
    repeats = 1
    for stage in stages:
        repeats *= max(1, stage.count) if type(stage).__name__ == "RepeatDataset" else 1
    is_joined = any(type(stage).__name__ == "ConcatDataset" for stage in stages)
    if not is_joined and dataset.get_dataset_size() == repeats * sampler.steps_per_epoch:
        return _Added(sampler)
    return WholeEpochs(sampler, dataset.get_dataset_size(), repeats)


class WholeEpochs(ms.train.Callback):  # type: ignore[misc]
    """Follows only the epochs, where the steps are not the sampler's, as after `.take` or `.concat`.

    Each epoch of the dataset has `size` steps, and uses `repeats` epochs of the sampler.
    """

    def __init__(self, sampler: BatchSampler | Sampler, size: int, repeats: int) -> None:
        super().__init__()
        self.sampler, self._size, self._repeats = sampler, size, repeats
        self._was_believed = sampler.feed.is_believed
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
        if not self._was_believed:
            self.sampler.feed.release_epoch()

    def _epochs_for(self, steps: int) -> int:
        return -(-steps // self._size) * self._repeats


class _Added(SamplerCallback):
    """The callback that the user has not passed. It changes nothing that the other callbacks see."""

    _is_added = True

    def __init__(self, sampler: BatchSampler | Sampler) -> None:
        super().__init__(sampler)
        self._was_believed = sampler.feed.is_believed

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        if not self._was_believed:
            self.sampler.feed.release_epoch()


class _IntoCheckpoints(ms.train.Callback):  # type: ignore[misc]
    """Gives the sampler's state to MindSpore's own `ModelCheckpoint`s, which may save after any step."""

    def __init__(self, callback: SamplerCallback, checkpoints: list[Any]) -> None:
        super().__init__()
        self._callback = callback
        self._checkpoints = checkpoints

    def on_train_step_end(self, run_context: Any) -> None:
        for checkpoint in self._checkpoints:
            internals.save_with(checkpoint, self._callback.checkpoint())
