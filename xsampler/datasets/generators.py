"""The libraries' global random generators, which users' datasets draw from. xsampler's own streams never use them."""

from __future__ import annotations

import functools
import importlib
import os
import random
import sys
import threading
from typing import Any, Callable, Iterable, NamedTuple, Sequence, TypeVar

import numpy as np

from ..algorithms.op_seeds import of_collate, usable
from ..algorithms.seeds import MINDSPORE, NUMPY, OPENCV, PYTHON, TORCH, opencv_seed, spread

_Result = TypeVar("_Result")


class Generator(NamedTuple):
    number: int  # which of a sample's seeds it gets, whatever other libraries are imported
    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


class _Shared:
    """The generators belong to the whole process, so threads take turns with them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.borrowed: list[Generator] = []
        self.borrower: int | None = None  # the thread


shared = _Shared()
if hasattr(os, "register_at_fork"):  # The thread that holds the lock does not exist in the child.
    os.register_at_fork(after_in_child=functools.partial(_Shared.__init__, shared))


def _numpy_state() -> Any:
    """`set_state` reads the 624 words one by one, which is much faster from a list."""
    state: Any = np.random.get_state()
    return (state[0], state[1].tolist(), *state[2:]) if isinstance(state, tuple) else state


def with_states() -> dict[str, Generator]:
    """The generators whose state can be saved and put back."""
    found = {
        "python": Generator(PYTHON, random.seed, random.getstate, random.setstate),
        "numpy": Generator(NUMPY, np.random.seed, _numpy_state, np.random.set_state),
    }
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    if torch is not None:  # `torch.manual_seed` would seed the cards too, and takes 150 microseconds.
        found["torch"] = Generator(TORCH, torch.manual_seed, torch.get_state, torch.set_state)
    return found


# `xsampler_mindspore` puts a generator of its own here, which gives each op a seed, and hides it from other threads.
from_backends: dict[str, Generator] = {}
# It also keeps the seeds of MindSpore's ops in a thread's own object, which it lists here.
of_each_thread: list[threading.local] = []


def _mindspore() -> Generator | None:
    """`ds.config.set_seed` would seed Python and NumPy too, so this uses the object below it."""
    config = getattr(sys.modules.get("mindspore.dataset.core.config"), "_config", None)
    if config is None or "mindspore" in from_backends:
        return from_backends.get("mindspore")
    return Generator(MINDSPORE, lambda seed: config.set_seed(usable(seed)), config.get_seed, config.set_seed)


@functools.lru_cache(maxsize=None)
def _opencv() -> Generator | None:
    """OpenCV's state cannot be read. So a number is drawn from it, and afterwards that number seeds it again."""
    try:
        cv2 = importlib.import_module("cv2")
    except ImportError:
        return None

    def drawn() -> int:
        return int(cv2.randu(np.zeros((1, 1), dtype=np.int32), 0, 2**31 - 1).item())

    return Generator(OPENCV, lambda seed: cv2.setRNGSeed(opencv_seed(seed)), drawn, cv2.setRNGSeed)


def while_borrowed(call: Callable[[], _Result], *, imports_opencv: bool = True) -> _Result:
    """Keep other threads out, and put the generators' states back afterwards. A call inside another costs little."""
    with shared.lock:
        if shared.borrowed:
            return call()
        opencv = _opencv() if imports_opencv or "cv2" in sys.modules else None
        generators = [one for one in (*with_states().values(), _mindspore(), opencv) if one]
        restore = saved(generators)

        def borrowing() -> _Result:
            shared.borrowed, shared.borrower = generators, threading.get_ident()
            return call()

        def put_back() -> None:
            shared.borrowed, shared.borrower = [], None
            restore()

        return surely_undone(borrowing, put_back)


def saved(generators: Iterable[Generator]) -> Callable[[], None]:
    """A function that gives these generators the states that they have now."""
    before = [(one, one.get_state()) for one in generators]

    def put_back() -> None:
        for generator, state in before:
            generator.set_state(state)

    return put_back


def while_collating(first_seed: int, collate: Callable[[], _Result]) -> _Result:
    """Call with the generators seeded for the batch whose first draw has this seed, and then put their states back."""

    def seeded() -> _Result:
        seed_all(spread(of_collate(first_seed), 0))
        return collate()

    return while_borrowed(seeded, imports_opencv=False)


def states() -> list[Any]:
    """The states that can be saved, in a form that `==` compares."""
    found = [one.get_state() for one in with_states().values()]
    return [state.tolist() if hasattr(state, "tolist") else state for state in found]


def surely_undone(call: Callable[[], _Result], undo: Callable[[], None]) -> _Result:
    """Like `try … finally`, but Ctrl-C cannot cut the undoing short. `undo` may be called twice."""
    try:
        try:
            return call()
        finally:
            undo()
    except BaseException:
        undo()
        raise


def seed_all(seeds: Sequence[int]) -> None:
    """Give each generator a seed of its own. Call it inside `while_borrowed`."""
    for generator in shared.borrowed:
        generator.seed(seeds[generator.number])


def seed_worker(seeds: Sequence[int]) -> None:
    """Seed a new worker process, which has the same states as all others that were forked from its parent."""
    for generator in filter(None, (*with_states().values(), _opencv() if "cv2" in sys.modules else None)):
        generator.seed(seeds[generator.number])
