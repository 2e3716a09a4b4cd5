from __future__ import annotations

import bisect
import itertools
import json
import os
from typing import Any

import numpy as np

from ..data.values import array_digest
from ..frozen.hashing import digest
from ..inputs.arguments import shown, unwrapped
from ..inputs.texts import as_array
from ..stream.checkpoint import Position, differences
from ..stream.step import Step, checked_step, share_of
from ..system.storage import FilePath
from . import trace_file
from .comparison import Comparison, Difference
from .trace_file import RankTrace, Record

_INDICES_KEPT = 4


class Trace:
    """A record of the batches that a run consumed, to compare with a run on another machine.

    A resumed run records into the same folder. Its steps replace those that were recorded after the checkpoint.

    Args:
        path: A folder, which gets one small file for each rank. It holds the steps of only one plan.
    """

    def __init__(self, path: FilePath) -> None:
        self._path = os.fspath(os.path.expanduser(path))
        self._folder = os.path.abspath(self._path)
        self._latest: dict[int, tuple[dict[str, Any], Position, tuple[int, int, int]]] = {}

    def record(self, step: Step, values: Any = None) -> None:
        """Append a step. Pass `values` from the loaded batch, such as its labels, to compare the datasets too.

        If the disk is full, this raises an OSError. The trace stays readable, and the step can be recorded again.
        """
        share, indices = share_of(checked_step(step)), step.indices
        values_digest = None if values is None else _digest_of(values)
        path = trace_file.path_of(self._folder, step.rank)
        where = step.epoch, share.consumed_before(step.index), step.index
        settings = share.settings()
        # The rank is forgotten until the step is written. So after a full disk, `begin` removes the half line.
        earlier, position, before = self._latest.pop(step.rank, (None, None, where))
        # After a rollback, new steps replace old ones, as in a new process. But an epoch that is repeated because
        # `set_epoch` was forgotten must stay in the trace.
        if earlier != settings or (where <= before and position != share.position):
            trace_file.begin(path, settings)
        record = Record(*where, len(indices), digest(np.array(indices)), values_digest, indices[:_INDICES_KEPT])
        trace_file.append(path, record)
        self._latest[step.rank] = settings, share.position, where

    @classmethod
    def load(cls, path: FilePath) -> Trace:
        """The trace in a folder, or in one rank's file. A missing or damaged one is an error."""
        trace = cls(path)
        trace._read()
        return trace

    def diff(self, other: Trace | FilePath) -> Comparison:
        """Find the first step in which this run differs from `other`, which is a `Trace` or its folder."""
        other = other if isinstance(other, Trace) else Trace(other)
        left, right = self._read(), other._read()
        agreed, one_sided, found = 0, 0, []
        for rank in sorted({*left, *right}):
            records = (side[rank].records if rank in side else [] for side in (left, right))
            for one, two in itertools.zip_longest(*records):
                cause = _cause(one, two)
                if cause:
                    first = min(filter(None, (one, two)), key=lambda record: record[:3])
                    kept = [record and record.first_indices for record in (one, two)]
                    found.append(Difference(first.epoch, rank, first.step, kept[0], kept[1], cause))
                    break
                agreed += 1
                one_sided += (one.values_digest is None) != (two.values_digest is None)
        difference = min(found, key=lambda where: (where.epoch, where.step, where.rank), default=None)
        notes = _notes(left, right, difference)
        if one_sided:
            notes.append(f"Only one run recorded values in {one_sided:,} steps, so only their indices were compared.")
        return Comparison((self._path, other._path), agreed, difference, tuple(notes))

    def _read(self) -> dict[int, RankTrace]:
        paths = [self._folder]
        if os.path.isdir(self._folder):
            names = sorted(filter(trace_file.NAME.fullmatch, os.listdir(self._folder)))
            paths = [os.path.join(self._folder, name) for name in names]
        if not paths:
            raise ValueError(f"{self._path!r} holds no rank-*.jsonl file. Pass the folder that Trace recorded into.")
        return _without_lost_ranks({trace.header["rank"]: trace for trace in map(trace_file.read, paths)})


def _without_lost_ranks(ranks: dict[int, RankTrace]) -> dict[int, RankTrace]:
    """After a resume on fewer ranks, the other ranks' files still hold steps that were run again. Remove those."""
    if 0 not in ranks:
        return ranks
    places, world_sizes = [record[:2] for record in ranks[0].records], ranks[0].world_sizes
    kept = {}
    for rank, trace in ranks.items():
        live = [one for one in trace.records if rank < world_sizes[max(0, bisect.bisect(places, one[:2]) - 1)]]
        if live:
            kept[rank] = trace._replace(records=live)
    return kept


def _digest_of(values: Any) -> str:
    parts = [unwrapped(value) for value in values] if isinstance(values, (list, tuple)) else None
    ragged = parts is not None and len({as_array(part).shape for part in parts}) > 1
    array = as_array(None if ragged else unwrapped(values) if parts is None else parts)
    if array.dtype.kind == "O" and all(isinstance(cell, str) for cell in array.flat):
        return digest(json.dumps(array.tolist()))  # as for any other array of text
    if array.dtype.kind not in "biufU":
        raise TypeError(
            f"values must be one array or tensor, got {shown(values)}. Pass one column, such as the labels."
        )
    return array_digest(array)


def _cause(one: Record | None, two: Record | None) -> str | None:
    if one is None or two is None:
        return "only one run has this step"
    if (one.epoch, one.step) != (two.epoch, two.step):
        return f"one is at epoch {one.epoch}, step {one.step}, and the other at epoch {two.epoch}, step {two.step}"
    if one.digest != two.digest:
        return f"the batches, of {one.size} and {two.size} samples, hold other indices (the first few are shown)"
    if one.values_digest and two.values_digest and one.values_digest != two.values_digest:
        return "the indices are the same but the recorded values are not, so the datasets differ"
    return None


def _notes(left: dict[int, RankTrace], right: dict[int, RankTrace], difference: Difference | None) -> list[str]:
    headers = [side.get(difference.rank if difference else 0, side[min(side)]).header for side in (left, right)]
    if difference:
        settings = [{**header, **header["plan"], "plan": None, "rank": None, "format": None} for header in headers]
        text = differences(settings[0], settings[1], ("in the first", "in the second"))
        return [f"Their settings differ: {text}."] if text else []
    world_size = headers[0]["world_size"]
    return [f"Only {len(left)} of {world_size} ranks have a file."] if len(left) < world_size else []
