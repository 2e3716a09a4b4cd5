"""Reporting what torch's loaders deliver to a trace's recorder.

Trainers take a loader apart and build a new one, so a wrapper around it would be lost, or would keep them from
sharding it. So a watched loader stays a real one, and only carries its recorder. torch's iterator is wrapped to look
for that.
"""

from __future__ import annotations

import collections
import copy
import functools
from typing import Any, Callable, NamedTuple

import numpy as np
import torch.utils.data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from xsampler.backend import World, length_of

from . import ranks

# For `xsampler record`: functions that give a recorder for a loader that carries none.
recorders: list[Callable[[Any], Any]] = []


def find_world() -> World:
    return ranks.find_world(None)


def watched(loader: Any, recorder: Any) -> Any:
    """A copy of a loader that carries the recorder, or None if it is no loader of torch's."""
    if not isinstance(loader, torch.utils.data.DataLoader):
        return None
    if any(isinstance(part, _BaseDataLoaderIter) for name, part in vars(loader).items() if name != "_iterator"):
        return None  # An endless loader, as in YOLO and timm, has begun its only pass. So it is recorded by value.
    install()
    if "base_dataloader" in vars(loader):  # Accelerate's wrapper, which `copy` cannot copy
        twin = object.__new__(type(loader))
        vars(twin).update(vars(loader), base_dataloader=watched(vars(loader)["base_dataloader"], recorder))
        return twin
    twin = copy.copy(loader)
    # A copy of the loader keeps the attribute. A new loader from its parts keeps the function.
    twin.xsampler_recorder = recorder
    twin.collate_fn = _Carrier(loader.collate_fn, recorder, loader.dataset)
    return twin


class _Carrier:
    """A `collate_fn` that carries a recorder. Worker processes get it without."""

    def __init__(self, collate_fn: Callable[[Any], Any], recorder: Any = None, dataset: Any = None) -> None:
        self._collate_fn, self._recorder, self._dataset = collate_fn, recorder, dataset

    def recorder_for(self, dataset: Any) -> Any:
        """None for other data, because the validation's loader may borrow this function."""
        are_streams = all(isinstance(one, torch.utils.data.IterableDataset) for one in (dataset, self._dataset))
        return self._recorder if dataset is self._dataset or are_streams else None  # Accelerate replaces a stream.

    def __call__(self, samples: Any) -> Any:
        return self._collate_fn(samples)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_collate_fn"), name)

    def __reduce__(self) -> Any:
        return _unpickled, (self._collate_fn,)


def _unpickled(collate_fn: Callable[[Any], Any]) -> _Carrier:
    install()  # This may be a new process, which has received a whole watched loader.
    return _Carrier(collate_fn)


class _Summarised(NamedTuple):
    """What a watched loader's worker sends. The training's process then need not read the batch."""

    batch: Any
    summary: Any


def _collate(collate_fn: Callable[[Any], Any], summarise: Callable[[Any], Any], samples: Any) -> _Summarised:
    batch = collate_fn(samples)
    return _Summarised(batch, summarise(batch))


class _Report:
    """One pass. Workers read ahead, so the indices wait in a queue until their batch is delivered."""

    def __init__(self, loader: Any, recorder: Any) -> None:
        is_stream = isinstance(loader.dataset, torch.utils.data.IterableDataset)
        # The length of a stream may be a guess, and asking for it makes torch warn if it is wrong.
        self.own = recorder.begin_pass(None if is_stream else length_of(loader))
        self.has_indices = not is_stream and getattr(loader, "in_order", True)
        self.asked: collections.deque[list[int] | None] = collections.deque()
        if self.has_indices:
            recorder.dataset_size = length_of(loader.dataset) or 0

    def __del__(self) -> None:
        self.own.is_open = False

    def note(self, index: Any) -> None:
        if self.has_indices:
            entries = index.tolist() if isinstance(index, (np.ndarray, torch.Tensor)) else index
            entries = list(entries) if isinstance(entries, (list, tuple, range)) else [None]
            entries = [entry.tolist() if isinstance(entry, (np.generic, torch.Tensor)) else entry for entry in entries]
            self.asked.append(entries if all(isinstance(entry, int) for entry in entries) else None)

    def take(self) -> list[int] | None:
        return self.asked.popleft() if self.asked else None


def _begin(original: Callable[..., None], iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
    original(iterator, loader, *arguments, **options)
    recorder = vars(loader).get("xsampler_recorder")
    if recorder is None and isinstance(loader.collate_fn, _Carrier):
        recorder = loader.collate_fn.recorder_for(loader.dataset)
    if recorder is None and recorders and not torch.utils.data.get_worker_info():
        recorder = recorders[0](loader)
    iterator.xsampler_report = recorder and _Report(loader, recorder)
    if recorder and loader.num_workers and original.__name__ == "__init__":  # The workers have not started yet.
        iterator._collate_fn = functools.partial(_collate, iterator._collate_fn, recorder.summarise)


def _next_index(original: Callable[[Any], Any], iterator: Any) -> Any:
    index, report = original(iterator), vars(iterator).get("xsampler_report")
    if report:
        report.note(index)
    return index


def _next(original: Callable[[Any], Any], iterator: Any) -> Any:
    report = vars(iterator).get("xsampler_report")
    if not report:
        return original(iterator)
    try:
        batch = original(iterator)
    except StopIteration:
        report.own.end()
        raise
    except Exception:  # The job may go on after a batch that failed to load.
        report.take()
        raise
    batch, summary = batch if isinstance(batch, _Summarised) else (batch, None)
    report.own.add(batch, report.take(), summary)
    return batch


@functools.lru_cache(maxsize=None)
def install() -> None:
    wrappers: dict[str, Any] = {"__init__": _begin, "_reset": _begin, "_next_index": _next_index, "__next__": _next}
    for name, wrapper in wrappers.items():
        setattr(_BaseDataLoaderIter, name, _wrapped(getattr(_BaseDataLoaderIter, name), wrapper))


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **options: wrapper(original, *arguments, **options))
