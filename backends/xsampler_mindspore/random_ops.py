"""Keeping MindSpore's random ops random once `ms.set_seed` has been called.

A C++ op reads the dataset seed each time that it is built. That happens at every direct call, and for every new
iterator. So direct calls always give the same crop, and every epoch and every shard repeats one sequence of crops.

To prevent that, we set another seed while an op is built, and then put the old one back. We do so only in a pipeline
that has one of our samplers, and inside `Seeded`.
"""

from __future__ import annotations

import copy
import itertools
import os
import re
import threading
from typing import Any, Callable, Iterator

import mindspore.dataset as ds

from xsampler.frozen.hashing import derive_key
from xsampler.frozen.seeds import spread
from xsampler.system import generators
from xsampler.system.stack import warn

from . import internals

_RANDOM = re.compile("Rand|Augment|Mix|Masking|IID|Dither|GriffinLim|InverseMel")


class _ThisThread(threading.local):
    sample_seed: int | None = None  # for the ops that are called directly on the sample now being loaded


this_thread = _ThisThread()


def dataset_seed() -> int:
    with generators.shared.lock:  # Another thread may have set one for a moment.
        return int(ds.config.get_seed())


def users_seed() -> int | None:
    """The user's dataset seed, or None. Without a seed, MindSpore's ops are random already."""
    seed = dataset_seed()
    return None if seed == generators.MINDSPORE_UNSET else seed


def is_op(function: object) -> bool:
    return isinstance(function, internals.OP_TYPES)


def is_random(op: object) -> bool:
    inner = getattr(op, "transforms", None)
    kinds = (kind.__name__ for kind in type(op).__mro__ if kind.__module__.startswith("mindspore."))
    return any(map(_RANDOM.search, kinds)) or (isinstance(inner, list) and any(map(is_random, inner)))


class Workers:
    """MindSpore gives new worker processes the same seeds in every epoch and on every shard. This seeds them anew."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def start(self, seed: int) -> None:
        if self._process != os.getpid():
            self._process, seeds = os.getpid(), spread(seed, 0)
            for generator in generators.with_states().values():
                generator.seed(seeds[generator.number])


class _Varied:
    """A user's function or source, with a new seed for the ops that it calls on each sample."""

    def __init__(self, inner: Any, key: int) -> None:
        self._inner, self._key, self._calls, self._workers = inner, key, itertools.count(), Workers()

    def _run(self, function: Callable[..., Any], *inputs: Any) -> Any:
        found = dataset_seed()  # It is different in each worker process.
        seed = this_thread.sample_seed = spread(self._key ^ found, next(self._calls))[0]
        self._workers.start(seed)
        try:
            return function(*inputs)
        finally:
            this_thread.sample_seed = None


class _VariedFunction(_Varied):
    def __call__(self, *columns: Any) -> Any:
        return self._run(self._inner, *columns)


class _VariedSource(_Varied):
    def __len__(self) -> int:
        return len(self._inner)

    def __getitem__(self, index: Any) -> Any:
        return self._run(self._inner.__getitem__, index)


def under_seed(seed: int | None, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with generators.shared.lock:
        if seed is None:
            return call(*arguments, **options)
        before = dataset_seed()
        try:
            internals.set_dataset_seed(seed + (seed == generators.MINDSPORE_UNSET))
            return call(*arguments, **options)
        finally:
            internals.set_dataset_seed(before)


def set_seed(original: Callable[..., Any], config: Any, seed: int) -> None:
    """Note who sets the seed. A seed from `Seeded` becomes the sample's seed, and one from the user is left alone."""
    this_thread.sample_seed = seed if seed == generators.shared.mindspore_seed else None
    original(config, seed)


def call_op(original: Callable[..., Any], op: Any, *inputs: Any) -> Any:
    """Call a random op with the sample's next seed.

    Each call needs a new seed. With one seed, two random flips would always both happen, or both not happen.
    """
    seed = this_thread.sample_seed
    if seed is None or not is_random(op):
        return original(op, *inputs)
    this_thread.sample_seed = spread(seed, 0)[7]
    with generators.shared.lock:
        internals.forget_built_op(op)
        return under_seed(seed, original, op, *inputs)


def _varied(function: Any, keys: Iterator[int]) -> Any:
    """A copy in which each of the user's functions has a key of its own. MindSpore's ops may hold such functions."""
    if not internals.is_built_in(function):
        return _VariedFunction(function, next(keys))
    for name in ("transforms", "transform"):
        inner = getattr(function, name, None)
        if inner:
            function = copy.copy(function)
            setattr(
                function,
                name,
                [_varied(one, keys) for one in inner] if isinstance(inner, list) else _varied(inner, keys),
            )
    return function


def vary(found: list[tuple[Any, list[Any]]]) -> int | None:
    """Wrap the user's functions in the branches of a pipeline, and return the seed to build its ops with."""
    ours = [(cursor, stages) for cursor, stages in found if cursor is not None]
    seed = users_seed() if ours else None
    if seed is None:
        return None
    has_random_ops, key = False, 0
    for cursor, (first, *later) in ours:
        key = derive_key("ops", seed, *cursor.place())
        if isinstance(first, ds.GeneratorDataset) and hasattr(first.source, "__getitem__"):
            first.source = _VariedSource(first.source, key)
        keys = (derive_key(key, number) for number in itertools.count())
        for stage in later:
            if hasattr(stage, "operations"):
                has_random_ops |= any(map(is_random, stage.operations))
                stage.operations = [_varied(op, keys) for op in stage.operations]
            if getattr(stage, "per_batch_map", None):
                stage.per_batch_map = _varied(stage.per_batch_map, keys)
    if has_random_ops and len(ours) < len(found):  # MindSpore's own samplers need one seed on all shards.
        warn(
            "After ms.set_seed, this pipeline's random ops repeat in every epoch and on every shard. xsampler "
            "cannot prevent that while the pipeline is joined to a dataset with another sampler. Use "
            "batched_dataset(transform=[ops])."
        )
    return key % 2**32 if has_random_ops and len(ours) == len(found) else None
