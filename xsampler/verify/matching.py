"""Comparing two traces, one step at a time."""

from __future__ import annotations

import collections
import itertools
import math
from typing import Dict

import numpy as np

from ..plans.contract import differences
from .columns import gap_between, how_they_differ, in_one_form, marks_from, same_samples
from .comparison import Comparison, Difference
from .trace_file import RankTrace, Record

Ranks = Dict[int, RankTrace]

_SAME_INDICES = "the indices are the same but"
_SAME_SAMPLES = "the samples are the same but"
_ONE_RUN = "only one run has this step"
_SAME_DATA = "the data is the same, but"


def compared(names: tuple[str, str], left: Ranks, right: Ranks, tolerance: float) -> Comparison:
    matching = _Matching(left, right, tolerance)
    agreed, found = 0, []
    for rank in sorted({*left, *right}):
        steps = list(itertools.zip_longest(*matching.records_of(rank)))
        for (one, two), following in zip(steps, [*steps[1:], (None, None)]):
            fault = matching.fault(one, two, following)
            if fault:
                kept = [record and record.first_indices for record in (one, two)]
                found.append(Difference(fault[0].epoch, rank, fault[0].step, kept[0], kept[1], fault[1]))
                break
            agreed += 1
    # One rank's data may change the loss of all. So within a step, the data comes first.
    difference = min(found, key=lambda at: (at.epoch, at.step, at.cause.startswith(_SAME_DATA), at.rank), default=None)
    return Comparison(names, agreed, difference, (*_notes(left, right, difference), *matching.notes()))


def _is_watched(*runs: Ranks) -> bool:
    """Whether any of the runs was recorded with no plan."""
    return not all(trace.header["plan"] for run in runs for trace in run.values())


def _notes(left: Ranks, right: Ranks, difference: Difference | None) -> list[str]:
    headers = [side.get(difference.rank if difference else 0, side[min(side)]).header for side in (left, right)]
    if difference:
        settings = [{**header, **header["plan"], "plan": None, "rank": None, "format": None} for header in headers]
        if _is_watched(left, right):
            settings = [{"world_size": header["world_size"]} for header in headers]
        text = differences(settings[0], settings[1], ("in the first", "in the second"))
        return [f"Their settings differ: {text}."] if text else []
    world_size = headers[0]["world_size"]
    return [f"Only {len(left)} of {world_size} ranks have a file."] if len(left) < world_size else []


class _Matching:
    """It remembers what it has let pass, to say so at the end."""

    def __init__(self, left: Ranks, right: Ranks, tolerance: float) -> None:
        self._runs, self._tolerance = (left, right), tolerance
        self._is_watched = _is_watched(left, right)
        self._one_sided: collections.Counter[str] = collections.Counter()
        self._logged_once: collections.Counter[str] = collections.Counter()
        self._types: dict[str, tuple[str, str]] = {}
        self._gaps: dict[str, float] = {}
        self._logged = [
            {name for trace in run.values() for record in trace.records for name in record.numbers or ()}
            for run in self._runs
        ]
        self._untrained = [dict(pair for own in run.values() for pair in own.untrained().items()) for run in self._runs]
        self._kept = 0
        self._same_epochs: dict[tuple[int, int], bool] = {}

    def records_of(self, rank: int) -> list[list[Record]]:
        """Both runs' steps. A run that was trained on the other's kept steps is compared only with those."""
        both = [run[rank].records if rank in run else [] for run in self._runs]
        for run, own, other in zip(self._runs, both, both[::-1]):
            if len(own) > len(other) > 0 and run[rank].header.get("keep") == len(other) and not other[0].digest:
                self._kept = len(other)
                return [records[: len(other)] for records in both]
        return both

    def fault(
        self, one: Record | None, two: Record | None, following: tuple[Record | None, ...]
    ) -> tuple[Record, str] | None:
        """The step to name and what differs, or None if the steps agree. `following` has each run's next step."""
        for own, other, untrained, name in zip((one, two), (two, one), self._untrained, ("first", "second")):
            if own and other and other.numbers and own.epoch in untrained:
                return own, f"the {name} run {untrained[own.epoch]}"
        if one and two and (self._is_watched or _place(one) == _place(two)):
            # The epochs of a watched run are only its passes. A port may train on the same steps in one long pass.
            cause = self._in_data(one, two)
            place = max(one, two, key=lambda record: record.epoch)
            if not cause:
                cause = self._in_numbers(one.numbers or {}, two.numbers or {})
                return (place, cause) if cause else None
        else:
            place = min(filter(None, (one, two)), key=lambda record: record[:3])
            places = " and the other at ".join(f"epoch {own.epoch}, step {own.step}," for own in (one, two) if own)
            cause = f"one is at {places[:-1]}" if one and two else _ONE_RUN
        for own, after, other, name in zip((one, two), following, (two, one), ("second", "first")):
            ends_epoch = own and own.step and (not after or after.epoch > own.epoch)
            if own and ends_epoch and (not other or _place(other) == (own.epoch + 1, 0) or self._alike(after, other)):
                return own, f"{_ONE_RUN}: the {name} run lacks the epoch's last batch"
        return place, cause

    def _alike(self, one: Record | None, two: Record) -> bool:
        if not one or (one.digest and two.digest):
            return bool(one and one.digest == two.digest)
        return bool(one.marks and two.marks) and self._same_marks([one], [two], in_order=True)

    def _in_data(self, one: Record, two: Record) -> str | None:
        if one.digest and two.digest:
            if one.digest == two.digest:
                return self._in_values(one, two, _SAME_INDICES)
            if one.indices and two.indices and one.indices != two.indices:
                return self._in_samples(one, two)
            what = "indices or fields" if one.first_indices == two.first_indices else "indices"
            return f"the batches, of {one.size} and {two.size} samples, hold other {what} (the first few are shown)"
        if not one.columns or not two.columns:
            return "one run recorded no indices, and the other no named columns, so nothing can be compared"
        if not (one.marks and two.marks):
            return self._in_values(one, two, "one run has no indices, and")
        cause = self._in_values(one, two, _SAME_SAMPLES)
        if not cause or self._same_marks([one], [two], in_order=True):
            return cause
        # Another order shows in the marks. Other values leave some column, or some pattern in one, as it was.
        samples = self._in_samples(one, two)
        pairs = [(one.columns[left], two.columns[right]) for left, right in self._pairs(one, two)]
        related = one.size == two.size and any(same_samples(*pair, self._tolerance) for pair in pairs)
        return cause if related and "another order" not in samples else samples

    def _in_samples(self, one: Record, two: Record) -> str:
        def same(left: list[Record], right: list[Record]) -> bool:
            if not (one.indices and two.indices):
                return self._same_marks(left, right)
            first, second = (sorted(index for own in side for index in own.indices or ()) for side in (left, right))
            return first == second

        if same([one], [two]):
            return "the batches hold the same samples in another order"
        epochs = one.epoch, two.epoch
        if epochs not in self._same_epochs:
            by_rank = map(self.records_of, {*self._runs[0], *self._runs[1]})
            runs = [list(itertools.chain(*side)) for side in zip(*by_rank)]
            in_epoch = [[own for own in run if own.epoch == epoch] for run, epoch in zip(runs, epochs)]
            self._same_epochs[epochs] = same(*in_epoch) or same(*runs)  # A port may have one long pass.
        if self._same_epochs[epochs] and one.size == two.size:
            return "the runs hold the same samples in another order"
        return f"the batches, of {one.size} and {two.size} samples, hold other samples"

    def _same_marks(self, left: list[Record], right: list[Record], in_order: bool = False) -> bool:
        first, second = (np.concatenate([marks_from(one.marks) for one in side]) for side in (left, right))
        if not in_order:
            first, second = np.sort(first), np.sort(second)
        slack = max(self._tolerance, 1e-6) * np.abs(first).mean()
        return len(first) == len(second) and bool((np.abs(first - second) <= slack).all())

    def _in_values(self, one: Record, two: Record, opening: str) -> str | None:
        left, right = _digests(one), _digests(two)
        if not left or not right:
            self._one_sided.update([""] if left or right else [])
            return None
        if "" not in left and "" not in right:
            return self._in_columns(one, two, opening)
        # Values with no name may be any of the other run's columns. Their type and shape do not count.
        common = set.union(*left.values()) & set.union(*right.values())
        if common:
            self._one_sided.update(name for side in (left, right) for name in side if not side[name] & common)
            return None
        if self._pairs(one, two):
            return self._in_columns(one, two, opening)
        return f"{opening} the recorded values are not, so the datasets differ" + (
            ". A tolerance needs both runs recorded by xsampler 0.3 or later, with the same names for their columns"
            if self._tolerance
            else ""
        )

    def _pairs(self, one: Record, two: Record) -> list[tuple[str, str]]:
        """Columns match by name. In a whole batch, whose names the user did not choose, the rest match by place."""
        pairs = [(name, name) for name in one.columns if name in two.columns]
        if one.marks or two.marks:
            rest = [[name for name in own.columns if (name, name) not in pairs] for own in (one, two)]
            for side, (whole, chosen) in enumerate([(one, two), (two, one)]):
                # Columns that the user chose may be any of the batch's, so those of other shapes are passed over.
                shapes = [chosen.columns[name].shape for name in rest[1 - side]]
                alike = [name for name in rest[side] if whole.columns[name].shape in shapes]
                if not chosen.marks and [whole.columns[name].shape for name in alike[: len(shapes)]] == shapes:
                    rest[side] = alike
            pairs += zip(*rest)
        return pairs

    def _in_columns(self, one: Record, two: Record, opening: str) -> str | None:
        pairs = self._pairs(one, two)
        if not pairs:
            return f"one run recorded the columns {list(one.columns)}, and the other {list(two.columns)}"
        for own, paired in zip((one, two), zip(*pairs)):
            self._one_sided.update(own.columns.keys() - set(paired))
        faults = []
        for names in pairs:
            name = names[1] if names[0].isdigit() else names[0]
            left, right = in_one_form(one.columns[names[0]], two.columns[names[1]])
            fault = how_they_differ(left, right, self._tolerance)
            if fault:
                faults.append(f"{_called(name)} {fault}")
                continue
            if left.type != right.type:
                self._types[name] = left.type, right.type
            if left.digest != right.digest:
                self._note_gap(_called(name), gap_between(left, right))
        return f"{opening} the datasets differ: {'; '.join(faults)}" if faults else None

    def _in_numbers(self, left: dict[str, float], right: dict[str, float]) -> str | None:
        if left and right and not set.intersection(*self._logged):
            return f"{_SAME_DATA} one run logged {list(left)}, and the other {list(right)}. Log under the same names"
        self._logged_once.update(left.keys() ^ right.keys())
        faults = []
        for name in (name for name in left if name in right):
            one, two = left[name], right[name]
            if not math.isclose(one, two, rel_tol=self._tolerance) and repr(one) != repr(two):
                digits = 7 if f"{one:.7g}" != f"{two:.7g}" else 17
                faults.append(f"{name!r} is {one:.{digits}g} in the first run and {two:.{digits}g} in the second")
            elif one != two and math.isfinite(one):
                self._note_gap(f"the logged {name!r}", abs(one - two) / max(abs(one), abs(two)))
        return f"{_SAME_DATA} the logged {'; '.join(faults)}" if faults else None

    def _note_gap(self, place: str, gap: float) -> None:
        self._gaps[place] = max(self._gaps.get(place, 0.0), gap)

    def notes(self) -> list[str]:
        return [
            *([f"Only the {self._kept:,} kept steps of each rank were compared."] if self._kept else []),
            *(
                f"Only one run recorded {_called(name)} in {steps:,} steps, so it was not compared."
                if name
                else f"Only one run recorded values in {steps:,} steps, so only their indices were compared."
                for name, steps in sorted(self._one_sided.items())
            ),
            *(
                f"Only one run logged {name!r} in {steps:,} steps, so it was not compared there."
                for name, steps in sorted(self._logged_once.items())
            ),
            *(f"In {_called(name)}, the types are {one} and {two}." for name, (one, two) in self._types.items()),
            *(f"In {place}, the largest gap accepted is about {gap:.0e}." for place, gap in self._gaps.items()),
        ]


def _place(record: Record) -> tuple[int, int]:
    return record.epoch, record.step


def _digests(record: Record) -> dict[str, set[str]]:
    if record.values_digest and not record.columns:
        return {"": {record.values_digest}}
    return {name: {column.digest, *column.brief[:1]} - {""} for name, column in record.columns.items()}


def _called(name: str) -> str:
    return f"column {name if name.isdigit() else repr(name)}" if name else "the recorded column"
