"""Keeping torch's global generator the same in a resumed run as in an unbroken one.

Opening a loader draws its workers' seed from that generator. A run that is resumed inside an epoch opens the loader
once more than the unbroken run. With persistent workers, only the first opening draws, so every resumed run draws once
more. In both cases we lend the loader another generator while it opens.
"""

from __future__ import annotations

import weakref
import zlib
from typing import Any

import torch
from torch.utils.data import DataLoader

from xsampler.backend import Feed

_BORROWERS: weakref.WeakSet[Any] = weakref.WeakSet()


def lend(loader: Any, feed: Feed) -> None:
    """Call this before a loader draws."""
    if not isinstance(loader, DataLoader) or loader.generator is not None:
        return
    share = feed.stream.share(feed.position_of_pass())
    restores = getattr(loader, "next_iter_state", None)  # StatefulDataLoader does so only once it is open.
    if loader.persistent_workers or share.start or restores:
        # The global state may stay the same for a whole run, so the workers' seed also depends on the place.
        place = repr((share.plan.fingerprint, share.rank, *share.position)).encode()
        seed = zlib.crc32(bytes(torch.get_rng_state().tolist()) + place)
        loader.generator = torch.Generator().manual_seed(seed)
        _BORROWERS.add(loader)


def take_back() -> None:
    """Call this when a loader asks for its first batch."""
    while _BORROWERS:
        _BORROWERS.pop().generator = None
