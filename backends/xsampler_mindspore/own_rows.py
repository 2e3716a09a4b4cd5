from __future__ import annotations

import copy
from typing import Any, Callable, Iterator

import mindspore.dataset as ds

from xsampler.backend import Share

from . import frames
from .cursor import Cursor
from .samplers import SelfSharding

Rows = Callable[[Share], Iterator[Any]]


class OwnRows(ds.GeneratorDataset):  # type: ignore[misc]
    """A dataset with one row for each step. MindSpore never copies a source, so each copy gets its own cursor here.

    `make_rows` is called for each copy, on the user's thread. It returns the function that gives an epoch's rows.
    """

    rows_are_batches = True

    def __init__(self, sampler: SelfSharding, names: list[str], make_rows: Callable[[], Rows]) -> None:
        super().__init__(_Placeholder(), names, shuffle=False)
        # MindSpore deep-copies every attribute but a function.
        self._parts: Callable[[], tuple[SelfSharding, Callable[[], Rows]]] = lambda: (sampler, make_rows)

    @property
    def batch_sampler(self) -> SelfSharding:
        return self._parts()[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            sampler, make_rows = self._parts()
            twin = copy.copy(self)
            twin.source = Cursor(sampler, make_rows())
            if frames.is_measuring():  # Without a length, MindSpore would read a whole epoch to count its rows.
                rows_per_step = 1 if self.rows_are_batches else sampler.feed.step_size()
                twin.source_len = sampler.steps_per_epoch * rows_per_step
            memo.setdefault(id(memo), []).append(twin)  # The memo knows objects by id, so they must outlive it.
            memo[id(self)] = ds.GeneratorDataset.__deepcopy__(twin, memo)
        return memo[id(self)]


class _Placeholder:
    """An unsized source, which only the user's own dataset object holds and nothing reads."""

    def __iter__(self) -> Iterator[Any]:
        return iter(())
