"""For Lightning 2.2 and later. Only this module imports it."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from xsampler.backend import Position, State, require

from . import trainer_internals as internals
from .accumulation import check_accumulation
from .data_loader import DataLoader

__all__ = ["SamplerCallback"]

_KEY = "xsampler"
# Lightning comes under two names, and a Trainer takes only the callbacks of its own.
_ONLY_OLD_NAME = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
_Callback: Any = require("pytorch_lightning" if _ONLY_OLD_NAME else "lightning.pytorch", "lightning").Callback


class SamplerCallback(_Callback):  # type: ignore[misc]
    """Makes a resume exact where Lightning's own is not.

    It saves the state of a sampler in torch's own DataLoader. It loads the loaders' states if
    `trainer.estimated_stepping_batches` has been read, after which Lightning never does. With several loaders, it lets
    a short `xsampler_torch.DataLoader` start again from the epoch's start, and not from where it was resumed. It
    renumbers the epoch's steps after a resume on other devices. And it keeps batches that Lightning has taken but not
    trained on out of a checkpoint, as after a crash in `training_step`. If `max_steps` or `max_time` has stopped an
    epoch, the resumed run finishes it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._starts: dict[Any, _Start] = {}
        self._states: list[State] = []
        self._place = 0, 0

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        self._states = checkpoint.get(_KEY, [])
        if trainer.state.fn == "fit":
            internals.correct_ended_epoch(checkpoint, self._states)
        self._place = internals.place_in(checkpoint)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        samplers = list(map(internals.sampler_of, _own_loaders(trainer)))
        internals.catch_up(trainer, samplers, self._states, self._place)
        for sampler in samplers if trainer.lightning_module.automatic_optimization else ():
            check_accumulation(sampler, "accumulate_grad_batches", trainer.accumulate_grad_batches)
        if len(samplers) == len(internals.training_loaders(trainer)):
            longest = max(samplers, key=lambda one: one.steps_per_epoch)
            if longest.epoch <= trainer.current_epoch:
                internals.renumber_batches(trainer, longest.start_step if longest.epoch == trainer.current_epoch else 0)
        self.on_train_epoch_start(trainer, module)  # Lightning does not call this hook for a resumed epoch.

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        cycled = internals.cycled_loaders(trainer)
        for loader in _own_loaders(trainer):
            if isinstance(loader, DataLoader):
                loader.cycles |= loader in cycled
                loader.has_callback = True
            elif loader in cycled and internals.sampler_of(loader).start_step:
                raise RuntimeError(
                    "Lightning would cycle over only the rest of the shorter loader. Make it an "
                    "xsampler_torch.DataLoader, or use one loader with a Zipped plan."
                )
        self._note_starts(trainer)

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        self._note_starts(trainer)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if not self._starts or "loops" not in checkpoint:
            return
        self._note_starts(trainer)
        done = internals.batches_processed(trainer)
        since = done - max(start.processed for start in self._starts.values())
        done -= internals.forget_unfinished_update(trainer, checkpoint, most=since)
        cycled, checkpoint[_KEY] = internals.cycled_loaders(trainer), []
        for loader, start in self._starts.items():
            share = internals.sampler_of(loader).share(start.position)
            step = share.start + done - start.processed
            if loader in cycled and step >= share.stop:
                share, step = share.at(start.position.epoch_start()), (step - share.stop) % share.length
            checkpoint[_KEY].append(share.state_before(min(step, share.stop)))
            if isinstance(loader, DataLoader) and internals.holds_untrained_batches(trainer.fit_loop):
                internals.replace_state(trainer, checkpoint, loader, checkpoint[_KEY][-1])

    def teardown(self, *_: Any, **__: Any) -> None:
        self._starts = {}
        self._states = []

    def _note_starts(self, trainer: Any) -> None:
        starts = {}
        for loader in _own_loaders(trainer):
            feed, old = internals.sampler_of(loader).feed, self._starts.get(loader)
            new = _Start(feed.position, feed.jumps, internals.batches_processed(trainer))
            same = old is not None and (old.position.epoch, old.jumps) == (new.position.epoch, new.jumps)
            starts[loader] = old if old and same else new
        self._starts = starts


class _Start(NamedTuple):
    """Where a loader began this epoch, and how many steps Lightning had trained by then."""

    position: Position
    jumps: int
    processed: int


def _own_loaders(trainer: Any) -> list[Any]:
    """The training loaders that are built on one of our samplers."""
    return [loader for loader in internals.training_loaders(trainer) if internals.sampler_of(loader) is not None]
