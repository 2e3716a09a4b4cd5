from __future__ import annotations

from typing import Any, Iterator, Mapping

import torch.utils.data

from xsampler.inputs.arguments import shown
from xsampler.stream.checkpoint import Position, State

from .batch_sampler import BatchSampler, check_in_order


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[type-arg]
    """torch's DataLoader, with the three methods that trainers call to move between epochs and to resume."""

    def __init__(self, dataset: Any, *args: Any, batch_sampler: BatchSampler | None = None, **options: Any) -> None:
        if not isinstance(batch_sampler, BatchSampler):
            raise TypeError(
                f"batch_sampler must be an xsampler_torch.BatchSampler, got {shown(batch_sampler)}. Pass "
                "batch_sampler=BatchSampler(plan); in Lightning, also Trainer(use_distributed_sampler=False)."
            )
        check_in_order(options.get("in_order", True))
        batch_sampler._check_dataset(dataset)
        super().__init__(dataset, *args, batch_sampler=batch_sampler, **options)  # type: ignore[misc]
        self._stream = batch_sampler
        self._delivered: tuple[Position, int] | None = None

    def set_epoch(self, epoch: int) -> None:
        self._stream.set_epoch(epoch)

    def state_dict(self) -> State:
        """The checkpoint of the batches delivered so far, however far the workers have read ahead."""
        share = self._stream._share()
        if self._delivered and self._delivered[0] == share.position:
            return share.state_before(self._delivered[1])
        return share.state_before(share.start)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._stream.restore(state)
        self._delivered = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that nothing starts before the first `next`: Lightning calls `iter` before `set_epoch`.
        share = self._stream._share()
        self._delivered = None
        for index, batch in enumerate(super().__iter__(), start=share.start + 1):
            self._delivered = share.position, index
            yield batch
