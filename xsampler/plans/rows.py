"""What the plans that fill rows of tokens share, and how a collator learns the rows' shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import MAX_PACKED_TOKENS, integer
from .base import Plan, checked_plan
from .batches import Batches
from .zipped import Zipped


class RowPlan(Plan):
    """A plan whose batches fit in rows of one length."""

    def _set_shape(self, max_tokens: Any, rows: Any) -> None:
        self._capacity = integer("max_tokens", max_tokens, 1, MAX_PACKED_TOKENS)
        self._rows = integer("rows", rows, 1, MAX_PACKED_TOKENS // self._capacity)

    @property
    def tokens_per_batch(self) -> int:
        """`rows * max_tokens`."""
        return self._rows * self._capacity


def row_shape(plan: Plan) -> tuple[int, int]:
    """The `rows` and `max_tokens` that hold any batch of `Packed`, of `Chunked`, or of a plan made of those."""
    if isinstance(checked_plan(plan), RowPlan):
        return plan._rows, plan._capacity  # type: ignore[attr-defined]
    if not plan.traits.children or not plan._keeps_promises:
        raise ValueError(f"{type(plan).__name__} does not fill rows of tokens. Use Packed or Chunked.")
    rows, widths = zip(*map(row_shape, plan.traits.children))
    if len(set(widths)) > 1:
        raise ValueError(f"The children have rows of {sorted(set(widths))} tokens. Give them all one max_tokens.")
    return sum(rows) if isinstance(plan, Zipped) else max(rows), widths[0]


def fills_rows(plan: Plan) -> bool:
    """Whether `row_shape` knows this plan."""
    try:
        return bool(row_shape(plan))
    except ValueError:
        return False


def piece_lengths(batches: Batches, lengths: np.ndarray) -> np.ndarray:
    """The tokens of each draw: those of its span, or else of its whole sample."""
    own: np.ndarray = lengths[batches.indices].astype(np.float64)
    for place, span in enumerate(batches.fields.get("span", ())):
        if span is not None:
            own[place] = span.stop - span.start
    return own
