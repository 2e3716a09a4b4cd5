"""mmengine's Runner saves no sampler, and only sets its epoch. But its MessageHub is saved, so our state goes there."""

from __future__ import annotations

import contextlib
import sys
import weakref
from typing import Any, Iterator

from xsampler.backend import BaseStream

_KEY = "xsampler"
_STARTED: weakref.WeakSet[BaseStream] = weakref.WeakSet()


@contextlib.contextmanager
def following_runner(sampler: BaseStream, epoch: int) -> Iterator[None]:
    """Wraps `set_epoch`. If a Runner calls it, first restore a resumed run's state, and then note the new state."""
    hub = _hub_of(sampler, epoch)
    if hub and sampler not in _STARTED:
        if hub.get_info("iter"):
            _restore(sampler, hub.get_info(_KEY))
        _STARTED.add(sampler)
    yield
    if hub:
        hub.update_info(_KEY, sampler.checkpoint())


def _hub_of(sampler: BaseStream, epoch: int) -> Any:
    """The Runner's hub, if the sampler's class is registered with mmengine and the Runner begins this epoch."""
    if "mmengine.runner" not in sys.modules:
        return None
    mmengine = sys.modules["mmengine"]
    registries = [mmengine.DATA_SAMPLERS, *mmengine.DATA_SAMPLERS.children.values()]
    if not any(type(sampler) in registry.module_dict.values() for registry in registries):
        return None
    hub = mmengine.MessageHub.get_current_instance()
    return hub if hub.get_info("loop_stage") == "train" and hub.get_info("epoch") == epoch else None


def _restore(sampler: BaseStream, state: Any) -> None:
    if state is None:  # Only a run with the old defaults has left no state.
        sampler.set_plan(sampler.plan.take_over({}, {}))
        state = sampler.checkpoint()
    try:
        sampler.restore(state)
    except ValueError as error:
        raise ValueError(
            "The Runner resumes a checkpoint from another plan. The error above says what differs. To go on exactly, "
            "put the plan back as it was. To start a new run from these weights, use load_from with resume=False."
        ) from error
