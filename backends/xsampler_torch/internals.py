"""Every use of the internals of torch and Accelerate. No batch depends on them: they only serve to catch mistakes."""

from __future__ import annotations

import functools
import multiprocessing
from typing import Any, Iterator, NamedTuple

import torch
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from xsampler.system.stack import callers, warn

_STOCK_SAMPLERS = ("torch.utils.data.sampler", "torchdata.stateful_dataloader.sampler")


class Parts(NamedTuple):
    dataset: Any
    batch_sampler: Any
    in_order: bool


def is_loader(thing: object) -> bool:
    return issubclass(type(thing), (DataLoader, _BaseDataLoaderIter))


def parts_of(loader: Any) -> Parts:
    """What a loader, or an iterator over one, was built from."""
    if isinstance(loader, DataLoader):
        return Parts(loader.dataset, loader.batch_sampler, getattr(loader, "in_order", True))
    return Parts(loader._dataset, loader._index_sampler, getattr(loader, "_in_order", True))


def is_stock_batch_sampler(sampler: object) -> bool:
    """Whether it is what a loader makes from `batch_size=`."""
    return type(sampler).__name__ == "BatchSampler" and type(sampler).__module__ in _STOCK_SAMPLERS


def release_iterator(loader: Any) -> None:
    """With persistent workers, `iter(loader)` restarts the one iterator that it keeps. Now it will make another."""
    loader._iterator = None


def opening_loader(sampler: object) -> Any:
    """The DataLoader that is starting a pass over this sampler, or None."""
    for frame in callers("torch.utils.data.dataloader", "__init__", "_reset"):
        loader = frame.f_locals.get("loader")
        if getattr(loader, "batch_sampler", None) is sampler:
            return loader
    return None


def is_batched_again(sampler: object) -> bool:
    """`DataLoader(sampler=...)` would hand the dataset whole lists, which an array takes without complaint."""
    frames = (frame for package in _STOCK_SAMPLERS for frame in callers(package))
    return any(getattr(frame.f_locals.get("self"), "sampler", None) is sampler for frame in frames)


@functools.lru_cache(maxsize=None)
def check_frames() -> None:
    """Warn, once, if the two functions above do not recognise this version of torch."""
    seen = []

    class Probe:
        def __iter__(self) -> Iterator[Any]:
            seen.append((opening_loader(self) is not None, is_batched_again(self)))
            return iter(())

    for keyword in ("batch_sampler", "sampler"):
        options: dict[str, Any] = {keyword: Probe(), "generator": torch.Generator()}  # The global one must not move.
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


def refuse_accelerate_sharding(sampler: object) -> None:
    """`accelerator.prepare(loader)` would keep one in `num_processes` of this rank's batches, and say nothing."""
    readers = "_iter_with_split", "_iter_with_no_split", "__iter__", "_fetch_batches"
    for frame in callers("accelerate.data_loader", *readers):
        wrapper = frame.f_locals.get("self")
        if type(wrapper).__name__ == "DataLoaderDispatcher":
            processes = getattr(getattr(wrapper, "state", None), "num_processes", 1)
        else:
            processes = getattr(wrapper, "num_processes", 1) if type(wrapper).__name__ == "BatchSamplerShard" else 1
        if processes > 1 and getattr(wrapper, "batch_sampler", None) is sampler:
            raise ValueError(
                "Accelerate is sharding an xsampler BatchSampler a second time, which would drop most of the data. "
                "In place of accelerator.prepare(loader), use accelerate.data_loader.prepare_data_loader(loader, "
                "accelerator.device, num_processes=1, process_index=0, put_on_device=True), and call set_epoch on it. "
                "In the Hugging Face Trainer, return an xsampler_torch.DataLoader from get_train_dataloader."
            )
