from __future__ import annotations

from typing import Any, Iterator, Mapping

import torch.utils.data

from xsampler.backend import State
from xsampler.inputs.arguments import shown

from .batch_sampler import BatchSampler, check_in_order
from .deliveries import Deliveries, Delivery
from .internals import release_iterator


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[type-arg]
    """torch's DataLoader, with the three methods that trainers call to move between epochs and to resume."""

    def __init__(self, dataset: Any, *args: Any, batch_sampler: BatchSampler | None = None, **options: Any) -> None:
        if not isinstance(batch_sampler, BatchSampler):
            raise TypeError(
                f"batch_sampler must be an xsampler_torch.BatchSampler, got {shown(batch_sampler)}. Pass "
                "batch_sampler=BatchSampler(plan); in Lightning, also Trainer(use_distributed_sampler=False)."
            )
        check_in_order(options.get("in_order", True))
        batch_sampler.check_dataset(dataset)
        super().__init__(dataset, *args, batch_sampler=batch_sampler, **options)  # type: ignore[misc]
        self._stream = batch_sampler
        self._deliveries = Deliveries(batch_sampler)

    def set_epoch(self, epoch: int) -> None:
        self._stream.set_epoch(epoch)

    def state_dict(self) -> State:
        """The checkpoint of the batches delivered so far, however far the workers have read ahead."""
        share = self._stream.share()
        return share.state_before(share.start + self._deliveries.count())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._stream.restore(state)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that nothing starts before the first `next`: Lightning calls `iter` before `set_epoch`.
        delivery = Delivery(self._stream)
        if self._deliveries.any_open():
            release_iterator(self)
        try:
            for batch in super().__iter__():
                self._deliveries.note(delivery)
                yield batch
        finally:
            delivery.open = False
