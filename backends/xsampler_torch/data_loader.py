from __future__ import annotations

import itertools
from typing import Any, Iterator, Mapping

import torch.utils.data

from xsampler.backend import BaseStream, Position, State, shown

from . import generator, internals, trainer_internals
from .collation import SeededCollation
from .feed import IndexFeed
from .samplers import BatchSampler, Sampler


class DataLoader(SeededCollation):
    """torch's DataLoader, with the three methods that trainers call to move between epochs and to resume.

    It takes `batch_sampler=BatchSampler(plan)`, or `sampler=Sampler(plan)` with that sampler's `batch_size`.

    Attributes:
        cycles: Whether the loader goes back to the epoch's start after each whole pass, even after a resume.
            Lightning's `max_size_cycle` needs that of a shorter loader. `xsampler_torch.lightning.SamplerCallback` sets
            it.
    """

    cycles = False
    has_callback = False  # That callback sets this too.

    def __init__(self, dataset: Any, *args: Any, batch_sampler: BatchSampler | None = None, **options: Any) -> None:
        super().__init__(dataset, *args, batch_sampler=batch_sampler, **options)  # type: ignore[misc]
        stream: Any = self.sampler if batch_sampler is None else batch_sampler
        if not isinstance(stream, Sampler if batch_sampler is None else BatchSampler):
            raise TypeError(
                f"batch_sampler must be an xsampler_torch.BatchSampler, got {shown(batch_sampler)}. Pass "
                "batch_sampler=BatchSampler(plan); in Lightning, also Trainer(use_distributed_sampler=False). For "
                "Trainer.predict, use torch's own DataLoader."
            )
        stream.feed.check_in_order(options.get("in_order", True))
        stream.feed.check_dataset(dataset)
        if batch_sampler is None:
            IndexFeed(stream).check_batching(self.batch_size or 0, self.drop_last)
        else:  # torch refuses to set this attribute in the usual way.
            vars(self)["sampler"] = _EpochSetter(dataset, stream)
        self._stream: BaseStream = stream
        self._passes: list[_Pass] = []  # Those that may have been the training. It is replaced, and never changed.

    @property
    def stream(self) -> BaseStream:
        """The sampler that decides this loader's batches."""
        return self._stream

    def set_epoch(self, epoch: int) -> None:
        """Move the sampler to the start of an epoch."""
        self._stream.set_epoch(epoch)

    def state_dict(self) -> State:
        """The checkpoint of the batches delivered so far, however far the workers have read ahead."""
        feed = self._stream.feed
        passes = [one for one in self._passes if one.moves == feed.moves]
        if feed.is_in_run:
            return self._stream.checkpoint()
        if feed.is_after_run and not any(one.is_open and one.count > 1 for one in passes):
            if any(one.count > 1 for one in passes):
                raise RuntimeError(
                    "The loader has made a pass since the run, and cannot tell whether that was a training too. If it "
                    "was not, save sampler.checkpoint(). If it was, call loader.set_epoch(epoch) before it."
                )
            passes = []
        training = _training(passes)
        if not training:
            return feed.state()
        share = self._stream.share(training.position)
        untrained = 0 if self.has_callback else trainer_internals.untrained_batches()
        return share.state_before(share.start + max(0, training.count - untrained))

    def load_state_dict(
        self, state: Mapping[str, Any], strict: bool = True, reblend: bool | None = None, adapt: bool | None = None
    ) -> None:
        """Go on from a state. This calls the sampler's `restore`."""
        self._stream.restore(state, strict=strict, reblend=reblend, adapt=adapt)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that nothing starts before the first `next`: Lightning calls `iter` before `set_epoch`.
        stream, feed = self._stream, self._stream.feed
        trainer_internals.refuse_inexact_lightning(self, resumed=stream.start_step > 0 and not self.cycles)
        if any(one.is_open for one in self._passes):
            internals.release_iterator(self)
        generator.lend(self, feed)
        own, jumps = None, feed.jumps
        try:
            for batch in super().__iter__():
                if feed.jumps != jumps and feed.landed:
                    raise RuntimeError(f"{feed.landed} was called after this iterator began. Make a new one.")
                if own is None:
                    own = _Pass(feed.position, stream.steps_per_epoch - stream.start_step)
                    self._passes = [*_still_needed(self._passes, feed.moves), own]
                own.count += 1
                if own.moves != feed.moves and (own.count == 1 or own.position == feed.position):
                    own.moves = feed.moves
                if len(self._passes) > 1:
                    self._forget_inside(own)
                yield batch
        finally:
            if own and own.count > 1:
                self._forget_inside(own)
            if own:
                own.is_open = False
        if self.cycles:
            feed.go_to(feed.position.epoch_start())

    def _forget_inside(self, outer: _Pass) -> None:
        """Forget the passes that began and ended inside this one. They were not the training."""
        if outer.moves == self._stream.feed.moves:
            self._passes = [one for one in self._passes if one.is_open or one.serial <= outer.serial]


class _Pass:
    """What one pass of a loader has delivered."""

    _serials = itertools.count()

    def __init__(self, position: Position, length: int) -> None:
        self.position = position
        self.length = length
        self.count = 0
        self.is_open = True
        self.moves = -1  # the stream's count of moves when it last delivered a batch of the current epoch
        self.serial = next(self._serials)

    @property
    def end(self) -> tuple[Position, int]:
        return self.position, self.count

    @property
    def was_a_peek(self) -> bool:
        return not self.is_open and self.count == 1 < self.length


def _still_needed(passes: list[_Pass], moves: int) -> list[_Pass]:
    """The passes that matter once another has begun. A peek does not, and nor does one of an earlier epoch."""
    ended = [one for one in passes if not one.is_open and one.moves == moves and not one.was_a_peek]
    latest = {one.end: one for one in ended if one.position == ended[-1].position}
    return [one for one in passes if one.is_open or one in latest.values()]


def _training(passes: list[_Pass]) -> _Pass | None:
    """The pass that was the training. Raise if there are several that it could be."""
    running = [one for one in passes if one.is_open and one.count > 1]
    if not running and passes and not passes[-1].was_a_peek:
        passes = [one for one in passes if one.position == passes[-1].position]
    candidates = {one.end: one for one in running or passes}
    if len(candidates) > 1:
        raise RuntimeError(
            f"The loader has made passes of {[count for _, count in candidates]} batches, and cannot tell which one "
            "was the training. Call loader.set_epoch(epoch) just before each epoch's training, and use a second "
            "loader for passes after it. Or loop over sampler.run(loader), and save step.checkpoint()."
        )
    return next(iter(candidates.values()), None)


class _EpochSetter(torch.utils.data.SequentialSampler):
    """Replaces the unused `loader.sampler`, so that a script's `loader.sampler.set_epoch(epoch)` keeps working."""

    def __init__(self, dataset: Any, stream: BaseStream) -> None:
        super().__init__(dataset)
        self.set_epoch = stream.set_epoch
