from __future__ import annotations

import bisect
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, Sequence, Tuple

import numpy as np

from ..arguments import MAX_SAMPLES, integer, real, shown, unwrapped
from ..files import FilePath, load_arrays
from ..stream.counting import Position
from ..stream.ranks import World, given_world
from ..stream.step import Step, checked_step, share_of
from . import trace_file, watching
from .columns import Column, column_of
from .comparison import Comparison
from .matching import compared
from .trace_file import RankTrace, Record, Writer
from .watching import Recorder


class Trace:
    """A record of the batches that a run consumed, to compare with a run on another machine, or to replay there.

    `watch` records any loader. `record` records the steps of one of our samplers, and a resumed run then records into
    the same folder. Its steps replace those that were recorded after the checkpoint.

    Args:
        path: A folder, which gets one small file for each rank. It holds the steps of only one run.
    """

    def __init__(self, path: FilePath) -> None:
        self._path = os.fspath(os.path.expanduser(path))
        self._folder = os.path.abspath(self._path)
        self._latest: dict[int, tuple[Writer, Position, tuple[int, int, int]]] = {}
        self._watching: dict[World | None, tuple[Recorder, Any, Any]] = {}
        self._logs_into: Recorder | Writer | None = None

    def watch(self, loader: Any, *, keep: int = 0, rank: int | None = None, world_size: int | None = None) -> Any:
        """What to use in a loader's place. It records each step's columns, and a torch loader's indices.

        It changes no batch, and draws no random number. Each pass is an epoch, but a peek at one batch is not recorded.
        Use a `Trace` of its own for a second loader, such as the validation's.

        Args:
            loader: A torch `DataLoader`, a MindSpore dataset after its last stage, or any other iterable of batches.
            keep: Also save the arrays of this many first steps, for `batches`.
            rank: This process's number. Pass it with `world_size`, or leave both out to have them looked up.
            world_size: The number of ranks that share the data.
        """
        keep, given = integer("keep", keep, 0, MAX_SAMPLES), given_world(rank, world_size, ("rank", "world_size"))
        if not hasattr(loader, "__iter__"):
            raise TypeError(f"loader must be a loader or another iterable of batches, got {shown(loader)}. Pass one.")
        backend = watching.backend_for(loader)
        look_up = backend.find_world if backend else watching.launched_world
        fresh = Recorder(self._folder, keep, functools.partial(World, *given) if given else look_up), None, None
        recorder, known, watched = self._watching.get(given, fresh)
        if loader is not known and loader is not watched:  # A second copy would start its own persistent workers.
            _check_same_data(known, loader)
            watched = backend.watched(loader, recorder) if backend else None
            if watched is None:
                kind = watching.WatchedIterator if isinstance(loader, Iterator) else watching.Watched
                watched = kind(loader, recorder)
            self._watching[given] = recorder, loader, watched
        self._logs_into = recorder
        return watched

    def record(self, step: Step, values: Any = None) -> None:
        """Append a step. To compare the datasets too, pass the loaded batch as `values`: `{"image": x, "label": y}`.

        Each column is an array, a tensor or a list. A single column needs no dict.

        If the disk is full, this raises an OSError. The trace stays readable, and the step can be recorded again.
        """
        self._add(step, trace_file.record_of(_place_of(step), step.indices, _columns_of(values)))

    def record_loaded(self, step: Step, batch: Any) -> None:
        """For backends: append a step with its whole batch, of any structure, as `watch` would."""
        self._add(step, watching.loaded_record(_place_of(step), step.indices, batch))

    def log(self, *, step: int | None = None, **numbers: Any) -> None:
        """Add numbers to a step, such as `loss=loss`. `diff` compares them.

        Some wrappers read a batch ahead, so each number belongs to the oldest step that lacks it. Inside a watched
        loop, an earlier pass that never got the number is left out. If you do not log every step, pass `step`, which
        counts the whole run's steps from 0. To add numbers to a finished recording, call this on what `load` returns.
        They go to its first rank.
        """
        step = None if step is None else integer("step", step, 0, MAX_SAMPLES)
        values = {name: _number(name, value) for name, value in numbers.items()}
        writer = self._logs_into
        if isinstance(writer, Recorder):
            writer.expect(step, values)
            writer = writer.writer
        if writer is None:
            raise RuntimeError(
                "This trace has no step yet, so the numbers belong to none. Log inside the loop over "
                "trace.watch(loader), or after trace.record(step). For a finished recording, use Trace.load(folder)."
            )
        writer.log(step, values)

    def batches(self, rank: int = 0) -> Sequence[tuple[np.ndarray, ...]]:
        """A rank's kept steps, each as a tuple of its columns. Each is read from the disk when it is asked for.

        Load them with `GeneratorDataset(batches, names, shuffle=False)`, or `DataLoader(batches, batch_size=None)`.
        """
        ranks = self._read()
        if rank not in ranks:
            raise ValueError(f"{self._path!r} has no file of rank {shown(rank)}. Pass one of {shown(list(ranks))}.")
        count = min(ranks[rank].header.get("keep", 0), len(ranks[rank].records))
        if not count:
            raise ValueError(
                f"{self._path!r} has no kept step. Record it with trace.watch(loader, keep=n), or with "
                "xsampler record --keep N."
            )
        for trace in ranks.values():  # Often only one rank logs.
            for epoch, fault in trace.untrained().items():
                if epoch <= ranks[rank].records[count - 1].epoch:
                    raise ValueError(f"{self._path!r} {fault}.")
        return _Kept(ranks[rank].path, range(count))

    @classmethod
    def load(cls, path: FilePath) -> Trace:
        """The trace in a folder, or in one rank's file. A missing or damaged one is an error."""
        trace = cls(path)
        ranks = trace._read()
        trace._logs_into = Writer.after(ranks[min(ranks)])
        return trace

    def diff(self, other: Trace | FilePath, *, tolerance: float = 0.0) -> Comparison:
        """Find the first step in which this run differs from `other`, which is a `Trace` or its folder.

        If one run has no indices, and exactly as many steps as the other kept, only those steps are compared. A note
        says so. Two runs that logged numbers differ if no name is in both.

        Args:
            other: The second run.
            tolerance: How far two columns of floats, or two logged numbers, may be apart, as a fraction of their size.
                1e-5 accepts the rounding of float32. Columns of whole numbers and text must always be equal.
        """
        other = other if isinstance(other, Trace) else Trace(other)
        tolerance = real("tolerance", tolerance, 0, 1)
        return compared((self._path, other._path), self._read(), other._read(), tolerance)

    def _add(self, step: Step, record: Record) -> None:
        share, where = share_of(step), record[:3]
        fresh = Writer(trace_file.path_of(self._folder, step.rank)), None, where
        writer, position, before = self._latest.get(step.rank, fresh)
        header = {"format": max(trace_file.format_of(record), writer.header.get("format", 1)), **share.settings()}
        # After a rollback, new steps replace old ones, as in a new process. But an epoch that is repeated because
        # `set_epoch` was forgotten must stay in the trace.
        if writer.header != header or (where <= before and position != share.position):
            writer.begin(header)
        writer.add(record, share.earlier_steps + step.index)
        self._latest[step.rank] = writer, share.position, where
        self._logs_into = writer

    def _read(self) -> dict[int, RankTrace]:
        return ranks_in(self._path, self._folder)


class _Kept(Sequence[Tuple[np.ndarray, ...]]):
    def __init__(self, path: str, steps: range) -> None:
        self._path, self._steps = path, steps

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Kept(self._path, self._steps[index])
        path = trace_file.kept_path(self._path, self._steps[index])
        try:
            arrays = load_arrays(path, "kept step")
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(f"Cannot read {path!r}: {error}. Copy the whole folder of the trace again.") from error
        return tuple(arrays[str(place)] for place in range(len(arrays)))


def ranks_in(path: FilePath, folder: str | None = None) -> dict[int, RankTrace]:
    """Read a trace. After a resume on fewer ranks, omit the other ranks' steps that were run again."""
    ranks = trace_file.read_all(folder or os.path.expanduser(path), os.fspath(path))
    if 0 not in ranks:
        return ranks
    places, world_sizes = [record[:2] for record in ranks[0].records], ranks[0].world_sizes
    kept = {}
    for rank, trace in ranks.items():
        live = [one for one in trace.records if rank < world_sizes[max(0, bisect.bisect(places, one[:2]) - 1)]]
        if live:
            kept[rank] = trace._replace(records=live)
    return kept


def _check_same_data(*loaders: Any) -> None:
    """A job may build a new loader for each epoch. But one over other data would be taken for a further epoch."""
    try:
        first, second = (len(loader.dataset) for loader in loaders)
    except (AttributeError, TypeError, NotImplementedError):
        return
    if first != second:
        raise ValueError(
            f"This trace watches a loader of {first:,} samples, and this one has {second:,}. Give each dataset a "
            'trace of its own, as in Trace("validation").watch(loader).'
        )


def _place_of(step: Step) -> tuple[int, int, int]:
    share = share_of(checked_step(step))
    return step.epoch, share.consumed_before(step.index), step.index


def _number(name: str, value: Any) -> float:
    array = np.asarray(unwrapped(value))
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be one number, got {shown(value)}. Log its mean, or each part under a name.")
    return float(array.item())


def _columns_of(values: Any) -> dict[str, Column]:
    if not isinstance(values, Mapping):
        return {} if values is None else {"": column_of("values", values)}
    if not all(isinstance(name, str) and name for name in values):
        raise TypeError(f"The columns' names are {shown(list(values))}. Give each a name of one or more characters.")
    return {name: column_of(f"values[{name!r}]", column) for name, column in values.items()}
