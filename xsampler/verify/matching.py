"""Comparing two traces' records, one step at a time."""

from __future__ import annotations

import collections

from .columns import gap_between, how_they_differ
from .trace_file import Record

_SAME_INDICES = "the indices are the same but"


class Matching:
    """It remembers what it has let pass, to say so at the end."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._one_sided: collections.Counter[str] = collections.Counter()
        self._types: dict[str, tuple[str, str]] = {}
        self._gaps: dict[str, float] = {}

    def cause(self, one: Record | None, two: Record | None) -> str | None:
        """What differs, or None if the steps agree."""
        if one is None or two is None:
            return "only one run has this step"
        if (one.epoch, one.step) != (two.epoch, two.step):
            return f"one is at epoch {one.epoch}, step {one.step}, and the other at epoch {two.epoch}, step {two.step}"
        if one.digest != two.digest:
            what = "indices or fields" if one.first_indices == two.first_indices else "indices"
            return f"the batches, of {one.size} and {two.size} samples, hold other {what} (the first few are shown)"
        left, right = _digests(one), _digests(two)
        if not left or not right:
            self._one_sided.update([""] if left or right else [])
            return None
        if "" not in left and "" not in right:
            return self._in_columns(one, two)
        # Values with no name may be any of the other run's columns. Their type and shape do not count.
        common = set(left.values()) & set(right.values())
        if common:
            self._one_sided.update(name for side in (left, right) for name in side if side[name] not in common)
            return None
        if "" in one.columns and "" in two.columns:
            return self._in_columns(one, two)
        return f"{_SAME_INDICES} the recorded values are not, so the datasets differ" + (
            ". A tolerance needs both runs recorded by xsampler 0.3 or later, with the same names for their columns"
            if self._tolerance
            else ""
        )

    def _in_columns(self, one: Record, two: Record) -> str | None:
        names = [name for name in one.columns if name in two.columns]
        if not names:
            return f"one run recorded the columns {list(one.columns)}, and the other {list(two.columns)}"
        self._one_sided.update(one.columns.keys() ^ two.columns.keys())
        faults = []
        for name in names:
            left, right = one.columns[name], two.columns[name]
            fault = how_they_differ(left, right, self._tolerance)
            if fault:
                faults.append(f"{_called(name)} {fault}")
                continue
            if left.type != right.type:
                self._types[name] = left.type, right.type
            if left.digest != right.digest:
                self._gaps[name] = max(self._gaps.get(name, 0.0), gap_between(left, right))
        return f"{_SAME_INDICES} the datasets differ: {'; '.join(faults)}" if faults else None

    def notes(self) -> list[str]:
        return [
            *(
                f"Only one run recorded {_called(name)} in {steps:,} steps, so it was not compared."
                if name
                else f"Only one run recorded values in {steps:,} steps, so only their indices were compared."
                for name, steps in sorted(self._one_sided.items())
            ),
            *(f"In {_called(name)}, the types are {one} and {two}." for name, (one, two) in self._types.items()),
            *(f"In {_called(name)}, the largest gap accepted is about {gap:.0e}." for name, gap in self._gaps.items()),
        ]


def _digests(record: Record) -> dict[str, str]:
    if record.values_digest:
        return {"": record.values_digest}
    return {name: column.digest for name, column in record.columns.items()}


def _called(name: str) -> str:
    return f"column {name!r}" if name else "the recorded column"
