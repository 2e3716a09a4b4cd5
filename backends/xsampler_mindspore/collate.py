"""From a batch's loaded samples to its arrays, with the user's `collate_fn` if there is one.

The global generators belong to the whole process. A thread that seeded them would disturb the training loop's draws,
and be disturbed by them. So a `collate_fn` that needs them runs in processes, as a stage of its own. Any other stays on
the loading threads and touches no generator, because a forked worker is slower and cannot run MindSpore's operators.
"""

from __future__ import annotations

import contextlib
import copy
import multiprocessing
import os
import pickle
import time
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple, Sequence

import mindspore.dataset as ds
import numpy as np

from xsampler.backend import generators, op_seeds, shown, snapshot, unwrapped

from .dataset_seed import process, this_thread

_SECONDS_TO_FORK = 10


class Loaded(NamedTuple):
    columns: list[list[Any]]  # for each column, its value in each sample
    first_seed: int  # for the global generators
    op_seed: int  # for MindSpore's ops


class Stage:
    """A function for `Dataset.map`."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._home = os.getpid()

    def __deepcopy__(self, memo: dict[int, Any]) -> Stage:
        return self  # MindSpore copies a map's operations for every iterator, and the source may be huge.

    def _note_process(self) -> None:
        process.is_forked_loader = process.is_forked and os.getpid() != self._home

    def _columns(self, value: Any) -> Sequence[Any]:
        if isinstance(value, Mapping):
            if all(name in value for name in self._names):
                return [value[name] for name in self._names]
            raise ValueError(f"A sample has the keys {list(value)}, but column_names is {self._names}. Use its keys.")
        several = isinstance(value, tuple) or (isinstance(value, list) and len(self._names) > 1)
        return value if several else (value,)


class Collate(Stage):
    """As a stage of its own, it takes what `hand_on` gave.

    Attributes:
        seeds: Whether the global generators are seeded for each call of `collate_fn`.
        is_apart: Whether it is a stage of its own.
    """

    def __init__(self, names: list[str], collate_fn: Callable[..., Any] | None) -> None:
        super().__init__(names)
        self.collate_fn = collate_fn
        self.seeds = collate_fn is not None
        self.is_apart = False

    def __call__(self, message: np.ndarray) -> tuple[np.ndarray, ...]:
        self._note_process()
        return self._batch(pickle.loads(message.data))

    def hand_on(self, loaded: Loaded) -> tuple[np.ndarray, ...]:
        """The loading stage's result. Only arrays can pass between two stages."""
        if not self.is_apart:
            return self._batch(loaded)
        try:
            return (np.frombuffer(pickle.dumps(loaded, pickle.HIGHEST_PROTOCOL), np.uint8),)
        except Exception as error:  # An object may refuse with any error.
            raise ValueError(
                f"A random collate_fn runs in a process of its own, and a sample cannot be sent there ({error}). "
                "Return arrays from the source, or pass python_multiprocessing=True to load in that process too."
            ) from error

    def needs_seeds(self, loaded: Loaded) -> bool:
        """Try one batch: whether `collate_fn` draws from the global generators, and seeding them makes it repeat."""

        def attempt() -> tuple[bool, object]:
            own = copy.deepcopy(loaded)  # The function may change its samples.

            def watched() -> tuple[bool, object]:
                before = generators.states()
                batch = self._collated(own)
                return generators.states() != before, snapshot(batch)

            return generators.while_collating(loaded.first_seed, watched)

        def repeats() -> bool:
            first = attempt()
            return first[0] and attempt() == first

        return generators.while_borrowed(repeats, imports_opencv=False)

    def check_apart(self, loaded: Loaded) -> None:
        """Raise if these samples cannot reach a worker, or if `collate_fn` would hang or crash a forked one."""
        self.hand_on(loaded)
        if getattr(ds.config, "get_multiprocessing_start_method", lambda: "fork")() != "fork":
            return
        started = time.monotonic()
        self._batch(copy.deepcopy(loaded))
        limit = _SECONDS_TO_FORK + 20 * (time.monotonic() - started)

        def in_child() -> None:
            self._note_process()
            with contextlib.suppress(Exception):  # The worker raises it again.
                self._batch(loaded)

        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(limit)
        child.kill()
        child.join()
        if child.exitcode:
            raise ValueError(
                "A random collate_fn runs in a forked process, and this one hangs or crashes there, as MindSpore's "
                "operators do. Write it with NumPy. Or pass python_multiprocessing=False, and draw nothing from the "
                "global generators in your training loop."
            )

    def _batch(self, loaded: Loaded) -> tuple[np.ndarray, ...]:
        if self.seeds:
            batch = generators.while_collating(loaded.first_seed, lambda: self._collated(loaded))
        else:
            batch = self._collated(loaded)
        if len(batch) != len(self._names):
            raise ValueError(f"There are {len(batch)} columns, but column_names is {self._names}. Name each column.")
        return tuple(map(_stacked, self._names, batch))

    def _collated(self, loaded: Loaded) -> Sequence[Any]:
        if self.collate_fn is None:
            return loaded.columns
        this_thread.next_seed = op_seeds.of_collate(loaded.op_seed)
        try:
            return self._columns(self.collate_fn(*loaded.columns))
        finally:
            this_thread.next_seed = None


def _stacked(name: str, column: Any) -> np.ndarray:
    if isinstance(column, list) and not isinstance(column[0], (np.ndarray, np.generic, int, float, str, bytes)):
        column = [_stacked(name, list(one)) if _has_parts(one) else np.asarray(unwrapped(one)) for one in column]
    if isinstance(column, list) and isinstance(column[0], np.ndarray):
        shapes = {getattr(value, "shape", ()) for value in column}
        if len(shapes) > 1:
            raise ValueError(
                f"Column {name!r} has the shapes {shown(sorted(shapes))} in one batch, which cannot be stacked. "
                "Resize in transform, or pad in collate_fn, which can also give each shape a column of its own."
            )
    return np.asarray(unwrapped(column))


def _has_parts(value: Any) -> bool:
    """Whether a sample's column is itself a list to stack, such as several crops."""
    return isinstance(value, (list, tuple)) and len(value) > 0
