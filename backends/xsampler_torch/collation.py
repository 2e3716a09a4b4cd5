"""A random `collate_fn` that gives the same batches after a resume, and with any number of workers."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable

import torch.utils.data

from xsampler.backend import needs_draws, with_seeded_collate


def seed_collate(dataset: Any, collate_fn: Callable[[Any], Any]) -> tuple[Any, Callable[[Any], Any]]:
    """A dataset and a `collate_fn` for torch's own DataLoader, which seed the global generators for each batch.

    Write `dataset, collate_fn = seed_collate(dataset, collate_fn)`, and give both to the loader. The generators'
    states are put back after each batch. `xsampler_torch.DataLoader` does all this by itself.
    """
    return with_seeded_collate(dataset, collate_fn, passes_draws=True)


class SeededCollation(torch.utils.data.DataLoader):  # type: ignore[type-arg]
    """A loader on one of our samplers that seeds its `collate_fn`.

    A copy of the loader does the loading, so `dataset` and `collate_fn` stay what the user passed.
    """

    def __iter__(self) -> Any:
        if self.collate_fn is torch.utils.data.default_collate:
            return super().__iter__()
        sampler: Any = getattr(self.batch_sampler, "sampler", None)
        passes_draws = sampler.seeded or needs_draws(self.dataset)
        dataset, collate_fn = with_seeded_collate(self.dataset, self.collate_fn, passes_draws)
        twin = copy.copy(self)
        start_worker = functools.partial(_start_worker, self.worker_init_fn)
        vars(twin).update(dataset=dataset, collate_fn=collate_fn, worker_init_fn=start_worker)
        batches = torch.utils.data.DataLoader.__iter__(twin)
        self._iterator = twin._iterator  # It holds the persistent workers.
        return batches


def _start_worker(worker_init_fn: Callable[[int], Any] | None, worker_id: int) -> None:
    """Make `get_worker_info().dataset` the user's own dataset."""
    worker: Any = torch.utils.data.get_worker_info()
    object.__setattr__(worker, "dataset", worker.dataset.dataset)
    if worker_init_fn is not None:
        worker_init_fn(worker_id)
