"""Noticing that a stage has dropped or replaced a sample, after which no step holds the samples that it names.

`.filter` does that, and so does `.map` in the error modes SKIP and REPLACE. Both are harmless until they meet such a
sample. So the pipeline notes when it happens, and `steps` and the callback look at that note.
"""

from __future__ import annotations

import collections
import functools
import itertools
import mmap
import weakref
from typing import Any, Callable, NamedTuple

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


class _Note(NamedTuple):
    cause: mmap.mmap
    pipeline: weakref.ref[Losses]
    moves: int  # the sampler's, when the pipeline was made


_NOTES: weakref.WeakKeyDictionary[BaseStream, list[_Note]] = weakref.WeakKeyDictionary()


class Losses:
    """What one pipeline has lost. It is in shared memory, because MS_INDEPENDENT_DATASET forks the pipeline."""

    def __init__(self, stream: BaseStream) -> None:
        self.cause = mmap.mmap(-1, 1)
        _NOTES[stream] = [*_notes_of(stream), _Note(self.cause, weakref.ref(self), stream.bookmark.moves)]


def _notes_of(stream: BaseStream) -> list[_Note]:
    """A prefetcher may have finished a pipeline long ago. Its loss still counts, until the sampler moves."""
    notes = _NOTES.get(stream, ())
    return [note for note in notes if note.pipeline() or (note.cause[0] and note.moves == stream.bookmark.moves)]


def check_nothing_lost(stream: BaseStream) -> None:
    for note in _notes_of(stream):
        if note.cause[0]:
            _NOTES[stream].remove(note)  # A traceback may keep this pipeline alive beside a mended one.
            raise RuntimeError(_MESSAGES[note.cause[0]])


def watched(stage: Any, kinds: tuple[type, ...]) -> Any:
    """The pipeline, with a watch on each stage that could lose a row from a sampler of these kinds."""
    notes = [reader.losses for reader, _ in branches(stage, kinds) if reader is not None and reader.losses]
    if not notes or stage.cache:  # A cache would keep the rows' numbers too.
        return stage
    kind = type(stage).__name__
    forgives = kind == "MapDataset" and internals.forgives_errors()
    names = (stage.children[0].get_col_names(), stage.get_col_names()) if forgives else None
    stage.children = [watched(child, kinds) for child in stage.children]
    if kind == "FilterDataset":
        stage.predicate = functools.partial(_kept, stage.predicate, notes)
    return _with_numbered_rows(stage, names[0][0], names[1], notes) if names else stage


def _note(notes: list[Losses], cause: int) -> None:
    for losses in notes:
        losses.cause[0] = cause


def _kept(predicate: Callable[..., bool], notes: list[Losses], *columns: Any) -> bool:
    kept = predicate(*columns)
    if not kept:
        _note(notes, _FILTERED)
    return kept


def _with_numbered_rows(stage: Any, first: str, names: list[str], notes: list[Losses]) -> Any:
    """A C++ op's error never reaches Python. So each row gets a number before the stage, which is checked after it."""
    given, expected = itertools.count(), itertools.count()
    sent: collections.deque[int] = collections.deque()

    def check(number: np.ndarray) -> np.ndarray:
        if number != next(expected):
            _note(notes, _FAILED)
        return number

    def check_total(rows: int) -> None:  # An epoch's last row has none after it that would show the gap.
        if rows != sent.popleft():
            _note(notes, _FAILED)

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
