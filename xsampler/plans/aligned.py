from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from ..algorithms.aligned_blocks import shuffled_blocks
from ..algorithms.constants import COST_BITS, WINDOW_BLOCKS
from ..algorithms.hashing import derive_key
from ..arguments import amounts, checked_align, checked_seed
from ..ragged import arange, starts_of
from ._parent import ParentPlan
from .base import Plan, checked_plan
from .batches import Batches, in_chunks
from .contract import Epoch
from .packed import Packed
from .rows import RowPlan
from .wrapping import check_one_for_each_sample, kept_traits


class Aligned(Plan):
    """Another plan's batches, whole, in an order in which no rank waits for another.

    Each window of `64 * align` batches is sorted by cost, and cut into blocks of `align`, which are then shuffled.
    The epoch's last window takes the batches that are left over too, and a short last batch stays the last.

    Args:
        plan: The plan that makes the batches. If it promises anything of their order, that is an error.
        align: The batches in each block of this many cost about the same. Pass the number of ranks.
        costs: The cost of each sample, such as its image tokens. A batch costs their sum, and a piece counts as its
            whole sample. For `Packed`, `Chunked` and blends of them, the default is each piece's squared length, which
            is the work of attention that skips other documents.
        seed: It decides the order of the blocks.

    >>> from xsampler import Sequential
    >>> batches = list(Aligned(Sequential(4, batch_size=1), 2, costs=[1, 9, 2, 8]).batches(epoch=0))
    >>> sorted(sorted(one + other) for one, other in (batches[:2], batches[2:]))
    [[0, 2], [1, 3]]
    """

    _keeps_indices = True
    _keeps_batches = True

    def __init__(self, plan: Plan, align: int, *, costs: Any = None, seed: int = 0) -> None:
        self.plan, self._seed, align = checked_plan(plan), checked_seed(seed), checked_align(align)
        _check_order_is_free(plan)
        if costs is None:
            self._costs = _squared_lengths(plan)
        else:
            costs = amounts("costs", costs).astype(np.float64) + 0.0
            check_one_for_each_sample(plan, "costs", costs, "Pass one cost for each sample.")
            # Sums of integers are the same on every platform.
            self._costs = np.ldexp(costs, COST_BITS - np.frexp(costs.max())[1]).astype(np.int64)
        self._by_span = costs is None
        super().__init__(
            "aligned",
            {"plan": plan, "align": align, "costs": costs, "seed": self._seed},
            num_batches=len(plan),
            batch_size=plan.batch_size,
            last_batch_size=plan.traits.last_batch_size,
            align=align,
            **kept_traits(plan),
        )

    def for_epoch(self, epoch: int) -> Epoch:
        inner, size = self.plan.open_epoch(epoch), WINDOW_BLOCKS * self.traits.align
        key, last = derive_key("aligned", self._seed, epoch * self.traits.shuffles), max(0, len(self) // size - 1)

        def span_of(window: int) -> np.ndarray:
            return np.arange(window * size, len(self) if window == last else (window + 1) * size, dtype=np.int64)

        @functools.lru_cache(2)  # A loader reads ahead of the loop, and both ask for batches.
        def order_of(window: int) -> np.ndarray:
            return self._in_blocks(inner, span_of(window), derive_key(key, window))

        def by_window(numbers: np.ndarray, values_of: Callable[[int], np.ndarray]) -> np.ndarray:
            windows, found = np.minimum(numbers // size, last), np.empty(len(numbers), dtype=np.int64)
            for window in np.unique(windows).tolist():
                found[windows == window] = values_of(window)[numbers[windows == window] - window * size]
            return found

        def holding(window: int, wanted: np.ndarray) -> np.ndarray:
            held = inner.holds(span_of(window), wanted)  # Most windows hold none, and need no sorting.
            return held[order_of(window) - window * size] if held.any() else held

        opened = Epoch(lambda numbers: inner.take(by_window(numbers, order_of)), digest=inner.digest)
        opened.search = lambda numbers, wanted: by_window(numbers, lambda window: holding(window, wanted)) > 0
        return opened

    def _in_blocks(self, inner: Epoch, numbers: np.ndarray, key: int) -> np.ndarray:
        """The inner plan's batches `numbers`, which are consecutive, in their new order."""
        ends_short = numbers[-1] == len(self) - 1 and self.traits.last_batch_size != self.batch_size
        first, count = int(numbers[0]), len(numbers) - int(ends_short)
        if count:
            costs = np.concatenate([self._costs_of(chunk) for chunk in in_chunks(inner.take, first, first + count)])
            numbers[:count] = first + np.argsort(costs, kind="stable")[shuffled_blocks(count, self.traits.align, key)]
        return numbers

    def _costs_of(self, batches: Batches) -> np.ndarray:
        costs = self._costs.take(batches.indices) if len(self._costs) else np.zeros(len(batches.indices), np.int64)
        if self._by_span and "span" in batches.fields:
            pairs = zip(batches.fields["span"], costs.tolist())
            costs = np.array([(span.stop - span.start) ** 2 if span else cost for span, cost in pairs], dtype=np.int64)
        return np.add.reduceat(costs, starts_of(batches.sizes))

    def _stand_ins(self, banned: np.ndarray) -> np.ndarray | None:
        return self.plan._stand_ins(banned)


def _check_order_is_free(plan: Plan) -> None:
    for promise in plan.traits.promises:
        if promise.name == "few files":
            raise ValueError(
                f'Aligned would move batches between the readers of {promise.plan}. That breaks the promise "few '
                'files". Use that plan without Aligned.'
            )
        if promise.run > 1:
            raise ValueError(
                f'Aligned would break the aligned blocks of {promise.plan}, and so the promise "{promise.name}". Build '
                f"{promise.plan} without align, or use it without Aligned."
            )
    if plan.traits.deals:
        raise ValueError(
            f"{type(plan).__name__} chooses which rank gets which batch, so Aligned cannot move its batches. Use that "
            "plan without Aligned."
        )


def _squared_lengths(plan: Plan) -> np.ndarray:
    """The default cost of each sample. It is empty if every draw has a span, so a large corpus takes no memory."""
    if isinstance(plan, Packed) and not plan.traits.fields:
        return np.minimum(plan._sample_lengths().astype(np.int64), plan._capacity) ** 2
    if isinstance(plan, RowPlan):
        return arange(0)
    if not isinstance(plan, ParentPlan):
        raise ValueError(
            f"Aligned does not know what the batches of {type(plan).__name__} cost. Pass costs, with a number for "
            "each sample, such as its length. If there is a Packed or Chunked inside it, put Aligned directly around "
            "that."
        )
    parts = list(map(_squared_lengths, plan.traits.children))
    costs = np.zeros(plan.dataset_size if any(map(len, parts)) else 0, dtype=np.int64)
    for offset, part in zip(plan._offsets, parts):
        own = costs[offset : offset + len(part)]
        np.maximum(own, part, out=own)
    return costs
