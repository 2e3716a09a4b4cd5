"""`Model.train` tells a dataset neither `initial_epoch` nor how far it has come. So every sampler gets a callback."""

from __future__ import annotations

from typing import Any, Callable

import mindspore as ms

from . import internals, ranks
from .callback import SamplerCallback
from .init_step import UNCOUNTED
from .pipeline import branches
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
        if not sampler.moves_itself and all(callback.sampler is not sampler for callback in ours):
            ours += _added_for(sampler, dataset, options.get("initial_epoch", 0))
    if len(samplers) == len(ours) == 1:  # A file has room for one state.
        checkpoints = [callback for callback in given if isinstance(callback, ms.train.ModelCheckpoint)]
        ours.append(_IntoCheckpoints(ours[0], checkpoints))
    options["callbacks"] = ours + [callback for callback in given if not isinstance(callback, SamplerCallback)]
    try:
        return original(model, epochs, dataset, **options)
    finally:
        for sampler in samplers:
            UNCOUNTED.pop(sampler, None)


def _added_for(sampler: BatchSampler | Sampler, dataset: Any, initial_epoch: int) -> list[SamplerCallback]:
    """A callback, or none if the steps are not the sampler's, as after `.take` or `.concat`."""
    sampler.feed.check_loader(dataset)
    size, length = dataset.get_dataset_size(), sampler.steps_per_epoch
    if length and size % length == 0:
        return [_Added(sampler)]
    if initial_epoch > sampler.feed.next_position().epoch:
        raise ValueError(
            f"The dataset has {size} steps in an epoch and its sampler has {length}, so the sampler cannot follow "
            f"initial_epoch={initial_epoch}. Call sampler.set_epoch({initial_epoch}) before Model.train."
        )
    return []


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
