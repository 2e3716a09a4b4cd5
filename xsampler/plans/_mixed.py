"""Batches that mix groups in set proportions: what Balanced does with classes and Mixture with datasets."""

from __future__ import annotations

from typing import Any, Mapping

from ..algorithms import mixing_v1, mixing_v2
from ..algorithms.hashing import derive_key
from ..algorithms.rounding import Quotas
from ..arguments import checked_batch_size, checked_seed, integer
from ._allotments import Allotments, Proportions, weights_digest
from ._proportions import Groups
from .base import Plan, num_full_batches
from .batches import Batches
from .contract import Epoch
from .promises import EVERY_CHANGE, Promise


class MixedPlan(Plan):
    """A batch has `batch_size` turns of one sample each. With `pure`, it is one turn of `batch_size` samples."""

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any],
        groups: Groups,
        batch_size: int,
        proportions: Any,
        num_batches: int | str | None,
        seed: int,
        version: int | None,
        pure: bool = False,
    ) -> None:
        batch_size, seed = checked_batch_size(batch_size), checked_seed(seed)
        self._version = checked_version(version)
        self._version_is_default = version is None
        self._groups, self._key = groups, derive_key("mixed", seed)
        self._turn_size, self._width = (batch_size, 1) if pure else (1, batch_size)
        proportions = self._proportions = Proportions(proportions, groups)
        if isinstance(num_batches, str):
            num_batches = -(-proportions.turns_to_cover(num_batches, self._turn_size) // self._width)
        dataset_size = int(groups.sizes.sum())
        num_batches = num_full_batches(num_batches, dataset_size, batch_size)
        self._allotments = Allotments(
            proportions, num_batches * self._width, self._key, -(-groups.sizes // self._turn_size)
        )
        drawn = self._allotments.quotas.ceilings() * self._turn_size
        promise = Promise("proportions", groups.noun, only_warns=EVERY_CHANGE)
        if pure:
            promise = Promise("one key", groups.noun, only_warns=("merge",))
        super().__init__(
            kind,
            {**arguments, "proportions": proportions.described, "seed": seed, **version_argument(self._version)},
            dataset_size=dataset_size,
            num_batches=num_batches,
            batch_size=batch_size,
            repeats=bool(proportions.schedule or (drawn > groups.sizes).any()),
            promises=[promise] * (len(groups.sizes) > 1 and (pure or batch_size > 1)),
            dataset_parts=groups.sizes.tolist() if groups.members is None else (),
        )
        self._carries_over = bool(((drawn > 0) & (drawn + batch_size <= groups.sizes)).any())

    def for_epoch(self, epoch: int) -> Epoch:
        sizes, members = self._groups.sizes, self._groups.members
        if self._version == 1:
            quotas, chosen = self._allotments.quotas, ""
            if self._proportions.schedule:
                weights = self._proportions.scheduled(epoch)
                quotas, chosen = Quotas.split(len(self) * self._width, weights), weights_digest(weights)
            shape = len(self), self._width, self._turn_size
            rows = mixing_v1.mixed(sizes, members, quotas, bool(chosen), shape, self._key, epoch)
        else:
            allotment, chosen = self._allotments.of_epoch(epoch)
            rows = mixing_v2.mixed(sizes, members, allotment, len(self), self._turn_size, self._key, epoch)
        return Epoch(lambda numbers: Batches.of_rows(rows(numbers)), digest=chosen)


def checked_version(version: Any) -> int:
    return 2 if version is None else integer("version", version, 1, 2)


def version_argument(version: int) -> dict[str, int]:
    """For the fingerprint. Version 1 was released without this argument."""
    return {"version": version} if version > 1 else {}
