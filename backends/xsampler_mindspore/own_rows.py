from __future__ import annotations

import copy
from typing import Any, Callable, Iterator

import mindspore.dataset as ds

from xsampler.backend import Share, shown

from . import frames, internals
from .cursor import Cursor
from .samplers import BatchSampler, Sampler

Rows = Callable[[Share], Iterator[Any]]


class OwnRows(ds.GeneratorDataset):  # type: ignore[misc]
    """A dataset with one row for each step. MindSpore never copies a source, so each copy gets its own cursor here.

    `make_rows` is called for each copy, on the user's thread. It returns the function that gives an epoch's rows.
    """

    rows_are_batches = True
    cursor_class = Cursor

    def __init__(self, sampler: BatchSampler | Sampler, names: list[str], make_rows: Callable[[], Rows]) -> None:
        super().__init__(_Placeholder(), names, shuffle=False)
        # MindSpore deep-copies every attribute but a function.
        self._parts: Callable[[], tuple[BatchSampler | Sampler, Callable[[], Rows]]] = lambda: (sampler, make_rows)

    @property
    def batch_sampler(self) -> BatchSampler | Sampler:
        return self._parts()[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            sampler, make_rows = self._parts()
            twin = copy.copy(self)
            twin.source = self.cursor_class(sampler, make_rows())
            if frames.is_counting():  # Without a length, MindSpore would read a whole epoch to count its rows.
                rows_per_step = 1 if self.rows_are_batches else sampler.feed.step_size()
                internals.give_length(twin, sampler.steps_per_epoch * rows_per_step)
            memo.setdefault(id(memo), []).append(twin)  # The memo knows objects by id, so they must outlive it.
            memo[id(self)] = ds.GeneratorDataset.__deepcopy__(twin, memo)
        return memo[id(self)]


class _Placeholder:
    """An unsized source, which only the user's own dataset object holds and nothing reads."""

    def __iter__(self) -> Iterator[Any]:
        return iter(())


def check_sampler(sampler: Any) -> None:
    if not isinstance(sampler, (BatchSampler, Sampler)):
        raise TypeError(
            f"sampler must be an xsampler_mindspore.BatchSampler, got {shown(sampler)}. Wrap the plan in one."
        )
