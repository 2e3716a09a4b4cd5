"""A state of the global generators for each rank that an audit runs.

In a real job each rank is a process with generators of its own. An audit runs all ranks in one process, so it keeps a
state for each rank. Otherwise it could not see that all ranks use the same seed, and a sampler that relies on that
would look broken.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..algorithms.hashing import derive_key
from ..datasets.generators import with_states


class GlobalRandomness:
    """One rank's state, which starts unlike any other rank's."""

    def __init__(self, rank: int) -> None:
        self._seed = derive_key("audit", rank) % 2**32
        self._states: dict[str, Any] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        callers = {name: generator.get_state() for name, generator in with_states().items()}
        for name, generator in with_states().items():
            if name in self._states:
                generator.set_state(self._states[name])
            else:
                generator.seed(self._seed)
        try:
            yield
        finally:
            for name, generator in with_states().items():
                self._states[name] = generator.get_state()
                generator.set_state(callers.get(name, self._states[name]))
