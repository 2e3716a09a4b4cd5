"""Reporting what a MindSpore dataset delivers. `Trace.watch`, `SinkTrace` and `SamplerCallback` all use this.

A pipeline reads far ahead, so a batch counts only when it is delivered. An iterator reports each row that it returns.
In sink mode there is no iterator. A last stage then puts a copy of each batch into a queue, and each trained step takes
one out.
"""

from __future__ import annotations

import collections
import copy
import functools
from typing import Any, Callable

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore.dataset.engine.datasets import MapDataset, TransferDataset

from xsampler.backend import World, callers

from . import frames, internals, ranks


def find_world() -> World:
    return ranks.find_world(None)


def watched(loader: Any, recorder: Any) -> Watched | None:
    """None for anything but a dataset."""
    return Watched(loader, Tap(recorder)) if isinstance(loader, ds.Dataset) else None


class Tap:
    """Where a watched dataset's batches arrive. MindSpore's copies of the dataset share it.

    Attributes:
        recorder: What records each delivered batch. With None, they wait for `take`.
        loaded: The batches that wait.
    """

    def __init__(self, recorder: Any = None) -> None:
        self.recorder = recorder
        self.loaded: collections.deque[dict[str, Any]] = collections.deque()
        self.sunk: Any = None  # the recorder's pass in sink mode

    def __deepcopy__(self, memo: dict[int, Any]) -> Tap:
        return self

    def take(self) -> dict[str, Any]:
        if not self.loaded:
            raise RuntimeError(
                "With MS_INDEPENDENT_DATASET, another process loads the batches. Unset it to record in sink mode."
                if internals.is_independent()
                else "No loaded batch is left to record. Train on the dataset that watch(dataset) returns."
            )
        return self.loaded.popleft()


class Watched(MapDataset):  # type: ignore[misc]
    """A dataset's last stage. It runs only in sink mode."""

    def __init__(self, dataset: Any, tap: Tap) -> None:
        self.tap, self.names = tap, list(dataset.get_col_names())
        super().__init__(dataset, [_Keep(tap, self.names)], self.names, num_parallel_workers=1)

    @property
    def is_sunk(self) -> bool:
        return internals.feeds_a_queue([self])

    def create_ir_tree(self, *arguments: Any, **options: Any) -> Any:
        if self.is_sunk and not frames.is_measuring():
            return super().create_ir_tree(*arguments, **options)
        inner, init_step = copy.copy(self.children[0]), internals.init_step_of(self)
        if init_step != internals.init_step_of(inner):
            inner.set_init_step(init_step)
        return inner.create_ir_tree(*arguments, **options)

    def parse(self, children: Any = None) -> Any:
        """This is called on MindSpore's own copy of the pipeline."""
        if self.tap.recorder and any(callers("mindspore.train.data_sink")):
            raise ValueError("ms.data_sink does not say when a step is trained. Record it with SinkTrace.")
        self.operations = [_Keep(self.tap, self.names, None if frames.is_measuring() else collections.deque())]
        return super().parse(children)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        later = [parent() for parent in self.parent]
        if any(id(stage) in memo and not isinstance(stage, TransferDataset) for stage in later):
            raise ValueError("A stage follows the watched dataset, which would go unrecorded. Call watch last.")
        return super().__deepcopy__(memo)

    def create_tuple_iterator(self, columns: Any = None, *arguments: Any, **options: Any) -> Any:
        names = [columns] if isinstance(columns, str) else columns or self.names
        return self._reporting(super().create_tuple_iterator(columns, *arguments, **options), names)

    def create_dict_iterator(self, *arguments: Any, **options: Any) -> Any:
        return self._reporting(super().create_dict_iterator(*arguments, **options), None)

    def _reporting(self, iterator: Any, names: list[str] | None) -> Any:
        if not self.is_sunk and not ranks.is_scheduler():
            iterator.__class__ = _reporting_class(iterator.__class__)
            iterator.xsampler_report = _Report(self.tap, names)
        return iterator


class _Keep:
    """Copies the batches of one pipeline into its own queue."""

    def __init__(self, tap: Tap, names: list[str], loaded: collections.deque[dict[str, Any]] | None = None) -> None:
        self._tap, self._names, self._loaded = tap, names, loaded
        self._has_run = False

    def __call__(self, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
        if self._loaded is not None:
            if not self._has_run:  # MindSpore also builds pipelines that it never runs.
                self._tap.loaded, self._tap.sunk, self._has_run = self._loaded, None, True
            self._loaded.append({name: column.copy() for name, column in zip(self._names, columns)})
        return columns


class _Report:
    """What one iterator delivers. It may run for several epochs."""

    def __init__(self, tap: Tap, names: list[str] | None) -> None:
        self._tap, self._names = tap, names
        self._pass: Any = None

    def __del__(self) -> None:
        if self._pass:
            self._pass.is_open = False

    def next_row(self, original: Callable[[], Any]) -> Any:
        try:
            row = original()
        except StopIteration:
            if self._pass:
                self._pass.end()
            self._pass = None
            raise
        batch = dict(zip(self._names, row)) if self._names else row
        if self._tap.recorder:
            self._pass = self._pass or self._tap.recorder.begin_pass()
            self._pass.add(batch)
        else:
            self._tap.loaded = collections.deque([batch])
        return row


@functools.lru_cache(maxsize=None)
def _reporting_class(kind: Any) -> type:
    def next_row(iterator: Any) -> Any:
        return iterator.xsampler_report.next_row(functools.partial(kind.__next__, iterator))

    return type(kind.__name__, (kind,), {"__next__": next_row})


class TrainedSteps(ms.train.Callback):  # type: ignore[misc]
    """In sink mode, it records a waiting batch for each step that `Model.train` has trained."""

    def __init__(self, dataset: Watched) -> None:
        super().__init__()
        self._tap, self._length = dataset.tap, dataset.get_dataset_size()
        self._done = 0

    def on_train_epoch_begin(self, run_context: Any) -> None:
        self._done = run_context.original_args().cur_step_num

    def on_train_step_end(self, run_context: Any) -> None:
        run, tap = run_context.original_args(), self._tap
        # In graph mode, one call is a whole chunk of steps.
        for _ in range(run.cur_step_num - self._done if run.dataset_sink_mode else 0):
            batch = tap.take()
            if not tap.sunk or tap.sunk.steps == self._length:
                tap.sunk = tap.recorder.begin_pass()
            tap.sunk.add(batch)
            tap.sunk.settle()
        self._done = run.cur_step_num
