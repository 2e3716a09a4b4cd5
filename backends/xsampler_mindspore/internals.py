"""Every use of MindSpore's internals. Each function does no harm if it finds nothing."""

from __future__ import annotations

import functools
import inspect
import weakref
from typing import Any, Callable, Iterator

import mindspore.dataset as ds

from xsampler.system.stack import callers

_PACKAGE = "mindspore.dataset"


def constructor_arguments(sampler: object) -> dict[str, Any]:
    """The arguments of the dataset that is being built round this sampler, with the dataset as "self".

    MindSpore calls `iter(sampler)` from the constructor, and from the `new_method` that validates its arguments.
    """
    arguments: dict[str, Any] = {}
    for frame in callers(_PACKAGE, "__init__", "new_method"):
        local = frame.f_locals
        given = {**local.get("param_dict", local), "self": local.get("self")}
        if isinstance(given["self"], ds.Dataset) and any(given.get(n) is sampler for n in ("sampler", "batch_sampler")):
            arguments = given  # The outermost frame has them as the user wrote them.
    return arguments


def is_copying_a_pipeline() -> bool:
    return any(callers(_PACKAGE))


def batch_sampler_arguments() -> dict[str, Any]:
    """The same for a dataset with `batch_sampler=` that is being copied: its constructor never calls the sampler."""
    for frame in callers(_PACKAGE, "__safe_deepcopy__"):
        dataset = frame.f_locals.get("self")
        if getattr(dataset, "has_batch_sampler", False):
            fields = vars(dataset)
            return {
                "self": dataset,
                "source": fields.get("source"),
                "batch_sampler": getattr(fields["sampler"], "sampler", None),
            }
        break
    return {}


def pipeline_of(loader: Any) -> Any:
    """The dataset that an iterator runs, the loader itself if it is a dataset, or None."""
    last = getattr(loader, "_Iterator__ori_dataset", loader)
    return last if isinstance(last, ds.Dataset) else None


def samplers_of(stage: Any) -> list[Any]:
    """What a dataset may hold as its sampler. MindSpore wraps a plain iterable in a sampler of its own."""
    outer = getattr(stage, "sampler", None)
    return [getattr(stage, "batch_sampler", None), outer, getattr(outer, "sampler", None)]


def is_measuring() -> bool:
    """Whether the copy now being made only serves to count the dataset's rows."""
    return any(callers(_PACKAGE, "get_dataset_size"))


def when_iterator_closes(report: Callable[[int], None]) -> None:
    """If the copy now being made is for an iterator, report how many rows that delivered when it is discarded."""
    for frame in callers(f"{_PACKAGE}.engine.iterators", "__init__"):
        iterator = frame.f_locals["self"]
        fields = vars(iterator)
        weakref.finalize(iterator, lambda fields=fields: report(fields.get("_Iterator__index", 0))).atexit = False  # type: ignore[misc]
        return


@functools.lru_cache(maxsize=None)
def freezes_length() -> bool:
    """Whether this version measures a sampler once, and then cuts every epoch to that length, as 2.0 does."""

    class Unsized:
        def __iter__(self) -> Iterator[int]:
            yield 0

    return getattr(ds.GeneratorDataset([(0,)], ["x"], sampler=Unsized()).sampler, "num_samples", None) is not None


def has_batch_sampler() -> bool:
    return "batch_sampler" in inspect.signature(ds.GeneratorDataset.__init__).parameters
