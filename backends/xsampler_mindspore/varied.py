"""Keeping a pipeline's augmentation different from one sample, epoch and shard to the next.

Two things make it repeat. After `ms.set_seed`, every new iterator builds its ops from the same seed. And with or
without that call, every new worker process starts with the same state of NumPy's generator.
"""

from __future__ import annotations

import copy
import itertools
import multiprocessing
import os
import pickle
from typing import Any, Callable, Iterator

import mindspore.dataset as ds
import numpy as np

from xsampler.backend import generators, op_seeds

from . import internals
from .dataset_seed import this_thread, users_seed
from .random_ops import is_random

_PIPELINES = itertools.count()


class Workers:
    """Seeds the global generators once in each process but the one that made this object."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def start(self, seed: int) -> None:
        if self._process != os.getpid():
            self._process = os.getpid()
            generators.seed_worker(op_seeds.of_worker(seed))


class EachProcess:
    """Runs functions in processes that each have seeds of their own.

    Args:
        place: Numbers that tell this stage, epoch and shard from all others.
    """

    def __init__(self, *place: int) -> None:
        seed = users_seed()
        # Without a dataset seed, `np.random.seed` still decides the draws, and no two pipelines draw alike.
        origin = (pickle.dumps(np.random.get_state(legacy=False)).hex(), next(_PIPELINES)) if seed is None else (seed,)
        self.key, self.workers = op_seeds.workers_key(origin, place), Workers()

    def start(self) -> None:
        self.workers.start(op_seeds.part_key(self.key, multiprocessing.current_process().name))

    def __call__(self, function: Callable[..., Any], *inputs: Any) -> Any:
        self.start()
        return function(*inputs)


class _EachSample:
    """Runs a function with a new seed for the ops that it calls."""

    def __init__(self, key: int, workers: Workers | None = None) -> None:
        self._key, self._calls, self._workers = key, itertools.count(), workers or Workers()

    def __call__(self, function: Callable[..., Any], *inputs: Any) -> Any:
        before = this_thread.next_seed
        seed = this_thread.next_seed = op_seeds.of_call(self._key, ds.config.get_seed(), next(self._calls))
        self._workers.start(seed)
        try:
            return function(*inputs)
        finally:
            this_thread.next_seed = before


class _Function:
    def __init__(self, function: Any, run: Callable[..., Any]) -> None:
        self._function, self._run = function, run

    def __call__(self, *columns: Any) -> Any:
        return self._run(self._function, *columns)


class _Source:
    def __init__(self, source: Any, run: Callable[..., Any]) -> None:
        self._source, self._run = source, run

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        return self._run(self._source.__getitem__, index)


def vary(found: list[tuple[Any, list[Any]]]) -> int | None:
    """Wrap the user's functions in the branches of a pipeline, and return the seed to build its ops with."""
    ours = [(cursor, stages) for cursor, stages in found if cursor is not None]
    seed = users_seed() if ours else None
    has_random_ops = False
    key = 0
    # MindSpore's own samplers need one seed on all shards. So beside them, our ops are called as functions.
    joined = len(ours) < len(found)
    for number, (cursor, (first, *later)) in enumerate(ours):
        indexable = isinstance(first, ds.GeneratorDataset) and hasattr(first.source, "__getitem__")
        if seed is None:
            if indexable and first.python_multiprocessing and first.num_parallel_workers > 1:
                first.source = _Source(first.source, EachProcess(number, *cursor.place()))
            continue
        key = op_seeds.pipeline_key(seed, cursor.place())
        if indexable:
            first.source = _Source(first.source, _EachSample(key))
        keys = (op_seeds.part_key(key, number) for number in itertools.count())
        for stage in later:
            if hasattr(stage, "operations"):
                has_random_ops |= any(map(is_random, stage.operations))
                stage.operations = [_varied(op, keys, joined) for op in stage.operations]
            if getattr(stage, "per_batch_map", None):
                stage.per_batch_map = _varied(stage.per_batch_map, keys)
    return op_seeds.of_pipeline(key) if has_random_ops and not joined else None


def _varied(function: Any, keys: Iterator[int], calls_ops: bool = False) -> Any:
    """A copy in which each of the user's functions has a key of its own. MindSpore's ops may hold such functions.

    With `calls_ops`, a random op is treated as such a function too.
    """
    if not internals.is_built_in(function) or (calls_ops and is_random(function)):
        return _Function(function, _EachSample(next(keys)))
    for name in ("transforms", "transform"):
        inner = getattr(function, name, None)
        if inner:
            function = copy.copy(function)
            inner = [_varied(one, keys) for one in inner] if isinstance(inner, list) else _varied(inner, keys)
            setattr(function, name, inner)
    return function


def vary_workers(found: list[tuple[Any, list[Any]]]) -> None:
    """Seed the worker processes of a pipeline that MindSpore has parsed. They call even MindSpore's ops directly."""
    places = {
        stage: (branch, number, *cursor.place())
        for branch, (cursor, stages) in enumerate(found)
        for number, stage in enumerate(stages)
        if cursor is not None and internals.worker_functions(stage)
    }
    for stage, place in places.items():
        internals.claim_workers(stage)
        functions, each_process = internals.worker_functions(stage), EachProcess(*place)
        for number, function in enumerate(functions):
            if is_random(function) and users_seed() is not None:
                function = _Function(
                    function, _EachSample(op_seeds.part_key(each_process.key, number), each_process.workers)
                )
            functions[number] = _Function(function, each_process)
