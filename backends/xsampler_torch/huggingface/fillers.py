"""Keeping filler batches out of the Trainer's loss, so that an epoch's last update is the same on any processes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping
from typing import Any, Callable, Iterator

import torch

from xsampler.backend import NO_LABEL, Share


class Fillers:
    """Follows the Trainer through its epochs, which it reads one update at a time.

    Attributes:
        resumed_at: The step at which the next epoch begins.
    """

    def __init__(self) -> None:
        self.resumed_at = self._step = 0
        self._iterator: Iterator[Any] | None = None
        self._weights: list[float] = []

    def read_update(
        self, trainer: Any, share: Share, iterator: Iterator[Any], size: int, read: Callable[[Iterator[Any]], Any]
    ) -> tuple[list[Any], Any]:
        """An update's batches and its number of tokens. `read` is the Trainer's way to find those."""
        if iterator is not self._iterator:
            self._iterator, self._step, self.resumed_at = iterator, self.resumed_at, 0
        steps = range(self._step, min(self._step + size, share.stop))
        self._step, self._weights = steps.stop, []
        ranks = [share.ranks_with_samples(step) for step in steps]
        if not share.has_fillers or min(ranks, default=share.layout.world_size) == share.layout.world_size:
            return read(iterator)  # type: ignore[no-any-return]
        batches, real = list(itertools.islice(iterator, size)), [share.rank < count for count in ranks]
        _, tokens = read(iter([batch if is_real else _unlabelled(batch) for batch, is_real in zip(batches, real)]))
        weight = share.layout.world_size * len(steps) / sum(ranks) if _takes_mean_of_steps(trainer, tokens) else 1.0
        self._weights = [weight * is_real for is_real in real]
        return batches, None if tokens is None else tokens + (tokens == 0)

    @contextlib.contextmanager
    def weighting(self, trainer: Any) -> Iterator[None]:
        """Scale the next step's loss. The object is changed, because a user's subclass may have its own method."""
        if not self._weights:
            yield
            return
        weight, compute, own = self._weights.pop(0), trainer.compute_loss, vars(trainer).get("compute_loss")
        if not hasattr(trainer, "current_gradient_accumulation_steps"):  # Old versions always divide by a full update.
            weight = bool(weight)
        trainer.compute_loss = lambda *arguments, **options: compute(*arguments, **options) * weight
        try:
            yield
        finally:
            del trainer.compute_loss
            if own:
                trainer.compute_loss = own


def _unlabelled(batch: Any) -> Any:
    if not isinstance(batch, Mapping):
        return batch
    names = [name for name in ("labels", "shift_labels") if torch.is_tensor(batch.get(name))]
    return {**batch, **{name: torch.full_like(batch[name], NO_LABEL, dtype=torch.int64) for name in names}}


def _takes_mean_of_steps(trainer: Any, tokens: Any) -> bool:
    """Whether the Trainer divides the loss by a number of steps, and not by the update's tokens."""
    scaled = getattr(trainer, "loss_is_scaled_for_ga", None)
    if scaled is None:
        scaled = (trainer.model_accepts_loss_kwargs and tokens is not None) or trainer.compute_loss_func is not None
    return not scaled
