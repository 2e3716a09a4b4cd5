from __future__ import annotations

import json
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algorithms.hashing import derive_key, digest
from ..algorithms.scale_cycles import Cuts, scales_of_blocks
from ..arguments import (
    MAX_SAMPLES,
    MAX_SCALES,
    batch_sizes_by,
    checked_align,
    checked_seed,
    listed,
    real,
    shown,
    unwrapped,
)
from ..ragged import ranges
from .base import Plan, checked_plan
from .batches import Batches, as_objects
from .contract import Epoch
from .promises import Objection, Promise
from .regrouping import check_regroupable, samples_at, samples_in_epoch
from .wrapping import kept_traits

_NO_DROP = Objection(
    "drop",
    "does not drop the short batches of MultiScale's last block, because its batches vary in size. If your model needs "
    "full batches, skip those steps on every rank.",
)


class MultiScale(Plan):
    """Another plan's batches, with an image size for each aligned block. The dataset reads it from `draw.scale`.

    The scales come about equally often, in a new order each epoch.

    Args:
        plan: The plan that chooses the samples.
        scales: Numbers, or tuples such as `(height, width)`. List a scale twice to get it twice as often.
        batch_size: A dict with a size for each scale. The plan's samples are then cut again, and none is lost or added.
            The batches of the last block may be smaller. Without it, the plan's batches and promises stay as they are.
        align: The batches in each block of this many have one scale. Pass the number of ranks to give a step one scale.
        seed: It decides the order of the scales.

    >>> from xsampler import Sequential
    >>> plan = MultiScale(Sequential(5, batch_size=2), [320, 640], batch_size={320: 4, 640: 1})
    >>> sorted((batch[0].scale, len(batch)) for batch in plan.batches(epoch=0))
    [(320, 4), (640, 1)]
    """

    def __init__(
        self, plan: Plan, scales: Any, *, batch_size: Mapping[Any, int] | None = None, align: int = 1, seed: int = 0
    ) -> None:
        self.plan, scales = checked_plan(plan), checked_scales(scales)
        self._align, self._seed, inner = checked_align(align), checked_seed(seed), plan.traits
        if "scale" in inner.fields:
            raise ValueError("The plan has a scale already. Use one MultiScale, with tuples as its scales.")
        self._scales = as_objects(scales)
        arguments = {"plan": plan, "scales": f"{len(scales)} values #{digest(json.dumps(scales))}"}
        self._keeps_batches = self._keeps_promises = batch_size is None
        self._cuts = None
        if batch_size is None:
            common = int(np.gcd(align, inner.align)) if min(align, inner.align) > 1 else max(align, inner.align)
            shape: dict[str, Any] = {"num_batches": len(plan), "batch_size": plan.batch_size, "align": common}
            shape["last_batch_size"] = inner.last_batch_size
        else:
            total, sizes = samples_in_epoch(plan, type(self).__name__), _sizes_by_scale(batch_size, scales)
            check_regroupable(plan, f"{type(self).__name__} with batch_size")
            self._cuts, arguments["sizes"] = Cuts(total, sizes, self._align), sizes
            shape = {"num_batches": self._cuts.num_batches, "batch_size": None, "align": align}
            shape["objections"] = [_NO_DROP] * self._cuts.ends_short
            if total < int(sizes.sum()) * self._align and np.ptp(sizes):
                self._faults += (
                    f"An epoch of {total:,} samples is too short for a block of every scale, which takes "
                    f"{int(sizes.sum()) * self._align:,}. Pass fewer scales, smaller batches or a longer plan.",
                )
        several = len(set(scales)) > 1
        super().__init__(
            "multi_scale",
            {**arguments, "align": self._align, "seed": self._seed},
            **{**kept_traits(plan), **shape, "shuffles": inner.shuffles or several},
            promises=[Promise("one key", "scales", self._align)] * several,
            fields=["scale"],
        )

    def for_epoch(self, epoch: int) -> Epoch:
        inner, key = self.plan.open_epoch(epoch), derive_key("multi_scale", self._seed, epoch)

        def take(numbers: np.ndarray) -> Batches:
            scales, batches = self._cut_again(inner, numbers, key) if self._cuts else self._kept(inner, numbers, key)
            return batches.with_fields(scale=self._scales[np.repeat(scales, batches.sizes)])

        return Epoch(take, deal=inner.deal, digest=inner.digest)

    def _kept(self, inner: Epoch, numbers: np.ndarray, key: int) -> tuple[np.ndarray, Batches]:
        blocks = numbers // self._align
        if len(self) % self._align or self.traits.last_batch_size != self.batch_size:
            blocks[blocks == (len(self) - 1) // self._align] = 0  # The last block's fillers come from the first.
        return scales_of_blocks(blocks, len(self._scales), key), inner.take(numbers)

    def _cut_again(self, inner: Epoch, numbers: np.ndarray, key: int) -> tuple[np.ndarray, Batches]:
        assert self._cuts and self.plan.batch_size
        scales, starts, sizes = self._cuts.take(numbers, key)
        return scales, samples_at(inner, self.plan.batch_size, ranges(starts, sizes), sizes)


def checked_scales(scales: Any) -> list[Any]:
    scales = listed("scales", scales)
    if len(scales) > MAX_SCALES:
        raise ValueError(f"scales has {len(scales):,} entries, past the limit of {MAX_SCALES:,}. Pass fewer.")
    return [_scale(f"scales[{place}]", unwrapped(scale)) for place, scale in enumerate(scales)]


def _scale(name: str, scale: Any) -> Any:
    scale = scale.tolist() if isinstance(scale, np.ndarray) else scale
    if isinstance(scale, (list, tuple)) and scale:
        return tuple(_number(name, side) for side in scale)
    return _number(name, scale)


def _number(name: str, value: Any) -> float:
    number = real(name, value, 0, MAX_SAMPLES)
    return int(value) if isinstance(value, numbers.Integral) else number


def _sizes_by_scale(batch_size: Any, scales: list[Any]) -> np.ndarray:
    if not isinstance(batch_size, Mapping):
        raise TypeError(
            f"batch_size must be a dict by scale, got {shown(batch_size)}. Give one size to the inner plan."
        )
    return batch_sizes_by("scale", scales, batch_size)
