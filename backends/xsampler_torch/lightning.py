"""For Lightning 2.2 and later. Only this module imports it."""

from __future__ import annotations

import sys
from typing import Any

from xsampler.backend import BaseStream, require

from . import internals
from .accumulation import check_accumulation
from .data_loader import DataLoader

__all__ = ["SamplerCallback"]

# Lightning comes under two names, and a Trainer takes only the callbacks of its own.
_ONLY_OLD_NAME = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
_Callback: Any = require("pytorch_lightning" if _ONLY_OLD_NAME else "lightning.pytorch", "lightning").Callback


class SamplerCallback(_Callback):  # type: ignore[misc]
    """Makes a resume of `xsampler_torch.DataLoader` exact where Lightning's own is not.

    If `trainer.estimated_stepping_batches` has been read, Lightning never loads the loaders' saved states. And with
    several loaders, it starts a short one again from where it was resumed, not from the epoch's start. With
    `batches_per_update`, this callback also renumbers the epoch's steps after a resume on other devices.
    """

    def on_train_start(self, trainer: Any, module: Any) -> None:
        internals.load_forgotten_states(trainer)
        samplers = internals.training_samplers(trainer)
        streams = [one for one in samplers if isinstance(one, BaseStream) and one.batches_per_update]
        for stream in streams if trainer.lightning_module.automatic_optimization else ():
            check_accumulation(stream, "accumulate_grad_batches", trainer.accumulate_grad_batches)
        if streams and len(streams) == len(samplers):
            internals.renumber_batches(trainer, max(streams, key=lambda one: one.steps_per_epoch).start_step)
        self.on_train_epoch_start(trainer, module)  # Lightning does not call this hook for a resumed epoch.

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        for loader in internals.cycled_loaders(trainer):
            if isinstance(loader, DataLoader):
                loader.cycles = True
