"""For Lightning 2.2 and later. Only this module imports it."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from xsampler.backend import BaseStream, Position, require

from . import trainer_internals as internals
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
    `batches_per_update`, this callback also renumbers the epoch's steps after a resume on other devices. And it keeps
    batches that Lightning has taken but not trained on out of a checkpoint, as after a crash in `training_step`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._starts: dict[DataLoader, _Start] = {}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        internals.catch_up(trainer, _own_loaders(trainer))
        samplers = internals.training_samplers(trainer)
        streams = [one for one in samplers if isinstance(one, BaseStream) and one.batches_per_update]
        for stream in streams if trainer.lightning_module.automatic_optimization else ():
            check_accumulation(stream, "accumulate_grad_batches", trainer.accumulate_grad_batches)
        if streams and len(streams) == len(samplers):
            internals.renumber_batches(trainer, max(streams, key=lambda one: one.steps_per_epoch).start_step)
        self.on_train_epoch_start(trainer, module)  # Lightning does not call this hook for a resumed epoch.
        self._note_starts(trainer)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        cycled = internals.cycled_loaders(trainer)
        for loader in _own_loaders(trainer):
            loader.cycles, loader.has_callback = loader.cycles or loader in cycled, True

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        self._note_starts(trainer)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if not self._starts or "loops" not in checkpoint or not internals.holds_untrained_batches(trainer.fit_loop):
            return
        self._note_starts(trainer)
        done = internals.batches_processed(trainer)
        since = done - max(start.processed for start in self._starts.values())
        done -= internals.forget_unfinished_update(trainer, checkpoint, most=since)
        for loader, start in self._starts.items():
            share = loader.stream.share(start.position)
            step = share.start + done - start.processed
            if loader.cycles and step >= share.stop:
                share, step = share.at(start.position.epoch_start()), (step - share.stop) % share.length
            internals.replace_state(trainer, checkpoint, loader, share.state_before(min(step, share.stop)))

    def teardown(self, *_: Any, **__: Any) -> None:
        self._starts = {}

    def _note_starts(self, trainer: Any) -> None:
        starts = {}
        for loader in _own_loaders(trainer):
            bookmark, old = loader.stream.bookmark, self._starts.get(loader)
            new = _Start(bookmark.position, bookmark.restores, internals.batches_processed(trainer))
            same = old is not None and (old.position.epoch, old.restores) == (new.position.epoch, new.restores)
            starts[loader] = old if old and same else new
        self._starts = starts


class _Start(NamedTuple):
    """Where a loader began this epoch, and how many steps Lightning had trained by then."""

    position: Position
    restores: int
    processed: int


def _own_loaders(trainer: Any) -> list[DataLoader]:
    return [loader for loader in internals.training_loaders(trainer) if isinstance(loader, DataLoader)]
