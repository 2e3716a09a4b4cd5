"""Recovery in place. After a card's fault, MindSpore takes the training back to an earlier step, and goes on."""

from __future__ import annotations

from typing import Any, Callable

from . import cursor, internals
from .callback import SamplerCallback
from .init_step import as_mindspore_counts, go_back
from .pipeline import branches
from .samplers import BatchSampler, Sampler
from .training import WholeEpochs


def recover(original: Callable[..., int], epoch: int, step: int, *arguments: Any, **options: Any) -> int:
    """After a card's fault, `Model.train` is about to begin again at this step of this epoch."""
    callbacks = internals.callbacks_in(options)
    if any(isinstance(callback, WholeEpochs) for callback in callbacks):
        raise ValueError(
            "The dataset's steps are not the sampler's, as after .take or .concat, so it cannot recover in place. "
            "Start the job again from a checkpoint. To recover in place, let the plan cut or join the data."
        )
    ours = [callback for callback in callbacks if isinstance(callback, SamplerCallback)]
    for callback in ours:
        callback._recover(epoch, step)
    count = original(epoch, step, *arguments, **options)
    if ours:  # MindSpore has set a number that may count steps or epochs. The sampler is at the right step already.
        arguments[1].set_init_step(0)
    return count


def reset(original: Callable[..., None], reader: Any, step: int, size: int) -> None:
    """An iterator, or a card's queue, must go on after this step of the whole run.

    MindSpore would use the old pipeline's cursor again, which has read far ahead, and the length of its first epoch.
    So we start a new pipeline, as `Model.train` itself does if `Model.build` was not called.
    """
    samplers = [sampler for sampler, _ in branches(internals.pipeline_of(reader), (BatchSampler, Sampler))]
    if all(sampler is None for sampler in samplers):
        original(reader, step, size)
        return
    if len(samplers) > 1:
        raise ValueError(
            "A pipeline that joins several datasets cannot be reset in place. Start the job again from a checkpoint. "
            "To recover in place, join the data with the plan Interleaved or Zipped."
        )
    (sampler,) = samplers
    go_back(sampler, sampler.share().at(cursor.STARTS.get(sampler, sampler.feed.position)), step)
    cursor.forget(reader)
    internals.start_again(reader, as_mindspore_counts(sampler, sampler.feed.position))
