"""MindSpore's dataset seed, with a value of our own for one thread.

A C++ op can be seeded only through that seed, which belongs to the whole process. Samplers and `.shuffle` read it too,
so a pipeline that saw our value would take a wrong shard. Therefore our value is kept on the thread. It becomes the
process's seed only while MindSpore builds an op, under a lock that all other readers and writers take too.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any, Callable

import mindspore.dataset as ds

from xsampler.backend import generators, op_seeds

from . import internals

_IN_DEBUG_MODE = 1  # MindSpore sets this one when it builds a pipeline in debug mode, and none is set.


class _ThisThread(threading.local):
    seed: int | None = None  # stands in for the process's seed
    next_seed: int | None = None  # for the next random op that is called directly


class _Process:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.hidden: int | None = None  # the user's seed, while one of ours is in its place
        self.sample_seed: int | None = None  # that of the one thread which is inside `Seeded`
        self.is_forked = False
        self.is_forked_loader = False  # Whether this is a forked worker of `batched_dataset`.

    def forked(self) -> None:
        """The thread that would put the user's seed back, and free the lock, does not exist in the child."""
        if self.hidden is not None:
            internals.set_dataset_seed(self.hidden)
        self.lock, self.hidden, self.sample_seed = threading.RLock(), None, None
        self.is_forked = True


UNGUARDED: weakref.WeakSet[Any] = weakref.WeakSet()  # the live, sharded pipelines that read the seed without the lock
this_thread = _ThisThread()
process = _Process()
generators.of_each_thread.append(this_thread)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.forked)


def users_seed() -> int | None:
    """The user's dataset seed, or None. Without a seed, MindSpore's ops are random already."""
    seed = int(ds.config.get_seed())
    return seed if seed != op_seeds.UNSET else _IN_DEBUG_MODE if internals.is_debugging() else None


def under_seed(seed: int | None, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function that reads the process's seed. With None, it reads the user's."""
    with process.lock:
        if seed is None:
            return call(*arguments, **options)
        before, hidden = internals.dataset_seed(), process.hidden
        if UNGUARDED and before not in (op_seeds.UNSET, seed):
            raise RuntimeError(
                "Another open pipeline has a SubsetRandomSampler or a WeightedRandomSampler. These read the dataset "
                "seed at any moment, so they may get the one that xsampler sets for a random op, and their shards "
                "would then overlap. Give that pipeline an xsampler_mindspore.Sampler, with the plan Remapped or "
                "Weighted."
            )

        def seeded() -> Any:
            process.hidden = before if hidden is None else hidden
            internals.set_dataset_seed(seed)
            return call(*arguments, **options)

        def put_back() -> None:
            internals.set_dataset_seed(before)
            process.hidden = hidden

        return generators.surely_undone(seeded, put_back)


def read_seed(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return under_seed(this_thread.seed, original, *arguments, **options)


def run_op(original: Callable[..., Any], *arguments: Any) -> Any:
    """A dataset inside `Seeded` may hand its ops to a pool of threads. They get the sample's seed too."""
    helps = this_thread.seed is None and process.sample_seed is not None and internals.is_helper_thread()
    return under_seed(process.sample_seed if helps else this_thread.seed, original, *arguments)


def set_seed(original: Callable[..., Any], config: Any, seed: int) -> None:
    """The user's code sets a seed. The ops that it calls next use that one, unless it only put the sample's back."""
    this_thread.next_seed = seed if seed == process.sample_seed and this_thread.seed is not None else None
    if this_thread.seed is None and generators.shared.borrower != threading.get_ident():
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


def _state() -> tuple[int | None, ...]:
    return this_thread.seed, process.sample_seed, this_thread.next_seed


def _seed_sample(seed: int) -> None:
    this_thread.seed = process.sample_seed = this_thread.next_seed = op_seeds.usable(seed)


def _give_back(state: tuple[int | None, ...]) -> None:
    this_thread.seed, process.sample_seed, this_thread.next_seed = state


GENERATOR = generators.Generator(op_seeds.SLOT, _seed_sample, _state, _give_back)
