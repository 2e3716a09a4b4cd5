"""Why MindSpore is calling or copying a sampler. It does not say, so these functions read the call stack.

`check_frames` tries the main ones on the installed version, and raises if they fail.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import mindspore as ms
import mindspore.dataset as ds
from mindspore.dataset.engine import datasets

from xsampler.backend import callers, calling_objects

from .internals import is_data_loader

_PACKAGE = "mindspore.dataset"


def constructor_arguments(sampler: object) -> dict[str, Any]:
    """The arguments of the dataset that is being built with this sampler, with the dataset as "self".

    MindSpore calls `iter(sampler)` from the constructor, and from the `new_method` that validates its arguments.
    """
    arguments: dict[str, Any] = {}
    for frame in callers(_PACKAGE, "__init__", "new_method"):
        local = frame.f_locals
        given = {**local.get("param_dict", local), "self": local.get("self")}
        if isinstance(given["self"], ds.Dataset) and any(given.get(n) is sampler for n in ("sampler", "batch_sampler")):
            arguments = given  # The outermost frame has them as the user wrote them.
    return arguments


def is_copying_a_pipeline(memo: dict[int, Any]) -> bool:
    """Whether this is the memo of a deep copy that has begun on a dataset, and has now come to its sampler."""
    return any(isinstance(new, datasets.MappableDataset) and "sampler" not in vars(new) for new in memo.values())


def batch_sampler_arguments() -> dict[str, Any]:
    """The arguments of the dataset with `batch_sampler=` that is being copied.

    Its constructor never calls the sampler, so `constructor_arguments` cannot see them.
    """
    dataset = next(calling_objects(_PACKAGE, "__safe_deepcopy__"), None)
    if not getattr(dataset, "has_batch_sampler", False):
        return {}
    fields = vars(dataset)
    return {
        "self": dataset,
        "source": fields.get("source"),
        "batch_sampler": getattr(fields["sampler"], "sampler", None),
    }


def opening_loader() -> Any:
    """The torch-style loader, or its iterator, that is starting a pass, or None."""
    return next(filter(is_data_loader, calling_objects(f"{_PACKAGE}.dataloader")), None)


def is_counting() -> bool:
    """Whether the copy now being made only serves to count the dataset's rows."""
    return any(callers(_PACKAGE, "get_dataset_size"))


def is_measuring() -> bool:
    """Whether the copy now being made only serves to count the rows, or to learn their shapes or types."""
    return any(callers(_PACKAGE, "get_dataset_size", "output_shapes", "output_types"))


def iterator_being_made() -> Any:
    """The iterator that the copy now being made is for, or None."""
    return next(calling_objects(f"{_PACKAGE}.engine.iterators", "__init__"), None)


class _Enough(Exception):
    """Ends a probe before MindSpore starts a pipeline."""


@functools.lru_cache(maxsize=None)
def check_frames() -> None:
    """Raise unless it can be told, on this version of MindSpore, why a sampler is called or copied."""
    seen: set[Any] = set()

    class Probe:
        def __iter__(self) -> Iterator[int]:
            seen.add(bool(constructor_arguments(self)))
            return iter([0])

        def __deepcopy__(self, memo: dict[int, Any]) -> Probe:
            if not built:  # MindSpore 2.5 copies a sampler in the constructor, to count it.
                return self
            seen.add((is_copying_a_pipeline(memo), is_counting(), is_measuring(), iterator_being_made() is not None))
            raise _Enough

    built = False
    dataset = ds.GeneratorDataset([(0,)], ["x"], sampler=Probe()).take(1)
    built = True
    for use in (dataset.get_dataset_size, dataset.output_shapes, dataset.create_tuple_iterator):
        with contextlib.suppress(_Enough):
            use()
    if not {True, (True, True, True, False), (True, False, True, False), (True, False, False, True)} <= seen:
        raise RuntimeError(
            f"xsampler does not recognise how MindSpore {ms.__version__} copies a sampler, so epochs could be repeated "
            "or cut short. Upgrade xsampler, or install a MindSpore from 2.0 to 2.10."
        )
