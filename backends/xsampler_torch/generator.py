"""Keeping torch's global generator the same in a resumed run as in an unbroken one.

Opening a loader draws its workers' seed from that generator. A run that is resumed inside an epoch opens the loader
once more than the unbroken run. With persistent workers, only the first opening draws, so every resumed run draws once
more. In both cases we take the draw back.
"""

from __future__ import annotations

import torch

_before_opening: list[torch.Tensor] = []  # the generator's state, if a loader is being opened


def note() -> None:
    """Call this when a loader may be about to draw. It may be called again afterwards."""
    if not _has_drawn_once():
        _before_opening[:] = [torch.get_rng_state()]


def opened(take_back: bool) -> None:
    """Call this when the loader asks for its first batch."""
    if take_back and _has_drawn_once():
        torch.set_rng_state(_before_opening[0])
    _before_opening.clear()


def _has_drawn_once() -> bool:
    if not _before_opening:
        return False
    twin = torch.Generator()
    twin.set_state(_before_opening[0])
    torch.empty((), dtype=torch.int64, device="cpu").random_(generator=twin)
    return torch.equal(twin.get_state(), torch.get_rng_state())
