"""Batches that mix groups in set proportions: what Balanced does with classes and Mixture with datasets."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from ..frozen.draws import Draws
from ..frozen.hash_order import reshuffled_rows
from ..frozen.hashing import derive_key, digest, hashes
from ..frozen.lanes import Lanes
from ..frozen.rounding import Quotas
from ..inputs.arguments import checked_batch_size, checked_seed, choice
from ..ragged import arange
from ._proportions import Groups, weights_of
from .base import Plan, num_full_batches
from .batches import Batches
from .contract import Epoch, Objection

_NO_MERGE = Objection(
    "merge",
    "puts several sources in a batch of a pure Mixture. Pass merge=1, and accumulate gradients over steps instead.",
)


class MixedPlan(Plan):
    """With `pure`, a turn is a whole batch."""

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any],
        groups: Groups,
        batch_size: int,
        proportions: Any,
        num_batches: int | str | None,
        seed: int,
        pure: bool = False,
    ) -> None:
        batch_size, self._seed = checked_batch_size(batch_size), checked_seed(seed)
        self._groups, self._schedule = groups, proportions if callable(proportions) else None
        self._turn_size, self._width = (batch_size, 1) if pure else (1, batch_size)
        weights = weights_of(proportions(0) if self._schedule else proportions, groups)
        if isinstance(num_batches, str):
            choice("num_batches", num_batches, ["cover"])
            num_batches = self._batches_to_cover(weights)
        dataset_size = int(groups.sizes.sum())
        num_batches = num_full_batches(num_batches, dataset_size, batch_size)
        self._quotas = Quotas.split(num_batches * self._width, weights)
        described = ("a function, at first " if self._schedule else "") + f"#{_digest_of(weights)}"
        super().__init__(
            kind,
            {**arguments, "proportions": described, "seed": self._seed},
            dataset_size=dataset_size,
            num_batches=num_batches,
            batch_size=batch_size,
            repeats=bool(self._schedule or (self._quotas.ceilings() * self._turn_size > groups.sizes).any()),
            objections=[_NO_MERGE] * (pure and len(groups.sizes) > 1),
        )

    def for_epoch(self, epoch: int) -> Epoch:
        key, groups = derive_key("mixed", self._seed), self._groups
        quotas, chosen = self._quotas, ""
        if self._schedule:
            weights = self._scheduled_weights(epoch)
            quotas, chosen = Quotas.split(len(self) * self._width, weights), _digest_of(weights)
        per_epoch = None if self._schedule else quotas.floors.astype(np.int64) * self._turn_size
        totals = quotas.draw(key, epoch)
        exact = (totals % len(self) == 0) | (totals < len(self))
        per_batch = -(-totals // len(self)) * self._turn_size
        draws = Draws(groups.sizes, groups.members, key, epoch, per_batch, exact, per_epoch)
        lanes = Lanes(totals, self._width, key, epoch)
        mixing_key = derive_key(key, epoch, "mixing")

        def take(numbers: np.ndarray) -> Batches:
            turns = lanes.take(numbers)
            if self._turn_size > 1:
                indices = draws.in_turns(turns.groups, turns.numbers, self._turn_size)
            else:
                indices = draws(turns.groups.reshape(-1), turns.numbers.reshape(-1))
            if lanes.repeats_groups:  # Otherwise no group comes twice in a batch, and the groups are already shuffled.
                places = reshuffled_rows(hashes(mixing_key, numbers), self._width)
                places += arange(len(numbers))[:, None] * self._width
                indices = indices.take(places)
            return Batches.of_rows(indices.reshape(len(numbers), -1))

        return Epoch(take, digest=chosen)

    def _batches_to_cover(self, weights: np.ndarray) -> int:
        if self._schedule:
            raise ValueError('num_batches="cover" needs fixed proportions, not a function. Pass a number of batches.')
        used = weights > 0
        turns = (-(-self._groups.sizes[used] // self._turn_size)).astype(object)
        return int((-(-turns * weights.sum() // (weights[used] * self._width))).max())

    def _scheduled_weights(self, epoch: int) -> np.ndarray:
        assert self._schedule
        try:
            weights, again = (weights_of(self._schedule(epoch), self._groups) for _ in range(2))
        except ValueError as error:
            raise ValueError(f"In epoch {epoch}: {error}") from error
        if not np.array_equal(weights, again):
            raise ValueError(f"proportions gave two answers for epoch {epoch}. Make it depend on the epoch alone.")
        return weights


def _digest_of(weights: np.ndarray) -> str:
    return digest(",".join(map(str, weights)))
