from __future__ import annotations

import abc
from typing import Any, Mapping

import numpy as np

from .base import Plan, checked_plan
from .batches import Batches
from .contract import Epoch, Traits
from .promises import check_change, objections_of


class WrappingPlan(Plan):
    """A plan that rewrites each batch of another, and keeps that plan's traits, dealing and digest.

    A subclass calls `__init__` and writes `rewrite`. To move samples between batches, see `RegroupingPlan`.

    Args:
        kind: A name for the rule.
        plan: The inner plan, which becomes the attribute `plan`.
        arguments: Everything else that decides the batches, for the fingerprint.
        growth: How many times as large each batch becomes, or None if the new sizes vary.
        dataset_size: The number of samples that the new indices refer to, if that changes.
        traits: New values for `shuffles`, `repeats`, `knows_size` or `align`, and further `promises`,
            `objections` and `fields`.
    """

    _keeps_batches = True

    def __init__(
        self,
        kind: str,
        plan: Plan,
        arguments: Mapping[str, Any] | None = None,
        *,
        growth: int | None = 1,
        dataset_size: int | None = None,
        **traits: Any,
    ) -> None:
        self.plan = checked_plan(plan)
        inner = plan.traits
        kept = {**kept_traits(plan), "align": inner.align}
        if dataset_size:
            kept.update(dataset_size=dataset_size, dataset_parts=())
        if growth and growth > 1:
            self._check_growth(inner)
        super().__init__(
            kind,
            {"plan": plan, **(arguments or {})},
            num_batches=len(plan),
            batch_size=growth and plan.batch_size and plan.batch_size * growth,
            last_batch_size=growth and inner.last_batch_size and inner.last_batch_size * growth,
            **{**kept, **traits},
        )

    def _check_growth(self, inner: Traits) -> None:
        name = type(self).__name__
        rows = [one for one in inner.promises if one.name == "rows that fit" and "repeat" in one.only_warns]
        # Too many rows are never right. Where the promise lets them pass, they still stop a fresh run.
        self._faults += tuple(
            f"{name} {one.reason}" for promise in rows for one in objections_of(promise) if one.option == "repeat"
        )
        check_change([one for one in inner.objections if one.fatal or not rows], {"repeat": (name, 0)})

    @abc.abstractmethod
    def rewrite(self, batches: Batches, epoch: int, numbers: np.ndarray) -> Batches:
        """Return new batches in place of `batches`, which are the inner plan's batches `numbers` of this epoch."""

    def for_epoch(self, epoch: int) -> Epoch:
        inner = self.plan.open_epoch(epoch)
        return Epoch(
            lambda numbers: self.rewrite(inner.take(numbers), epoch, numbers), deal=inner.deal, digest=inner.digest
        )


def kept_traits(plan: Plan) -> dict[str, Any]:
    """The arguments of `Plan` that stay true however a plan's samples are arranged."""
    names = ("shuffles", "repeats", "knows_size", "dataset_parts")
    return {"dataset_size": plan.dataset_size, **{name: getattr(plan.traits, name) for name in names}}


def check_one_for_each_sample(plan: Plan, name: str, entries: np.ndarray, way_out: str) -> None:
    """Raise unless `entries` has one entry for each of the plan's samples.

    It may have more if the plan only guessed its size.
    """
    spare = len(entries) - plan.dataset_size
    if spare < 0 or (spare > 0 and plan.traits.knows_size):
        raise ValueError(
            f"{name} has {len(entries)} entries, but the plan is over {plan.dataset_size} samples. {way_out}"
        )
