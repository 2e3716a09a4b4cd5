from __future__ import annotations

import os
from typing import Any

import mindspore as ms

from xsampler.backend import Position, State, Step
from xsampler.inputs.arguments import integer, shown
from xsampler.inputs.limits import MAX_SAMPLES
from xsampler.system.storage import FilePath, replacing

from . import ranks
from .samplers import BatchSampler, Sampler


class SamplerCallback(ms.train.Callback):  # type: ignore[misc]
    """Keeps `Model.train` and a sampler in step. Put it first among the callbacks.

    It passes `initial_epoch` on to the sampler, and makes `cur_step_num` count from the start of the whole run. With
    `path`, shard 0 saves the network, the optimiser and the sampler's state in that one `.ckpt` file, after each epoch
    and every `every` steps. To resume, restore the sampler and pass `initial_epoch=callback.initial_epoch()`.
    """

    def __init__(
        self, sampler: BatchSampler | Sampler, *, path: FilePath | None = None, every: int | None = None
    ) -> None:
        super().__init__()
        if not isinstance(sampler, (BatchSampler, Sampler)):
            raise TypeError(f"sampler must be an xsampler_mindspore sampler, got {shown(sampler)}. Pass the dataset's.")
        if path is not None and not os.fspath(path).endswith(".ckpt"):
            raise ValueError(f"path is {os.fspath(path)!r}, but MindSpore loads only .ckpt files. End it with .ckpt.")
        if every is not None and path is None:
            raise ValueError(f"every={every} has nowhere to save. Pass path too.")
        self._sampler, self._path = sampler, path
        self._every = None if every is None else integer("every", every, 1, MAX_SAMPLES)
        self._started, self._steps_done = False, 0
        self._step: Step | None = None

    @property
    def step(self) -> Step | None:
        """The step last trained, or None before the first."""
        return self._step

    def checkpoint(self) -> State:
        """The sampler's state after the step last trained."""
        share = self._sampler.share()
        return self._step.checkpoint() if self._step else share.state_before(share.start)

    def initial_epoch(self, sink_size: int = -1) -> int:
        """What `Model.train` needs to go on from the sampler's position. With a `sink_size`, it counts those chunks."""
        position = self._sampler.next_position()
        if sink_size == -1:
            return position.epoch
        done = self._global_step(position)
        if done % integer("sink_size", sink_size, 1, MAX_SAMPLES):
            raise ValueError(
                f"Sink mode runs chunks of {sink_size} steps, and cannot resume after step {done} without repeating "
                "data. Choose a sink_size that divides that number, or pass dataset_sink_mode=False."
            )
        return done // sink_size

    def on_train_begin(self, run_context: Any) -> None:
        self._started, self._step = False, None
        dataset = run_context.original_args().train_dataset
        self._sampler.check_loader(dataset)
        size, expected = dataset.get_dataset_size(), self._sampler.steps_per_epoch
        if size != expected and not ranks.is_scheduler():
            raise ValueError(
                f"The dataset has {size} steps an epoch, but the sampler has {expected}. "
                "Build the dataset on this sampler, batch it with sampler.batch_size, and do not repeat it."
            )

    def on_train_epoch_begin(self, run_context: Any) -> None:
        # This is the first call that shows `initial_epoch`, and the pipeline has not yet read the position.
        if not self._started:
            run = run_context.original_args()
            self._start(run.cur_epoch_num - 1, run.batch_num if run.dataset_sink_mode else -1)
            self._started = True
            self._steps_done = run.cur_step_num = self._global_step(self._sampler.bookmark.position)

    def on_train_step_end(self, run_context: Any) -> None:
        # In sink mode an "epoch" is a chunk of steps, and callbacks fire once a chunk: only `cur_step_num` is reliable.
        run, sampler = run_context.original_args(), self._sampler
        before, done, length = self._steps_done, run.cur_step_num, sampler.steps_per_epoch
        epoch, index = divmod(done - 1, length)
        if epoch != sampler.epoch:
            sampler.set_epoch(epoch)
        self._step, self._steps_done = sampler.step(index), done
        sampler.bookmark.finish_epoch(index == length - 1)
        due = any(done // period > before // period for period in (length, self._every or length))
        if due and self._path is not None and sampler.rank == 0:
            with replacing(self._path, suffix=".ckpt") as temporary:
                ms.save_checkpoint(run.train_network, temporary, append_dict=self.checkpoint())

    def _global_step(self, position: Position) -> int:
        return position.epoch * self._sampler.steps_per_epoch + self._sampler.share(position).start

    def _start(self, initial_epoch: int, sink_size: int) -> None:
        sampler = self._sampler
        position, expected = sampler.next_position(), self.initial_epoch(sink_size)
        if initial_epoch != expected:
            length = sampler.steps_per_epoch
            epoch, inside = divmod(initial_epoch * (length if sink_size == -1 else sink_size), length)
            if inside or initial_epoch < expected or position != Position(sampler.epoch):
                raise ValueError(
                    f"Model.train got initial_epoch={initial_epoch}, but the sampler goes on from {expected}. Call "
                    "model.train(epochs_in_all, ..., initial_epoch=callback.initial_epoch()). Give that a sink_size "
                    "only where sink mode runs: a CPU falls back to ordinary epochs."
                )
            position = Position(epoch)
        sampler.set_epoch(position.epoch)
