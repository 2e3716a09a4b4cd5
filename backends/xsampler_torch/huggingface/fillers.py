"""Weighting the Trainer's loss where an update is short or has fillers, so that it is the same on any processes."""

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
        loses = any(map(share.loses_samples, steps))
        if not loses and (
            not steps or steps.stop <= share.stop - share.layout.echo or share.tail in ("drop", "uneven")
        ):
            return read(iterator)  # type: ignore[no-any-return]
        weights = _weights(trainer, share, steps, loses)
        if all(weight == 1 for weight in weights) and not share.has_fillers and not loses:
            return read(iterator)  # type: ignore[no-any-return]
        batches = [_without_fillers(batch, share, step) for batch, step in zip(itertools.islice(iterator, size), steps)]
        _, tokens = read(iter([batch if weight else _unlabelled(batch) for batch, weight in zip(batches, weights)]))
        self._weights = weights if _takes_mean_of_steps(trainer, tokens) else [float(weight > 0) for weight in weights]
        return batches, None if tokens is None else tokens + (tokens == 0)

    @contextlib.contextmanager
    def weighting(self, trainer: Any) -> Iterator[None]:
        """Scale the next step's loss. The object is changed, because a user's subclass may have its own method."""
        if not self._weights:
            yield
            return
        weight, compute, own = self._weights.pop(0), trainer.compute_loss, vars(trainer).get("compute_loss")
        trainer.compute_loss = lambda *arguments, **options: compute(*arguments, **options) * weight
        try:
            yield
        finally:
            del trainer.compute_loss
            if own:
                trainer.compute_loss = own


def _weights(trainer: Any, share: Share, steps: range, loses: bool) -> list[float]:
    """The factor for this rank's loss in each step, if the Trainer takes the mean over the steps and the ranks.

    With `tail="even"`, the number of processes decides how the last batches are cut. So every sample gets the same
    weight, even on one process. So it does if the update `loses` samples to a ban, or if a real batch may hold fillers.
    Otherwise every real batch does.
    """
    layout = share.layout
    if loses or share.cuts_last_step or share.tail == "pad_full" or layout.merge > 1:
        own = [share.num_real(step) for step in steps]
        slots, total = map(sum, zip(*map(share.real_in_step, steps)))
        batches = slots / layout.merge
    else:
        ranks = [share.ranks_with_samples(step) for step in steps]
        own = [int(share.rank < count) for count in ranks]
        batches = total = sum(ranks)
    if hasattr(trainer, "current_gradient_accumulation_steps"):  # Old versions always divide by a full update.
        batches = layout.world_size * len(steps)
    return [count * batches / max(1, total) for count in own]


def _without_fillers(batch: Any, share: Share, step: int) -> Any:
    """Cut off a batch's fillers. If it should keep its size, and each token has a label, only hide their labels."""
    real, size = share.num_real(step), len(share.indices(step))
    if not 0 < real < size:
        return batch
    tensors = {k: value for k, value in batch.items() if torch.is_tensor(value)} if isinstance(batch, Mapping) else {}
    if not tensors or any(value.shape[:1] != (size,) for value in tensors.values()):
        raise ValueError(
            f"A batch has {size - real} fillers, but the collator does not give a row for each sample, so they cannot "
            'be cut off. Pass merge=1 and tail="even", and raise gradient_accumulation_steps instead. With a ban, also '
            "leave out dataloader_drop_last."
        )
    kinds = [(tensors[name].shape, tensors[name].dtype) for name in ("input_ids", "labels") if name in tensors]
    if share.keeps_size and len(kinds) == 2 and kinds[0] == kinds[1]:
        return _unlabelled(batch, real)
    return {**batch, **{name: value[:real] for name, value in tensors.items()}}


def _unlabelled(batch: Any, start: int = 0) -> Any:
    """The batch with no labels from one row on."""
    if not isinstance(batch, Mapping):
        return batch
    names = [name for name in ("labels", "shift_labels") if torch.is_tensor(batch.get(name))]
    labels = {name: batch[name].to(torch.int64, copy=True) for name in names}
    for value in labels.values():
        value[start:] = NO_LABEL
    return {**batch, **labels}


def _takes_mean_of_steps(trainer: Any, tokens: Any) -> bool:
    """Whether the Trainer divides the loss by a number of steps, and not by the update's tokens."""
    scaled = getattr(trainer, "loss_is_scaled_for_ga", None)
    if scaled is None:
        scaled = (trainer.model_accepts_loss_kwargs and tokens is not None) or trainer.compute_loss_func is not None
    return not scaled
