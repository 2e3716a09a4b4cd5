"""The libraries' global random generators, which users' datasets draw from. xsampler's own streams never use them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import random
import sys
import threading
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np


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
        "python": Generator(0, random.seed, random.getstate, random.setstate),
        "numpy": Generator(1, np.random.seed, _numpy_state, np.random.set_state),
    }
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    if torch is not None:  # `torch.manual_seed` would seed the cards too, and takes 150 microseconds.
        found["torch"] = Generator(2, torch.manual_seed, torch.get_state, torch.set_state)
    return found


def _mindspore() -> Generator | None:
    """The backend's hooks give each op its own seed. We import it here, so that no sample depends on other imports."""
    if "mindspore.dataset" not in sys.modules:
        return None
    generator: Generator = importlib.import_module("xsampler_mindspore.dataset_seed").GENERATOR
    return generator


@functools.lru_cache(maxsize=None)
def _opencv() -> Generator | None:
    """OpenCV's state cannot be read. So a number is drawn from it, and afterwards that number seeds it again."""
    try:
        cv2 = importlib.import_module("cv2")
    except ImportError:
        return None

    def drawn() -> int:
        return int(cv2.randu(np.zeros((1, 1), dtype=np.int32), 0, 2**31 - 1).item())

    return Generator(4, lambda seed: cv2.setRNGSeed(seed >> 1), drawn, cv2.setRNGSeed)


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Keep other threads out, and put the generators' states back afterwards. A block inside another costs little."""
    with shared.lock:
        if shared.borrowed:
            yield
            return
        generators = [one for one in (*with_states().values(), _mindspore(), _opencv()) if one]
        states, shared.borrowed = [one.get_state() for one in generators], generators
        try:
            yield
        finally:
            shared.borrowed = []
            for generator, state in zip(generators, states):
                generator.set_state(state)


def seed_all(seeds: Sequence[int]) -> None:
    """Give each generator a seed of its own. Call it inside `borrowed`."""
    for generator in shared.borrowed:
        generator.seed(seeds[generator.number])


def seed_worker(seeds: Sequence[int]) -> None:
    """Seed a new worker process, which has the same states as all others that were forked from its parent."""
    for generator in filter(None, (*with_states().values(), _opencv() if "cv2" in sys.modules else None)):
        generator.seed(seeds[generator.number])
