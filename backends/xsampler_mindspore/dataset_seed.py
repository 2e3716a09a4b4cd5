"""MindSpore's dataset seed, with a value of our own for one thread.

A C++ op can be seeded only through that seed, which belongs to the whole process. Samplers and `.shuffle` read it too,
so a pipeline that saw our value would take a wrong shard. Therefore our value is kept on the thread. It becomes the
process's seed only while MindSpore builds an op, under a lock that all other readers and writers take too.
"""

from __future__ import annotations

import os
import threading
from typing import Any, Callable

import mindspore.dataset as ds

from xsampler.system import generators

from . import internals

_UNSET = 5489  # The dataset seed has this value when no seed is set.
_IN_DEBUG_MODE = 1  # MindSpore sets this one when it builds a pipeline in debug mode, and none is set.


class _ThisThread(threading.local):
    seed: int | None = None  # stands in for the process's seed
    sample_seed: int | None = None  # the one that `Seeded` gave to the sample now being loaded
    next_seed: int | None = None  # for the next random op that is called directly


class _Process:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.hidden: int | None = None  # the user's seed, while one of ours is in its place

    def forked(self) -> None:
        """The thread that would put the user's seed back, and free the lock, does not exist in the child."""
        if self.hidden is not None:
            internals.set_dataset_seed(self.hidden)
        self.lock, self.hidden = threading.RLock(), None


this_thread, process = _ThisThread(), _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.forked)


def users_seed() -> int | None:
    """The user's dataset seed, or None. Without a seed, MindSpore's ops are random already."""
    seed = int(ds.config.get_seed())
    return seed if seed != _UNSET else _IN_DEBUG_MODE if internals.is_debugging() else None


def usable(seed: int) -> int:
    return seed + (seed == _UNSET)


def under_seed(seed: int | None, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function that reads the process's seed. With None, it reads the user's."""
    with process.lock:
        if seed is None:
            return call(*arguments, **options)
        before, hidden = internals.dataset_seed(), process.hidden
        try:
            process.hidden = before if hidden is None else hidden
            internals.set_dataset_seed(seed)
            return call(*arguments, **options)
        finally:
            internals.set_dataset_seed(before)
            process.hidden = hidden


def read_seed(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return under_seed(this_thread.seed, original, *arguments, **options)


def set_seed(original: Callable[..., Any], config: Any, seed: int) -> None:
    """The user's code sets a seed. The ops that it calls next use that one, unless it only put the sample's back."""
    this_thread.next_seed = seed if seed == this_thread.sample_seed else None
    if this_thread.seed is None:
        under_seed(None, original, config, seed)
    else:
        this_thread.seed = seed


def set_all_seeds(original: Callable[..., Any], seed: int) -> None:
    """`ds.config.set_seed` seeds Python and NumPy too. A thread that has borrowed those would undo that."""
    if this_thread.seed is None:
        with generators.shared.lock:
            original(seed)
    else:
        original(seed)


def _borrow() -> tuple[int | None, ...]:
    state = this_thread.seed, this_thread.sample_seed, this_thread.next_seed
    this_thread.seed = int(ds.config.get_seed())
    return state


def _seed_sample(seed: int) -> None:
    this_thread.seed = this_thread.sample_seed = this_thread.next_seed = usable(seed)


def _give_back(state: tuple[int | None, ...]) -> None:
    this_thread.seed, this_thread.sample_seed, this_thread.next_seed = state


GENERATOR = generators.Generator(3, _seed_sample, _borrow, _give_back)
