from __future__ import annotations

from typing import Any

from .checkpoint import State
from .pieces import Part
from .share import Share


class Snapshot:
    """A share's answers for one step. A pickled step holds this, since a plan may be large, or hold a lambda."""

    def __init__(self, share: Share, index: int) -> None:
        self.position, self.rank, self.layout = share.position, share.rank, share.layout
        self.earlier_steps = share.earlier_steps
        self.stop = share.stop
        self._update = share.update_of(index), share.ends_update(index)
        # On many ranks the list is long, and a program that does not speak of updates should not pay for it.
        self._update_indices = share.update_indices(index) if self.layout.ramp or self.layout.world_size == 1 else None
        self._settings, self._consumed = share.settings(), share.consumed_before(index)
        self._indices, self._num_real = share.indices(index), share.num_real(index)
        self._seeds, self._parts = share.seeds(index), share.parts(index)
        self._state = share.state_after(index)

    def settings(self) -> dict[str, Any]:
        return self._settings

    def consumed_before(self, index: int) -> int:
        return self._consumed

    def indices(self, index: int) -> list[int]:
        return list(self._indices)

    def seeds(self, index: int) -> list[int]:
        return list(self._seeds)

    def parts(self, index: int) -> list[Part]:
        return list(self._parts)

    def num_real(self, index: int) -> int:
        return self._num_real

    def update_of(self, index: int) -> int:
        return self._update[0]

    def ends_update(self, index: int) -> bool:
        return self._update[1]

    def update_indices(self, index: int) -> list[int]:
        if self._update_indices is None:
            raise ValueError(
                "A copy of a step has update_indices only if the sampler has batches_per_update. Pass that option, or "
                "read them before you pickle the step."
            )
        return list(self._update_indices)

    def state_after(self, index: int) -> State:
        return dict(self._state)
