"""Noticing that a stage has dropped or replaced a sample, after which no step holds the samples that it names.

`.filter` does that, and so does `.map` in the error modes SKIP and REPLACE. Both are harmless until they meet such a
sample. So the pipeline notes when it happens, and `steps` and the callback look at that note.
"""

from __future__ import annotations

import collections
import itertools
import math
import mmap
import weakref
from typing import Any, Callable

import mindspore.dataset as ds
import numpy as np

from xsampler.backend import BaseStream

from . import internals
from .pipeline import branches

_FILTERED, _FAILED = 1, 2
_MESSAGES = {
    _FILTERED: "The pipeline's .filter has dropped a sample, so the batches are not the sampler's, and a resume would "
    "repeat samples. Remove the filter, and let the plan leave such samples out: Remapped(plan, indices_to_keep).",
    _FAILED: "A .map has failed on a sample, and set_error_samples_mode made MindSpore skip or replace it. So the "
    "batches are not the sampler's, and a resume would give others. Use ErrorSamplesMode.RETURN, and let your "
    "dataset's __getitem__ catch the error and load a fixed other sample.",
}
_NUMBER = "xsampler_row"
_ONE_FOR_ONE = ("MapDataset", "FilterDataset", "ProjectDataset", "RenameDataset", "ZipDataset", "RepeatDataset")


class _Note:
    """The first loss. It is in shared memory, because MS_INDEPENDENT_DATASET forks the pipeline."""

    def __init__(self, losses: Losses, moves: int) -> None:
        self.shared = memoryview(mmap.mmap(-1, 16)).cast("q")  # the cause, and the pipeline's first step that it spoils
        self.pipeline, self.moves = weakref.ref(losses), moves
        self.asked = math.inf  # how many steps have been asked of the pipeline, which nobody counts for a card's queue


_NOTES: weakref.WeakKeyDictionary[BaseStream, list[_Note]] = weakref.WeakKeyDictionary()


class Losses:
    """What one pipeline has lost.

    Attributes:
        steps_made: How many steps come before the stages now being built. Only `resampled` builds them many times.
    """

    def __init__(self, stream: BaseStream) -> None:
        self.note, self.steps_made = _Note(self, stream.bookmark.moves), 0
        _NOTES[stream] = [*_notes_of(stream), self.note]


def _notes_of(stream: BaseStream) -> list[_Note]:
    """A prefetcher may have finished a pipeline long ago. Its loss still counts, until the sampler moves."""
    notes = _NOTES.get(stream, ())
    return [note for note in notes if note.pipeline() or (note.shared[0] and note.moves == stream.bookmark.moves)]


def check_nothing_lost(stream: BaseStream) -> None:
    """A pipeline reads ahead, so a loss counts only once its step has been asked for."""
    for note in _notes_of(stream):
        cause, step = note.shared
        if cause and step < note.asked:
            _NOTES[stream].remove(note)  # A traceback may keep this pipeline alive beside a mended one.
            raise RuntimeError(_MESSAGES[cause])


def watched(stage: Any, kinds: tuple[type, ...], rows_a_step: float = 1) -> Any:
    """The pipeline, with a watch on each stage that could lose a row from a sampler of these kinds.

    `rows_a_step` is how many of this stage's rows make a step. It is infinite if that is not known.
    """
    kept = [reader.losses for reader, _ in branches(stage, kinds) if reader is not None and reader.losses]
    if not kept or stage.cache:  # A cache would keep the rows' numbers too.
        return stage
    starts = [(losses.note, losses.steps_made) for losses in kept]

    def lost(cause: int, row: int) -> None:
        for note, start in starts:
            step = start + int(row // rows_a_step)
            if not note.shared[0] or step < note.shared[1]:
                note.shared[1], note.shared[0] = step, cause

    kind = type(stage).__name__
    forgives = kind == "MapDataset" and internals.forgives_errors()
    names = (stage.children[0].get_col_names(), stage.get_col_names()) if forgives else None
    stage.children = [watched(child, kinds, rows_a_step * _rows_joined(stage)) for child in stage.children]
    if kind == "FilterDataset":
        _watch_filter(stage, lost)
    return _with_numbered_rows(stage, names[0][0], names[1], lost) if names else stage


def _rows_joined(stage: Any) -> float:
    if type(stage).__name__ in _ONE_FOR_ONE:
        return 1
    size = getattr(stage, "batch_size", 0)
    return size if size > 0 and not stage.batch_size_func else math.inf


def _watch_filter(stage: Any, lost: Callable[[int, int], None]) -> None:
    predicate, rows = stage.predicate, itertools.count()

    def keeps(*columns: Any) -> bool:
        row, kept = next(rows), bool(predicate(*columns))
        if not kept:
            lost(_FILTERED, row)
        return kept

    stage.predicate, stage.num_parallel_workers = keeps, 1  # One worker sees the rows in their order.


def _with_numbered_rows(stage: Any, first: str, names: list[str], lost: Callable[[int, int], None]) -> Any:
    """A C++ op's error never reaches Python. So each row gets a number before the stage, which is checked after it."""
    given, expected = itertools.count(), itertools.count()
    sent: collections.deque[int] = collections.deque()

    def check(number: np.ndarray) -> np.ndarray:
        row = next(expected)
        if number != row:
            lost(_FAILED, row)
        return number

    def check_total(rows: int) -> None:  # An epoch's last row has none after it that would show the gap.
        if rows != sent.popleft():
            lost(_FAILED, rows)

    before = stage.children[0]
    before.parent, stage.parent = [], []
    stage.children = [
        before.map(
            lambda column: (column, np.array(next(given))),
            [first],
            [first, _NUMBER],
            num_parallel_workers=1,
            callbacks=_AtEpochEnd(sent.append),
        )
    ]
    return stage.map(check, [_NUMBER], num_parallel_workers=1, callbacks=_AtEpochEnd(check_total)).project(names)


class _AtEpochEnd(ds.DSCallback):  # type: ignore[misc]
    """Tells a function how many rows have left a stage so far."""

    def __init__(self, tell: Callable[[int], None]) -> None:
        super().__init__()
        self._tell = tell

    def ds_epoch_end(self, ds_run_context: Any) -> None:
        self._tell(ds_run_context.cur_step_num)
