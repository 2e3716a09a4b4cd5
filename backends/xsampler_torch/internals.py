"""What only torch's private names tell. Which loader is reading a sampler shows only on the call stack."""

from __future__ import annotations

import functools
import multiprocessing
import weakref
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple

import torch
import torch.distributed as dist
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from xsampler.backend import callers, calling_objects

_LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_STOCK_SAMPLERS = ("torch.utils.data.sampler", "torchdata.stateful_dataloader.sampler")
_MOST_WRAPPERS = 4


class Parts(NamedTuple):
    dataset: Any
    batch_sampler: Any
    in_order: bool
    read_ahead: int
    workers: int
    loader: Callable[[], Any]  # a weak reference to the loader or the iterator


def _in_loaders(*functions: str) -> Iterator[FrameType]:
    return (frame for module in _LOADERS for frame in callers(module, *functions))


def is_loader(thing: object) -> bool:
    return issubclass(type(thing), (DataLoader, _BaseDataLoaderIter))


def without_progress_bar(loader: Any) -> Any:
    """tqdm opens its loader only at the first batch, and passes each batch straight on."""
    while any(kind.__module__.startswith("tqdm.") for kind in type(loader).__mro__):
        loader = getattr(loader, "iterable", None)
    return loader


def parts_of(loader: Any) -> Parts:
    """What a loader, or an iterator over one, was built from."""
    prefix, sampler = ("", "batch_sampler") if isinstance(loader, DataLoader) else ("_", "_index_sampler")
    workers = getattr(loader, f"{prefix}num_workers")
    return Parts(
        dataset=getattr(loader, f"{prefix}dataset"),
        batch_sampler=getattr(loader, sampler),
        in_order=getattr(loader, f"{prefix}in_order", True),
        read_ahead=workers * (getattr(loader, f"{prefix}prefetch_factor", None) or 0),
        workers=workers,
        loader=weakref.ref(loader),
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
    for frame in _in_loaders("__init__", "_reset", "__next__"):
        loader = frame.f_locals.get(
            "loader", frame.f_locals.get("self") if frame.f_code.co_name == "__next__" else None
        )
        if is_loader(loader) and is_built_on(parts_of(loader).batch_sampler, sampler):
            return parts_of(loader)
    return None


def is_asked_by_a_loader() -> bool:
    """Whether a DataLoader is asking for indices, perhaps through a batch sampler that hides ours."""
    return any(_in_loaders("__init__", "_reset", "_next_index"))


def batching(sampler: object) -> Any:
    """The stock BatchSampler that is about to cut this sampler's output into batches, or None."""
    owners = (owner for package in _STOCK_SAMPLERS for owner in calling_objects(package))
    return [None, *(owner for owner in owners if getattr(owner, "sampler", None) is sampler)][-1]


def delivery_counter() -> Callable[[], int] | None:
    """A function that counts the batches delivered by the iterator that is reading ahead now, or None."""
    frame = next(_in_loaders("_try_put_index"), None)
    if frame is None:
        return None
    fields, final = vars(frame.f_locals["self"]), []
    # With persistent workers, the next pass drops this iterator of the sampler, and then sets the count to 0.
    watch = weakref.ref(fields["_sampler_iter"], lambda _: final.append(fields["_num_yielded"]))
    return lambda: int(fields["_num_yielded"] if watch() or not final else final[0])


@functools.lru_cache(maxsize=None)
def check_frames() -> None:
    """Raise if `opening_loader` and `batching` do not recognise this version of torch."""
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
        raise RuntimeError(
            f"xsampler does not recognise the DataLoader of torch {torch.__version__}, so epochs could be repeated. "
            "Upgrade xsampler, or install a torch from 1.13 to 2.14."
        )


def spawn_sign() -> str | None:
    """`mp.spawn` sets no variable; it only gives the process its own `_wrap` to run."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    spawned = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    return "started by torch.multiprocessing" if spawned else None


def store() -> Any:
    """The key-value store that the processes met through."""
    return dist.distributed_c10d._get_default_store()


def members_of(group: Any) -> list[int]:
    """The processes of a group, by their numbers in the default group."""
    return list(range(dist.get_world_size())) if group is None else sorted(dist.get_process_group_ranks(group))
