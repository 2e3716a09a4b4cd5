"""How many turns each class, source or child gets in each epoch, and how many it has had before."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.hashing import digest
from ..algorithms.mixing_v2 import Allotment, FixedAllotments
from ..algorithms.rounding import Quotas, exact_weights
from ..arguments import choice
from ._proportions import MAX_SCHEDULED_EPOCH, Groups, Stages, amounts_of


class Proportions:
    """The `proportions` argument: fixed weights, or a *schedule* that gives them for each epoch.

    Attributes:
        first: The weights of epoch 0.
        described: Short text for a fingerprint.
    """

    def __init__(self, proportions: Any, groups: Groups) -> None:
        self._groups, self.schedule = groups, proportions if callable(proportions) else None
        amounts = amounts_of(proportions(0) if self.schedule else proportions, groups)
        self.first = exact_weights(amounts)
        self._recent = (amounts, self.first) if self.schedule else None
        self.described = ("a function, at first " if self.schedule else "") + f"#{weights_digest(self.first)}"
        for epoch in proportions.first_epochs if isinstance(proportions, Stages) else ():
            self.scheduled(epoch)  # A mistake in a late stage must not wait until the training gets there.

    def scheduled(self, epoch: int) -> np.ndarray:
        """The schedule's weights for an epoch. While its answer stays the same, they are the same array."""
        assert self.schedule
        try:
            weights, again = (self._weights_of(self.schedule(epoch)) for _ in range(2))
        except ValueError as error:
            raise ValueError(f"In epoch {epoch}: {error}") from error
        if weights is not again and not np.array_equal(weights, again):
            raise ValueError(f"proportions gave two answers for epoch {epoch}. Make it depend on the epoch alone.")
        return weights

    def _weights_of(self, answer: Any) -> np.ndarray:
        amounts, recent = amounts_of(answer, self._groups), self._recent
        if recent is None or amounts.dtype != recent[0].dtype or (amounts != recent[0]).any():
            recent = self._recent = amounts, exact_weights(amounts)
        return recent[1]

    def turns_to_cover(self, num_batches: str, turn_size: int) -> int:
        """For `num_batches="cover"`: the turns that an epoch needs to use up every group that is in use."""
        choice("num_batches", num_batches, ["cover"])
        if self.schedule:
            raise ValueError('num_batches="cover" needs fixed proportions, not a function. Pass a number of batches.')
        used = self.first > 0
        turns = (-(-self._groups.sizes[used] // turn_size)).astype(object)
        return int((-(-turns * self.first.sum() // self.first[used])).max())


class Allotments:
    """`total` turns in each epoch, divided by the proportions.

    A group that has had `turns_to_cover` turns is used up, and its count starts from 0 in the next epoch. If that
    argument is None, the counts never start again. They are then Python integers, which cannot overflow.
    """

    def __init__(self, proportions: Proportions, total: int, key: int, turns_to_cover: np.ndarray | None) -> None:
        self._proportions, self._total, self._key, self._to_cover = proportions, total, key, turns_to_cover
        self.quotas = Quotas.split(total, proportions.first)
        self._fixed = FixedAllotments(self.quotas, key, turns_to_cover)
        self._recent: list[tuple[int, Allotment, str]] = []  # Two, because a parent looks ahead and then comes back.

    def of_epoch(self, epoch: int) -> tuple[Allotment, str]:
        """The epoch's allotment, and a digest of all that a schedule has chosen up to it."""
        return self._scheduled(epoch) if self._proportions.schedule else (self._fixed.of_epoch(epoch), "")

    def _scheduled(self, epoch: int) -> tuple[Allotment, str]:
        if epoch > MAX_SCHEDULED_EPOCH:
            raise ValueError(
                f"Epoch {epoch} is past the limit of {MAX_SCHEDULED_EPOCH:,} for proportions that are a function, "
                "because the function is asked about every earlier epoch. "
                "Give the plan that has the function a larger num_batches, so that it has fewer epochs."
            )
        zeros = np.zeros(len(self.quotas.floors), dtype=object if self._to_cover is None else np.int64)
        start, split = (-1, Allotment(zeros, zeros, zeros), ""), None
        known = [start, *(state for state in self._recent if state[0] <= epoch)]
        reached, (turns, before, since), chosen = max(known, key=lambda state: state[0])
        for next_epoch in range(reached + 1, epoch + 1):
            before = before + turns
            if self._to_cover is not None:
                used_up = before >= self._to_cover
                before, since = np.where(used_up, 0, before), np.where(used_up, next_epoch, since)
            weights = self._proportions.scheduled(next_epoch)
            if split is None or split[0] is not weights:  # Most schedules keep one answer for many epochs.
                split = weights, Quotas.split(self._total, weights), weights_digest(weights)
            turns, chosen = split[1].draw(self._key, next_epoch), digest(chosen, split[2])
        self._recent = [*self._recent[-1:], (epoch, Allotment(turns, before, since), chosen)]
        return Allotment(turns, before, since), chosen


def weights_digest(weights: np.ndarray) -> str:
    return digest(",".join(map(str, weights)))
