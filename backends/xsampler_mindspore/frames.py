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


def opening_loader() -> Any:
    """The torch-style loader, or its iterator, that is starting a pass, or None."""
    return next(filter(is_data_loader, calling_objects(f"{_PACKAGE}.dataloader")), None)


def is_measuring() -> bool:
    """Whether the copy now being made only serves to count the rows, or to learn their shapes or types."""
    return any(callers(_PACKAGE, "get_dataset_size", "output_shapes", "output_types"))


class _Enough(Exception):
    """Ends a probe before MindSpore starts a pipeline."""


@functools.lru_cache(maxsize=None)
def check_frames() -> None:
    """Raise unless it can be told, on this version of MindSpore, why a sampler is called or copied."""
    seen: list[Any] = []

    class Probe:
        def __iter__(self) -> Iterator[int]:
            seen.append(bool(constructor_arguments(self)))
            return iter([0])

        def __deepcopy__(self, memo: dict[int, Any]) -> Probe:
            if not built:  # MindSpore 2.5 copies a sampler in the constructor, to count it.
                return self
            seen.append((is_copying_a_pipeline(memo), is_measuring()))
            raise _Enough

    built = False
    dataset = ds.GeneratorDataset([(0,)], ["x"], sampler=Probe()).take(1)
    built = True
    for use in (dataset.get_dataset_size, dataset.output_shapes, dataset.create_tuple_iterator):
        with contextlib.suppress(_Enough):
            use()
    if True not in seen or seen[-3:] != [(True, True), (True, True), (True, False)]:
        raise RuntimeError(
            f"xsampler does not recognise how MindSpore {ms.__version__} copies a sampler, so epochs could be repeated "
            "or cut short. Upgrade xsampler, or install a MindSpore from 2.0 to 2.10."
        )
