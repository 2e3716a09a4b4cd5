from __future__ import annotations

from typing import Any, Iterator, Mapping

import torch.utils.data

from xsampler.backend import BaseStream, Pass, PassLog, State, check_in_order, shown

from . import internals, trainer_internals
from .samplers import BatchSampler, Sampler


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[type-arg]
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
                "batch_sampler=BatchSampler(plan); in Lightning, also Trainer(use_distributed_sampler=False)."
            )
        check_in_order(options.get("in_order", True))
        stream.check_dataset(dataset)
        if batch_sampler is None:
            stream.check_batching(self.batch_size or 0, self.drop_last)
        else:  # torch refuses to set this attribute in the usual way.
            vars(self)["sampler"] = _EpochSetter(dataset, stream)
        self._stream: BaseStream = stream
        self._passes = PassLog()

    @property
    def stream(self) -> BaseStream:
        """The sampler that decides this loader's batches."""
        return self._stream

    def set_epoch(self, epoch: int) -> None:
        """Move the sampler to the start of an epoch."""
        self._stream.set_epoch(epoch)

    def state_dict(self) -> State:
        """The checkpoint of the batches delivered so far, however far the workers have read ahead."""
        if not self.has_callback:
            trainer_internals.warn_of_untrained_batches()
        share = self._stream.share()
        count = self._passes.follow(self._stream.bookmark.moves).steps_trained(share.position)
        if self._stream.bookmark.finished and not count:
            return self._stream.checkpoint()
        return share.state_before(share.start + count)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True, reblend: bool | None = None) -> None:
        """Go on from a state. This calls the sampler's `restore`."""
        self._stream.restore(state, strict=strict, reblend=reblend)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that nothing starts before the first `next`: Lightning calls `iter` before `set_epoch`.
        stream, bookmark, own = self._stream, self._stream.bookmark, Pass()
        trainer_internals.refuse_inexact_lightning(self, resumed=stream.start_step > 0 and not self.cycles)
        log = self._passes.follow(bookmark.moves)
        if log.any_open(stream.epoch):
            internals.release_iterator(self)
        own.start(stream.share())
        log.add(own, stream.epoch)
        try:
            for batch in super().__iter__():
                log.follow(bookmark.moves)
                own.count, own.open = own.count + 1, True
                yield batch
        finally:
            log.follow(bookmark.moves).end(own, stream.epoch)
        if self.cycles:
            bookmark.go_to(bookmark.position.epoch_start())


class _EpochSetter(torch.utils.data.SequentialSampler):
    """Replaces the unused `loader.sampler`, so that a script's `loader.sampler.set_epoch(epoch)` keeps working."""

    def __init__(self, dataset: Any, stream: BaseStream) -> None:
        super().__init__(dataset)
        self.set_epoch = stream.set_epoch
