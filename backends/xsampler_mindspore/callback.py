from __future__ import annotations

from typing import Any, Sequence

import mindspore as ms

from xsampler import Step
from xsampler.backend import MAX_SAMPLES, FilePath, PastTheEnd, Position, State, integer, shown, warn

from . import internals, ranks
from .init_step import as_mindspore_counts, go_back, start_of
from .samplers import BatchSampler, Sampler, check_sampler
from .saving import Saver
from .sink_trace import SinkTrace


class SamplerCallback(ms.train.Callback):  # type: ignore[misc]
    """Saves checkpoints and records steps in `Model.train`. A sampler follows the training without it too.

    It makes `cur_step_num` count from the start of the whole run, as if every epoch had today's length. To resume,
    restore the sampler and pass `initial_epoch=callback.initial_epoch()` to `Model.train`.

    Args:
        sampler: The dataset's sampler.
        path: A `.ckpt` file. After each epoch, card 0 saves the network, the optimiser and the sampler's state in it.
            If the name contains `{rank}`, every card saves its own file, with its own slices of the weights.
        every: Also save each time that this many steps have passed. A save waits for the end of the current update,
            and in sink mode for the end of the current `sink_size` steps.
        trace: An `xsampler.Trace` or a `SinkTrace`, to record every step in, with the values of its columns.
    """

    _is_added = False  # Whether xsampler has added it. It then changes nothing that the other callbacks see.
    _checkpoints: Sequence[Any] = ()  # MindSpore's own `ModelCheckpoint`s, which may save after any step

    def __init__(
        self,
        sampler: BatchSampler | Sampler,
        *,
        path: FilePath | None = None,
        every: int | None = None,
        trace: Any = None,
    ) -> None:
        super().__init__()
        check_sampler(sampler)
        if every is not None and path is None:
            raise ValueError(f"every={every} was given without a path, so there is nowhere to save. Pass path too.")
        if trace is not None and not hasattr(trace, "record"):
            raise TypeError(f"trace must be a Trace or a SinkTrace, got {shown(trace)}. Pass xsampler.Trace(folder).")
        self._sampler = sampler
        self.sink_trace = trace if trace is None or isinstance(trace, SinkTrace) else SinkTrace(trace)
        self._saver = None if path is None else Saver(path, sampler)
        self._every = None if every is None else integer("every", every, 1, MAX_SAMPLES)
        self._started, self._steps_done, self._save_due = False, 0, False
        self._step: Step | None = None
        self._recovering = False

    @property
    def sampler(self) -> BatchSampler | Sampler:
        """The dataset's sampler."""
        return self._sampler

    @property
    def step(self) -> Step | None:
        """The step last trained, or None before the first."""
        return self._step

    @property
    def path(self) -> str | None:
        """The file that this card resumes from."""
        return self._saver.path() if self._saver else None

    def checkpoint(self) -> State:
        """The sampler's state after the step last trained."""
        share = self._sampler.share()
        return self._step.checkpoint() if self._step else share.state_before(share.start)

    def initial_epoch(self, sink_size: int = -1) -> int:
        """The `initial_epoch` that makes `Model.train` go on from the sampler's position.

        Args:
            sink_size: The `sink_size` of `Model.train`, which then counts that many steps as one epoch. Pass it only if
                sink mode really runs. On a CPU it does not.
        """
        self._sampler.feed.forget_passes()
        position = self._sampler.feed.next_position()
        return position.epoch if sink_size == -1 else _chunks(as_mindspore_counts(self._sampler, position), sink_size)

    def on_train_begin(self, run_context: Any) -> None:
        self._started, self._step, self._save_due = False, None, False
        dataset = run_context.original_args().train_dataset
        self._sampler.feed.check_loader(dataset)
        self._sampler._plan_ends = []
        if self._saver:
            self._saver.check()
        size, expected = dataset.get_dataset_size(), self._sampler.steps_per_epoch
        if size != expected and not self._is_added and not ranks.is_scheduler():
            raise ValueError(
                f"The dataset has {size} steps in an epoch, but the sampler has {expected}. Build the dataset on "
                "this sampler, batch it with sampler.batch_size, and do not repeat or filter it."
            )

    def on_train_epoch_begin(self, run_context: Any) -> None:
        # This is the first call that shows `initial_epoch`. No pipeline has begun yet, unless `Model.build` was called.
        if not self._started:
            run = run_context.original_args()
            self._steps_done = self._start(run)
            if not self._is_added:
                run.cur_step_num = self._steps_done
            self._ahead = self._steps_done - run.cur_step_num
            self._seen = _changes(self._sampler)
            self._started = True

    def on_train_step_end(self, run_context: Any) -> None:
        # In sink mode an "epoch" is a chunk of steps, and in graph mode this is called only once for each chunk.
        run, sampler = run_context.original_args(), self._sampler
        if sampler.plan.fingerprint != self._seen[0]:
            raise RuntimeError(
                "set_plan was called inside Model.train, whose pipeline has read ahead with the old plan. "
                "Call Model.train for one epoch at a time, and set_plan between the calls."
            )
        if sampler.feed.jumps != self._seen[1]:
            raise RuntimeError(
                "skip was called inside Model.train, or restore was, and the pipeline cannot follow. Stop the "
                "training, restore a checkpoint, call skip if you need it, and call Model.train again."
            )
        if self._step is None and sampler.epoch != self._first.position.epoch:
            # A later callback has called `set_epoch` before the data began.
            self._ahead += as_mindspore_counts(sampler, sampler.feed.position) - self._steps_done
            self._steps_done = as_mindspore_counts(sampler, sampler.feed.position)
        before, done, length = self._steps_done, run.cur_step_num + self._ahead, sampler.steps_per_epoch
        for number in range(done - 1 if self.sink_trace is None else before, done):
            epoch, index = divmod(number, length)
            if epoch > sampler.epoch:  # A chunk has gone on past the ends of the earlier epochs.
                sampler.feed.go_to(Position(epoch - 1), finished=True)
            if epoch != sampler.epoch:
                sampler.set_epoch(epoch)
                for end, why in sampler._plan_ends or ():
                    if epoch >= end:
                        raise PastTheEnd(why)
            self._step = sampler.step(index)
            if self.sink_trace is not None and not ranks.is_scheduler():
                self.sink_trace.record(self._step)
        self._steps_done = done
        if done % length == 0:
            sampler.feed.go_to(sampler.feed.position, finished=True)
        self._save_due |= any(done // period > before // period for period in (length, self._every or length))
        can_resume = (not run.dataset_sink_mode or done % run.batch_num == 0) and self._step and self._step.ends_update
        if self._saver and self._save_due and can_resume and not ranks.is_scheduler():
            self._saver.save(run.train_network, self.checkpoint())
            self._save_due = False
        for checkpoint in self._checkpoints:
            internals.save_with(checkpoint, self.checkpoint())

    def on_train_end(self, run_context: Any) -> None:
        if self._saver and self._save_due and self._step and not self._step.ends_update:
            warn(
                f"The training ended inside update {self._step.update}, so the last checkpoint that was due was not "
                "saved. Choose a sink_size and a number of steps that end with an update."
            )

    def __exit__(self, *error: Any) -> None:
        """A training that ends inside an epoch leaves the sampler after its last step."""
        sampler, step = self._sampler, self._step
        sampler._plan_ends = None
        if step and step.epoch == sampler.epoch and not step.ends_epoch and self._seen == _changes(sampler):
            sampler.feed.go_to(sampler.share().position_after(step.index))

    def _recover(self, step: int) -> None:
        go_back(self._sampler, self._first, step)
        self._recovering = True

    def _start(self, run: Any) -> int:
        """Move the sampler to where `Model.train` begins, and return how many steps come before that."""
        sampler, dataset, initial_epoch = self._sampler, run.train_dataset, run.cur_epoch_num - 1
        length, init_step = sampler.steps_per_epoch, internals.init_step_of(dataset)
        chunk = steps_in_an_epoch(run)
        position, skip = start_of(sampler, init_step, sampler.feed.next_position())
        done = as_mindspore_counts(sampler, position) + skip
        if self._recovering:
            self._recovering = False
        elif self._is_added and initial_epoch == 0:  # It trains so many more epochs, wherever the sampler is.
            sampler._uncounted = 0 if init_step else done
            if run.dataset_sink_mode:
                _chunks(init_step, chunk)
                _check_enough_data(done % length, run.epoch_num * chunk, length)
        else:
            expected = _chunks(done, chunk) if run.dataset_sink_mode else done // chunk
            epoch, inside = divmod(initial_epoch * chunk, length)
            inside -= skip if run.dataset_sink_mode else 0
            # A restored state says which epoch comes next, so a later one would skip data.
            can_move = position == Position(sampler.epoch if sampler.feed.landed == "restore" else position.epoch)
            if initial_epoch > expected and not inside and can_move and init_step < length:
                position, done = Position(epoch), epoch * length + skip
            elif initial_epoch != expected:
                raise ValueError(
                    f"Model.train got initial_epoch={initial_epoch}, but the sampler goes on from {expected}. Restore "
                    "the sampler from the checkpoint that the weights come from, and pass "
                    "initial_epoch=SamplerCallback(sampler).initial_epoch(). Give that method sink_size only if sink "
                    "mode really runs. On a CPU it does not. After .repeat(n), divide its result by n."
                )
        if run.dataset_sink_mode:
            self._check_queue(dataset, position, too_short=initial_epoch > 0 and chunk < length)
        sampler.set_epoch(position.epoch)
        self._first = sampler.share()
        return done

    def _check_queue(self, dataset: Any, position: Position, too_short: bool) -> None:
        if too_short and internals.takes_chunks_for_epochs():
            raise ValueError(
                "This MindSpore would run out of data in a resumed run whose sink_size is below the epoch's length. "
                "Pass sink_size=-1 or dataset_sink_mode=False, or upgrade to MindSpore 2.2."
            )
        began = self._sampler._began or position
        if internals.is_built(dataset) and began != position:
            steps_before = self._sampler.feed.steps_before
            raise ValueError(
                f"Model.build has started the data at step {steps_before(began)}, but Model.train begins at step "
                f"{steps_before(position)}. Call sampler.set_epoch or sampler.restore before Model.build."
            )


def steps_in_an_epoch(run: Any) -> int:
    """The steps of what `Model.train` calls an epoch. On a CPU it reports `sink_size`, but runs whole epochs."""
    return int(run.batch_num if run.dataset_sink_mode else run.train_dataset.get_dataset_size())


def _changes(sampler: BatchSampler | Sampler) -> tuple[str, int]:
    return sampler.plan.fingerprint, sampler.feed.jumps


def _check_enough_data(start: int, steps: int, length: int) -> None:
    """MindSpore sends only as many epochs to the card as these steps would need from an epoch's start."""
    if start > -steps % length:
        raise ValueError(
            f"The sampler goes on at step {start} of its epoch, so {steps} steps in sink mode would run out of data. "
            "Pass the whole run's length to Model.train, with "
            "initial_epoch=SamplerCallback(sampler).initial_epoch(sink_size). Or pass dataset_sink_mode=False."
        )


def _chunks(done: int, sink_size: int) -> int:
    if done % integer("sink_size", sink_size, 1, MAX_SAMPLES):
        raise ValueError(
            f"Sink mode runs chunks of {sink_size} steps, and cannot resume after step {done} without repeating "
            "data. Choose a sink_size that divides that number, or pass dataset_sink_mode=False."
        )
    return done // sink_size
