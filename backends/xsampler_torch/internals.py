"""Every use of the internals of torch, Accelerate and Lightning. The call stack only serves to catch mistakes."""

from __future__ import annotations

import functools
import multiprocessing
from typing import Any, Callable, Iterator, NamedTuple

import torch
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from xsampler.backend import callers, warn

_STOCK_SAMPLERS = ("torch.utils.data.sampler", "torchdata.stateful_dataloader.sampler")


class Parts(NamedTuple):
    dataset: Any
    batch_sampler: Any
    in_order: bool
    read_ahead: int


def is_loader(thing: object) -> bool:
    return issubclass(type(thing), (DataLoader, _BaseDataLoaderIter))


def parts_of(loader: Any) -> Parts:
    """What a loader, or an iterator over one, was built from."""
    if isinstance(loader, DataLoader):
        read_ahead = loader.num_workers * (loader.prefetch_factor or 0)
        return Parts(loader.dataset, loader.batch_sampler, getattr(loader, "in_order", True), read_ahead)
    read_ahead = loader._num_workers * (getattr(loader, "_prefetch_factor", None) or 0)
    return Parts(loader._dataset, loader._index_sampler, getattr(loader, "_in_order", True), read_ahead)


def is_built_on(batch_sampler: Any, sampler: object) -> bool:
    """Whether a loader's batch sampler is this sampler, or wraps it."""
    return getattr(batch_sampler, "sampler", batch_sampler) is sampler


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
    owners = (frame.f_locals.get("self") for package in _STOCK_SAMPLERS for frame in callers(package))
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


def _in_lightning(*functions: str) -> Iterator[Any]:
    """The Lightning objects whose methods are calling us."""
    packages = ("lightning", "pytorch_lightning", "lightning_fabric")
    return (frame.f_locals.get("self") for package in packages for frame in callers(package, *functions))


def load_forgotten_states(trainer: Any) -> None:
    loop = trainer.fit_loop
    if loop._combined_loader_states_to_load:
        loop._combined_loader._load_state_dicts(loop._combined_loader_states_to_load)
        loop._combined_loader_states_to_load = []


def renumber_batches(trainer: Any, step: int) -> None:
    """Lightning ends updates and epochs by its own count of the epoch's batches, which it restores as it was saved."""
    progress = trainer.fit_loop.epoch_loop.batch_progress.current
    shift = step - progress.processed if progress.processed and step else 0
    for name in ("ready", "started", "processed", "completed"):
        setattr(progress, name, getattr(progress, name) + shift)


def training_samplers(trainer: Any) -> list[Any]:
    """For each training loader, what gives its indices, or None if it is not one of torch's."""
    loaders = trainer.fit_loop._combined_loader.flattened
    return [getattr(parts_of(one).batch_sampler, "sampler", None) if is_loader(one) else None for one in loaders]


def cycled_loaders(trainer: Any) -> list[Any]:
    return _shorter_loaders(trainer.fit_loop._combined_loader)


def _shorter_loaders(combined: Any) -> list[Any]:
    """The training loaders that Lightning starts again within an epoch."""
    if combined is None or combined._mode != "max_size_cycle" or len(combined.flattened) < 2:
        return []
    lengths = [len(loader) if hasattr(loader, "__len__") else float("inf") for loader in combined.flattened]
    return [loader for loader, length in zip(combined.flattened, lengths) if length < max(lengths)]


def refuse_inexact_lightning(loader: Any, resumed: bool) -> None:
    for loop in _in_lightning("advance"):
        combined = getattr(loop, "_combined_loader", None)
        if combined is None or not any(one is loader for one in combined.flattened):
            continue
        forgotten = getattr(loop, "_combined_loader_states_to_load", None)
        if forgotten or (resumed and any(one is loader for one in _shorter_loaders(combined))):
            cause = (
                "has not loaded this loader's state" if forgotten else "would cycle over only the rest of this loader"
            )
            raise RuntimeError(
                f"Lightning {cause}, so the resumed run would get other batches. "
                "Add xsampler_torch.lightning.SamplerCallback() to the Trainer's callbacks. "
                "For datasets of unequal length, you can also use one loader with a Zipped plan."
            )


def refuse_second_sharding(sampler: object) -> None:
    """Lightning and `accelerator.prepare(loader)` would keep only a part of this rank's batches, and say nothing."""
    if any(getattr(wrapper, "_sampler", None) is sampler for wrapper in _in_lightning("__getitem__", "reset")):
        raise ValueError(
            "Lightning is sharding this sampler a second time. Pass Trainer(use_distributed_sampler=False)."
        )
    readers = "_iter_with_split", "_iter_with_no_split", "__iter__", "_fetch_batches"
    for frame in callers("accelerate.data_loader", *readers):
        wrapper = frame.f_locals.get("self")
        if type(wrapper).__name__ == "DataLoaderDispatcher":
            processes = getattr(getattr(wrapper, "state", None), "num_processes", 1)
        else:
            processes = getattr(wrapper, "num_processes", 1) if type(wrapper).__name__ == "BatchSamplerShard" else 1
        if processes > 1 and is_built_on(getattr(wrapper, "batch_sampler", None), sampler):
            raise ValueError(
                "Accelerate is sharding an xsampler sampler a second time, which would drop most of the data. "
                "In place of accelerator.prepare(loader), use accelerate.data_loader.prepare_data_loader(loader, "
                "accelerator.device, num_processes=1, process_index=0, put_on_device=True), and call set_epoch on it. "
                "In the Hugging Face Trainer, use xsampler_torch.huggingface.PlanMixin."
            )
