"""What only the private names of torch's loader tell. The call stack only serves to catch mistakes."""

from __future__ import annotations

import functools
import multiprocessing
from typing import Any, Callable, Iterator, NamedTuple

import torch
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from xsampler.backend import callers, calling_objects, warn

_STOCK_SAMPLERS = ("torch.utils.data.sampler", "torchdata.stateful_dataloader.sampler")
_MOST_WRAPPERS = 4


class Parts(NamedTuple):
    dataset: Any
    batch_sampler: Any
    in_order: bool
    read_ahead: int
    workers: int


def is_loader(thing: object) -> bool:
    return issubclass(type(thing), (DataLoader, _BaseDataLoaderIter))


def parts_of(loader: Any) -> Parts:
    """What a loader, or an iterator over one, was built from."""
    if isinstance(loader, DataLoader):
        read_ahead = loader.num_workers * (loader.prefetch_factor or 0)
        return Parts(
            loader.dataset, loader.batch_sampler, getattr(loader, "in_order", True), read_ahead, loader.num_workers
        )
    read_ahead = loader._num_workers * (getattr(loader, "_prefetch_factor", None) or 0)
    return Parts(
        loader._dataset, loader._index_sampler, getattr(loader, "_in_order", True), read_ahead, loader._num_workers
    )


def is_built_on(batch_sampler: Any, sampler: object) -> bool:
    """Whether a loader's batch sampler is this sampler, or wraps it."""
    return batch_sampler is sampler or reader_of(batch_sampler, sampler) is not None


def reader_of(batch_sampler: Any, sampler: object) -> Any:
    """Among a batch sampler and the samplers inside it, the one that iterates this sampler. None if there is none."""
    for _ in range(_MOST_WRAPPERS):
        inner = getattr(batch_sampler, "sampler", None)
        if inner is sampler:
            return batch_sampler
        batch_sampler = inner
    return None


def is_stock_batch_sampler(sampler: object) -> bool:
    """Whether it is what a loader makes from `batch_size=`."""
    return type(sampler).__name__ == "BatchSampler" and type(sampler).__module__ in _STOCK_SAMPLERS


def release_iterator(loader: Any) -> None:
    """With persistent workers, `iter(loader)` restarts the one iterator that it keeps. Make it create a new one."""
    loader._iterator = None


def opening_loader(sampler: object) -> Parts | None:
    """The DataLoader that is starting a pass over this sampler."""
    for frame in callers("torch.utils.data.dataloader", "__init__", "_reset", "__next__"):
        loader = frame.f_locals.get(
            "loader", frame.f_locals.get("self") if frame.f_code.co_name == "__next__" else None
        )
        if is_loader(loader) and is_built_on(parts_of(loader).batch_sampler, sampler):
            return parts_of(loader)
    return None


def batching(sampler: object) -> Any:
    """The stock BatchSampler that is about to cut this sampler's output into batches, or None."""
    owners = (owner for package in _STOCK_SAMPLERS for owner in calling_objects(package))
    return [None, *(owner for owner in owners if getattr(owner, "sampler", None) is sampler)][-1]


def delivery_counter(whole: int) -> Callable[[], int] | None:
    """A function that counts the batches delivered by the iterator that is reading ahead now, or None."""
    for frame in callers("torch.utils.data.dataloader", "_try_put_index"):
        fields = vars(frame.f_locals["self"])
        batches = fields["_sampler_iter"]  # With persistent workers, the next pass replaces this.
        return lambda fields=fields, batches=batches: (
            fields["_num_yielded"] if fields["_sampler_iter"] is batches else whole
        )  # type: ignore[misc]
    return None


@functools.lru_cache(maxsize=None)
def check_frames() -> None:
    """Warn, once, if `opening_loader` and `batching` do not recognise this version of torch."""
    seen = []

    class Probe:
        def __iter__(self) -> Iterator[Any]:
            seen.append((opening_loader(self) is not None, batching(self) is not None))
            return iter(())

    for keyword in ("batch_sampler", "sampler"):
        # Leave the global generator alone.
        options: dict[str, Any] = {keyword: Probe(), "generator": torch.Generator()}
        list(DataLoader([], **options))  # type: ignore[arg-type]
    if not all(map(any, zip(*seen))):
        warn(
            f"xsampler does not recognise the DataLoader of torch {torch.__version__}. The batches are right, but "
            "it cannot catch a dataset of the wrong size, or a sampler in the wrong argument. Upgrade xsampler."
        )


def spawn_sign() -> str | None:
    """`mp.spawn` sets no variable; it only gives the process its own `_wrap` to run."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    spawned = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    return "started by torch.multiprocessing" if spawned else None
