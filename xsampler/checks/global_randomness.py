"""The global generators that users' samplers draw from. xsampler's own streams never touch them.

In a real job each rank is a process with generators of its own. An audit runs all ranks in one process, so it keeps a
state for each: else one seed on every rank would go unseen, and a sampler that relies on it would look broken.
"""

from __future__ import annotations

import contextlib
import random
import sys
from typing import Any, Callable, Iterator

import numpy as np

from ..frozen.hashing import derive_key


class GlobalRandomness:
    """One rank's state, which starts unlike any other rank's."""

    def __init__(self, rank: int) -> None:
        self._seed = derive_key("audit", rank) % 2**32
        self._states: dict[str, Any] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        callers = {name: get() for name, (_, get, _) in _generators().items()}
        for name, (seed, _, put) in _generators().items():
            if name in self._states:
                put(self._states[name])
            else:
                seed(self._seed)
        try:
            yield
        finally:
            for name, (_, get, put) in _generators().items():
                self._states[name] = get()
                put(callers.get(name, self._states[name]))


def _generators() -> dict[str, tuple[Callable[..., Any], ...]]:
    """For each, the functions that seed it, get its state and set its state."""
    found: dict[str, tuple[Callable[..., Any], ...]] = {
        "python": (random.seed, random.getstate, random.setstate),
        "numpy": (np.random.seed, np.random.get_state, np.random.set_state),
    }
    torch = sys.modules.get("torch")
    if torch:
        found["torch"] = (torch.default_generator.manual_seed, torch.get_rng_state, torch.set_rng_state)
    return found
