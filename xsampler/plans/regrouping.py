from __future__ import annotations

import abc
import functools
from typing import Any, Mapping

import numpy as np

from ..arguments import MAX_BATCH_SIZE, integer
from ..ragged import arange
from .base import Plan, checked_fields, checked_plan
from .batches import Batches
from .contract import Epoch
from .joining import take_to_join
from .promises import check_change, no_regrouping
from .wrapping import kept_traits


class RegroupingPlan(Plan):
    """A plan that moves another plan's samples between its batches.

    It keeps that plan's traits, fields and digest, but not its promises or its `align`. If it would break a promise, it
    raises or warns. A subclass calls `__init__` and writes `regroup`.

    Args:
        kind: A name for the rule.
        plan: The inner plan, which becomes the attribute `plan`.
        arguments: Everything else that decides the batches, for the fingerprint. The window is added to them.
        window: How many consecutive batches are regrouped together. The default is the whole epoch.
        traits: New values for any other argument of `Plan`. The number of batches can change only without a window.
    """

    _keeps_indices = True
    _keeps_promises = False

    def __init__(
        self,
        kind: str,
        plan: Plan,
        arguments: Mapping[str, Any] | None = None,
        *,
        window: int | None = None,
        **traits: Any,
    ) -> None:
        self.plan = checked_plan(plan)
        if window is not None:
            window = integer("window", window, 1, MAX_BATCH_SIZE // (plan.batch_size or 1))
        self._window = window
        check_regroupable(plan, type(self).__name__)
        sizes = {"num_batches": len(plan), "batch_size": plan.batch_size}
        if traits.get("batch_size", plan.batch_size) == plan.batch_size:
            sizes["last_batch_size"] = plan.traits.last_batch_size
        super().__init__(
            kind,
            {"plan": plan, **(arguments or {}), **({"window": window} if window else {})},
            **{**kept_traits(plan), **sizes, **traits},
        )
        if window and len(self) != len(plan):
            raise ValueError(f"With window={window}, each window keeps its number of batches. Leave num_batches out.")

    @abc.abstractmethod
    def regroup(self, batches: Batches, epoch: int, window: int) -> Batches:
        """Return new batches, made with `batches.at`, from the inner plan's batches in this window of this epoch."""

    def for_epoch(self, epoch: int) -> Epoch:
        inner, size = self.plan.open_epoch(epoch), self._window or max(len(self), len(self.plan))

        @functools.lru_cache(2)  # A loader reads ahead of the loop, and both ask for batches.
        def window(number: int) -> Any:
            first = number * size
            numbers = first + arange(min(size, len(self.plan) - first))
            if self._window and self.plan.batch_size is None:
                batches = take_to_join(inner.take, numbers, np.zeros_like(numbers), "window", size)
            else:
                batches = inner.take(numbers)
            regrouped, wanted = self.regroup(batches, epoch, number), min(size, len(self) - first)
            if len(regrouped.sizes) != wanted:
                raise ValueError(f"{type(self).__name__}.regroup gave {len(regrouped.sizes)} batches. Give {wanted}.")
            return checked_fields(regrouped, type(self).__name__, self.traits.fields).selector()

        def take(numbers: np.ndarray) -> Batches:
            return Batches.gathered(numbers // size, lambda number, rows: window(number)(numbers[rows] % size))

        return Epoch(take, digest=inner.digest)


def check_regroupable(plan: Plan, regrouper: str) -> None:
    dealing = [no_regrouping(type(plan).__name__)] * plan.traits.deals
    check_change([*plan.traits.objections, *dealing], {"regroup": (regrouper, 0)})


def samples_in_epoch(plan: Plan, regrouper: str) -> int:
    """For a plan that cuts the samples again. It must know their number, to have one length in every epoch."""
    if plan.batch_size is None or plan.traits.last_batch_size is None:
        check_regroupable(plan, regrouper)  # A broken promise explains more.
        raise ValueError(
            f"{regrouper} needs a plan with one batch size, and the batches of {type(plan).__name__} vary. Wrap a "
            "plan such as Shuffled, Weighted or RepeatFactor."
        )
    return (len(plan) - 1) * plan.batch_size + plan.traits.last_batch_size


def samples_at(epoch: Epoch, batch_size: int, places: np.ndarray, sizes: np.ndarray) -> Batches:
    """New batches from these places among an epoch's samples. Only the batches that hold them are computed."""
    own, inside = np.divmod(places, batch_size)
    own, which = np.unique(own, return_inverse=True)
    return epoch.take(own).at(which * batch_size + inside, sizes)
