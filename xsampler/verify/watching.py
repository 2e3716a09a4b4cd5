"""Recording the batches that a loader delivers. The backends' `watching` modules connect this to their loaders."""

from __future__ import annotations

import importlib
import sys
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, Sequence

import numpy as np

from ..files import save_arrays
from ..stream import ranks
from ..stream.ranks import World
from . import trace_file
from .columns import Column, brief_column_of, marks_of
from .flattening import arrays_of
from .trace_file import Record, Writer

_FRAMEWORKS = ("torch", "mindspore")


@dataclass(frozen=True)
class Summary:
    """It is no tuple, because torch would take one apart to pin its memory."""

    size: int
    columns: dict[str, Column]
    marks: str


class Recorder:
    """Writes one rank's passes over a loader, each as an epoch.

    Attributes:
        writer: The rank's file, once it has a step.
        dataset_size: The number of samples that the indices refer to, or 0. A backend sets it.
    """

    def __init__(self, folder: str | Callable[[], str], keep: int, find_world: Callable[[], World]) -> None:
        """A function as `folder` is asked at the first step."""
        self._folder, self._keep, self._find_world = folder, keep, find_world
        self._starts: list[int] = []  # the number of each epoch's first step
        self._latest: Pass | None = None
        self._outer: Pass | None = None  # the pass inside which the latest one began
        self.writer: Writer | None = None
        self.dataset_size = 0

    def begin_pass(self, length: int | None = None) -> Pass:
        """`length` is the number of its batches, if that is known."""
        if self._latest and self._latest.is_open and self._latest.steps:
            self._outer = self._latest
        self._latest = Pass(self, length)
        return self._latest

    @staticmethod
    def summarise(batch: Any, size: int = 0) -> Summary:
        """The part of the work that reads the batch. A loader's worker can do it, while the batch is in its memory."""
        arrays = arrays_of(batch)
        size = size or next((len(array) for array in arrays.values() if array.ndim), 1)
        columns = {name: brief_column_of(array) for name, array in arrays.items()}
        return Summary(size, columns, marks_of(arrays.values(), size))

    def expect(self, step: int | None, names: Iterable[str]) -> None:
        """Before numbers are logged. They show that a batch was trained, even if it is the only one of its pass."""
        own, outer = self._latest, self._outer
        if own and own.epoch is None and not own.is_open and outer and outer.is_open:
            own = outer  # The loop over the loader has peeked at it.
        if own is None:
            return
        for name in names:
            number = self.writer.oldest_without(name) if self.writer and step is None else step or 0
            # An earlier pass that never got this number was no training. It was for the data's mean, for example.
            skips = step is None and own.is_open and own.steps and number in self._starts[: own.epoch]
            if skips or number >= self._count():
                own.settle()
            if skips and self.writer and own.epoch is not None:
                self.writer.skip_to(self._starts[own.epoch], name)

    def _next_epoch(self) -> int:
        self._starts.append(self._count())
        return len(self._starts) - 1

    def _count(self) -> int:
        return self.writer.count if self.writer else 0

    def _keeps(self) -> bool:
        return self._count() < self._keep

    def _write(self, record: Record, arrays: dict[str, np.ndarray]) -> None:
        if self.writer is None:
            rank, world_size = self._find_world()
            header = {"format": 3, "rank": rank, "world_size": world_size, "plan": {}}
            writer = Writer(trace_file.path_of(self._folder() if callable(self._folder) else self._folder, rank))
            writer.begin({**header, "keep": self._keep, "dataset_size": self.dataset_size}, fresh=True)
            self.writer = writer
        if self._keeps():
            numbered = {str(place): array for place, array in enumerate(arrays.values())}
            with trace_file.explained(self.writer.path):
                save_arrays(trace_file.kept_path(self.writer.path, self.writer.count), "kept step", numbered)
        self.writer.add(record, self.writer.count)


class Pass:
    """A pass that ends after one batch, with more left, is a peek. So its first step waits for a second.

    Attributes:
        epoch: Its number, once it is known to be no peek.
        steps: The number of batches that it has delivered.
        is_open: Whether more may come. A backend clears it when the job drops its iterator.
    """

    def __init__(self, recorder: Recorder, length: int | None) -> None:
        self._recorder, self._length = recorder, length
        self.epoch: int | None = None
        self.steps = 0
        self.is_open = True
        self._waiting: tuple[Record, dict[str, np.ndarray]] | None = None

    def add(self, batch: Any, indices: Sequence[int] | None = None, summary: Summary | None = None) -> None:
        """Report a batch that is delivered."""
        self.settle()
        record = loaded_record((0, 0, self.steps), indices or [], batch, summary)
        kept = {name: array.copy() for name, array in arrays_of(batch).items()} if self._recorder._keeps() else {}
        self._waiting = record, kept
        self.steps += 1
        if self.steps > 1 or self._length == 1:
            self.settle()

    def end(self) -> None:
        """Say that the loader has run out."""
        self.is_open = False
        self.settle()

    def settle(self) -> None:
        """Say that this pass is no peek."""
        if self._waiting:
            (record, arrays), self._waiting = self._waiting, None
            if self.epoch is None:
                self.epoch = self._recorder._next_epoch()
            self._recorder._write(record._replace(epoch=self.epoch, consumed=record.step), arrays)


def loaded_record(
    where: tuple[int, int, int], indices: Sequence[int], batch: Any, summary: Summary | None = None
) -> Record:
    """The record of a whole batch, with what it takes to replay it and to find its samples in another step."""
    if summary is None or len(indices) not in (0, summary.size):
        summary = Recorder.summarise(batch, len(indices))
    record = trace_file.record_of(where, indices, summary.columns)
    return record._replace(size=summary.size, indices=list(map(int, indices)), marks=summary.marks)


def backend_for(loader: Any) -> Any:
    """The `watching` module for a loader's framework. For any other iterable, it is that of an imported framework."""
    names = [kind.__module__.partition(".")[0] for kind in type(loader).__mro__]
    names += [name for name in _FRAMEWORKS if sys.modules.get(name)]
    found = [name for name in names if name in _FRAMEWORKS]
    return importlib.import_module(f"xsampler_{found[0]}.watching") if found else None


def launched_world() -> World:
    launchers = [ranks.TORCHRUN, ranks.MSRUN, ranks.RANK_TABLE, ranks.MPIRUN, ranks.HOROVOD]
    return ranks.launched_world(launchers, "Pass rank and world_size.")


class Watched:
    """An iterable that no backend knows. It is recorded by value."""

    def __init__(self, loader: Any, recorder: Recorder) -> None:
        self._loader, self._recorder = loader, recorder

    def __iter__(self) -> Iterator[Any]:
        batches, own = iter(self._loader), self._recorder.begin_pass()
        try:
            for batch in batches:
                own.add(batch)
                yield batch
            own.end()
        finally:
            own.is_open = False

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)


class WatchedIterator(Watched):
    """An iterator, which the job may also read with `next`."""

    _batches: Iterator[Any] | None = None

    def __next__(self) -> Any:
        self._batches = self._batches or iter(self)
        return next(self._batches)
