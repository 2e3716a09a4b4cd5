from __future__ import annotations

import bisect
import itertools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import real, shown
from ..draw import fields_of
from ..files import FilePath
from ..stream.checkpoint import differences
from ..stream.counting import Position
from ..stream.step import Step, checked_step, share_of
from . import trace_file
from .columns import Column, column_of
from .comparison import Comparison, Difference
from .matching import Matching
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
        """Append a step. To compare the datasets too, pass the loaded batch as `values`: `{"image": x, "label": y}`.

        Each column is an array, a tensor or a list. A single column needs no dict.

        If the disk is full, this raises an OSError. The trace stays readable, and the step can be recorded again.
        """
        share, indices = share_of(checked_step(step)), step.indices
        columns = _columns_of(values)
        path = trace_file.path_of(self._folder, step.rank)
        where = step.epoch, share.consumed_before(step.index), step.index
        # The rank is forgotten until the step is written. So after a full disk, `begin` removes the half line.
        earlier, position, before = self._latest.pop(step.rank, (None, None, where))
        settings = {"format": max(2 if columns else 1, earlier["format"] if earlier else 1), **share.settings()}
        # After a rollback, new steps replace old ones, as in a new process. But an epoch that is repeated because
        # `set_epoch` was forgotten must stay in the trace.
        if earlier != settings or (where <= before and position != share.position):
            trace_file.begin(path, settings)
        unnamed = columns[""].digest if "" in columns else None
        fields = [repr(sorted(own.items())) for own in map(fields_of, indices) if own]
        first = list(map(int, indices[:_INDICES_KEPT]))
        record = Record(*where, len(indices), digest(np.array(indices), *fields), unnamed, first, columns)
        trace_file.append(path, record)
        self._latest[step.rank] = settings, share.position, where

    @classmethod
    def load(cls, path: FilePath) -> Trace:
        """The trace in a folder, or in one rank's file. A missing or damaged one is an error."""
        trace = cls(path)
        trace._read()
        return trace

    def diff(self, other: Trace | FilePath, *, tolerance: float = 0.0) -> Comparison:
        """Find the first step in which this run differs from `other`, which is a `Trace` or its folder.

        Args:
            other: The second run.
            tolerance: How far two columns of floats may be apart, as a fraction of the size of their values. 1e-5
                accepts the rounding of float32. Whole numbers and text must always be equal.
        """
        other = other if isinstance(other, Trace) else Trace(other)
        matching = Matching(real("tolerance", tolerance, 0, 1))
        left, right = self._read(), other._read()
        agreed, found = 0, []
        for rank in sorted({*left, *right}):
            records = (side[rank].records if rank in side else [] for side in (left, right))
            for one, two in itertools.zip_longest(*records):
                cause = matching.cause(one, two)
                if cause:
                    first = min(filter(None, (one, two)), key=lambda record: record[:3])
                    kept = [record and record.first_indices for record in (one, two)]
                    found.append(Difference(first.epoch, rank, first.step, kept[0], kept[1], cause))
                    break
                agreed += 1
        difference = min(found, key=lambda where: (where.epoch, where.step, where.rank), default=None)
        notes = _notes(left, right, difference) + matching.notes()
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


def _columns_of(values: Any) -> dict[str, Column]:
    if not isinstance(values, Mapping):
        return {} if values is None else {"": column_of("values", values)}
    if not all(isinstance(name, str) and name for name in values):
        raise TypeError(f"The columns' names are {shown(list(values))}. Give each a name of one or more characters.")
    return {name: column_of(f"values[{name!r}]", column) for name, column in values.items()}


def _notes(left: dict[int, RankTrace], right: dict[int, RankTrace], difference: Difference | None) -> list[str]:
    headers = [side.get(difference.rank if difference else 0, side[min(side)]).header for side in (left, right)]
    if difference:
        settings = [{**header, **header["plan"], "plan": None, "rank": None, "format": None} for header in headers]
        text = differences(settings[0], settings[1], ("in the first", "in the second"))
        return [f"Their settings differ: {text}."] if text else []
    world_size = headers[0]["world_size"]
    return [f"Only {len(left)} of {world_size} ranks have a file."] if len(left) < world_size else []
