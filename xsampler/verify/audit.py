"""Finding the silent faults of anyone's sampler."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Iterable

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import MAX_EPOCH, count_of, flag, integer, printable, shown
from ..labels.class_index import ClassIndex
from ..stream.agreement import disagreement, summary_of
from ..stream.ranks import checked_world
from .reading import RankReader, Reading, read_epoch
from .tally import Tally, distinct

_CLASSES_SHOWN = 10


@dataclass(frozen=True)
class AuditReport:
    """What `audit` found. It is true if there is no problem, and `print` shows a summary.

    Attributes:
        problems: One message for each kind of problem, from the first epoch that has it. Each begins with its kind and
            a colon, such as "overlap:".
        steps: The number of each rank's steps in the first epoch.
        coverage: The fraction of the dataset that was drawn in any epoch, from 0 to 1. It is None if the dataset's size
            was not given.
        class_shares: For each class, its proportion of the dataset and its proportion of the draws. It is None without
            `labels`.
    """

    problems: list[str]
    steps: list[int]
    coverage: float | None
    class_shares: dict[Any, tuple[float, float]] | None

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [f"{count or 'No'} problem{'s' * (count != 1)} on {len(self.steps)} ranks."]
        lines += [f"- {problem}" for problem in self.problems]
        lines.append(f"Steps a rank: {' to '.join(map(str, sorted({min(self.steps), max(self.steps)})))}")
        if self.coverage is not None:
            lines.append(f"Coverage: {self.coverage:.1%}")
        classes = sorted((self.class_shares or {}).items(), key=lambda item: -item[1][0])
        half = _CLASSES_SHOWN // 2
        for name, (before, after) in classes[:half] + classes[half:][-half:]:
            lines.append(f"{before:7.2%} of the data, {after:7.2%} of the draws: {name}")
        if len(classes) > _CLASSES_SHOWN:
            lines.append(f"(the largest and smallest of {len(classes):,} classes)")
        return "\n".join(map(printable, lines))


def audit(
    make_sampler: Callable[[int, int], Iterable[Any]],
    world_size: int,
    *,
    epochs: int = 2,
    dataset_size: int | None = None,
    labels: Any = None,
    resamples: bool = False,
    shuffles: bool = True,
) -> AuditReport:
    """Run any sampler for every rank, in this one process, and report its faults.

    What an xsampler plan does on purpose is not reported. For other samplers, `resamples` and `shuffles` say what is
    intended. Each rank has its own state of the global generators of Python, NumPy and torch.

    The kinds of problem are:

    - "same data", "overlap": Ranks get the same samples, or some of them. `DistributedSampler`'s padding counts.
    - "unequal steps": A collective in each step would hang. `tail="uneven"` counts.
    - "wrong len": `len()` is not the number of steps.
    - "fixed order": No epoch differs from the first.
    - "coverage", "out of range": Samples are left out, or indices are outside the dataset.
    - "repeats": A rank gets a sample twice in an epoch.
    - "empty", "endless": A rank gets nothing or an empty batch, or its epoch does not end.
    - "disagreement": Ranks hold different xsampler plans or positions.

    Args:
        make_sampler: A function of `(rank, world_size)` that returns an iterable of indices or of batches. Its
            `set_epoch` is called if it has one.
        world_size: The number of ranks to try.
        epochs: The number of epochs to read.
        dataset_size: The number of samples. With it, the audit also finds samples that are left out, and indices that
            are too large. It also finds an endless sampler sooner.
        labels: A label for each sample. They give the dataset's size, and the report's `class_shares`.
        resamples: Pass True if the sampler repeats samples or leaves some out on purpose.
        shuffles: Pass False if every epoch should have the same order.

    >>> print(audit(lambda rank, world_size: range(100), world_size=2, shuffles=False).problems[0])
    same data: ranks 0 and 1 get the same samples in epoch 0. Give each rank its own part.
    """
    if not callable(make_sampler):
        raise TypeError(f"make_sampler must be a function of (rank, world_size), got {shown(make_sampler)}.")
    world_size, epochs = checked_world(0, world_size).size, integer("epochs", epochs, 1, MAX_EPOCH)
    resamples, shuffles = flag("resamples", resamples), flag("shuffles", shuffles)
    index = None if labels is None else ClassIndex(labels)
    size = (len(index) if index else None) if dataset_size is None else count_of("dataset_size", dataset_size)
    if index and size != len(index):
        raise ValueError(f"dataset_size={size}, but there are {len(index)} labels. Pass only one of them.")

    ranks = [
        RankReader(partial(make_sampler, rank, world_size), rank, world_size, epochs, size)
        for rank in range(world_size)
    ]
    problems: dict[str, str] = {}
    tally = Tally(size, index)
    for epoch in range(epochs):
        readings = read_epoch(ranks, epoch)
        for kind, text in (*_step_faults(readings, epoch), *_data_faults(readings, epoch, size, resamples)):
            problems.setdefault(kind, f"{kind}: {text}")
        tally.add(readings)
        del readings  # Only one epoch is in memory at a time.
        if "endless" in problems:
            break
    if shuffles and tally.keeps_order():
        problems["order"] = "fixed order: every epoch has the same order. Seed the shuffle from set_epoch's epoch."
    return AuditReport(list(problems.values()), tally.steps, tally.coverage(), tally.class_shares())


def _step_faults(readings: list[Reading], epoch: int) -> Iterator[tuple[str, str]]:
    for rank, one in enumerate(readings):
        where = f"rank {rank} in epoch {epoch}"
        if not one.ended:
            yield "endless", f"{where} had not ended after {one.steps:,} steps. Audit a finite, smaller epoch."
        elif one.length is not None and one.length != one.steps:
            yield (
                "wrong len",
                f"len() is {one.length}, but {where} has {one.steps} steps. Learning-rate schedules will be wrong.",
            )
        if not len(one.indices):
            yield "empty", f"{where} gets no sample. Use fewer ranks or smaller batches."
        elif one.empty_batches:
            yield "empty", f"{where} gets {one.empty_batches} empty batches, which no loader can stack. Leave them out."
    steps = [one.steps for one in readings]
    if min(steps) != max(steps):
        yield (
            "unequal steps",
            f"rank {np.argmax(steps)} has {max(steps)} steps in epoch {epoch} and rank {np.argmin(steps)} has "
            f"{min(steps)}, so a collective in each step would hang. Pad or drop the last step.",
        )


def _data_faults(readings: list[Reading], epoch: int, size: int | None, resamples: bool) -> Iterator[tuple[str, str]]:
    streams = [one.stream for one in readings if one.stream is not None]
    ours = len(streams) == len(readings)
    mismatch = disagreement([summary_of(stream) for stream in streams]) if ours else None
    if mismatch:
        yield "disagreement", mismatch
    # If all ranks agree on a plan that declares repeats, then repeated samples are intended.
    meant = ours and not mismatch and streams[0].plan.traits.repeats
    if not meant:
        held = [distinct(one.real) for one in readings]
        yield from _shared(readings, held, epoch, resamples)
        if not ours and not resamples:
            yield from _repeated(readings, held, epoch)
        del held
    drawn = np.concatenate([one.real for one in readings])
    outside = (drawn < 0) | (drawn >= size) if size else drawn < 0
    if outside.any():
        bound = f" of {size} samples" if size else ""
        yield "out of range", f"index {drawn[outside][0]}, in epoch {epoch}, is outside the dataset{bound}."
    if size and ours and streams[0].plan.traits.knows_size and streams[0].plan.dataset_size < size:
        yield (
            "coverage",
            f"the plan is over {streams[0].plan.dataset_size} of {size} samples. Build it from the whole dataset.",
        )
    if size and not ours and not resamples:
        missing = size - len(distinct(drawn[~outside]))
        one_step = sum(-(-len(one.indices) // max(1, one.steps)) for one in readings)
        if missing >= max(1, one_step):  # A dropped last step would explain fewer.
            yield (
                "coverage",
                f"epoch {epoch} leaves out {missing} of {size} samples. If that is intended, pass resamples=True.",
            )


def _repeated(readings: list[Reading], held: list[np.ndarray], epoch: int) -> Iterator[tuple[str, str]]:
    for rank, one in enumerate(readings):
        repeats = len(one.real) - len(held[rank])
        if repeats and one.ended:
            yield (
                "repeats",
                f"rank {rank} repeats {repeats} samples in epoch {epoch}. If that is intended, pass resamples=True.",
            )


def _shared(readings: list[Reading], held: list[np.ndarray], epoch: int, resamples: bool) -> Iterator[tuple[str, str]]:
    ranks_with: dict[str, list[int]] = {}
    for rank, one in enumerate(readings):
        if len(one.real):  # Ranks that resample a small dataset may each hold all of it, but not in one order.
            ranks_with.setdefault(digest(one.real if resamples else held[rank]), []).append(rank)
    alike = max(ranks_with.values(), key=len, default=[])
    samples = np.concatenate(held)
    samples.sort()
    shared = distinct(samples[1:][samples[1:] == samples[:-1]])
    if len(alike) > 1:
        who = f"all {len(alike)} ranks" if len(alike) == len(readings) > 2 else f"ranks {alike[0]} and {alike[1]}"
        yield "same data", f"{who} get the same samples in epoch {epoch}. Give each rank its own part."
    elif not resamples and len(shared):
        first, second, *_ = (rank for rank, some in enumerate(held) if shared[0] in some)
        cause = "padding, which biases an evaluation" if len(shared) < len(readings) else "a seed that differs by rank"
        yield (
            "overlap",
            f"{len(shared)} samples go to several ranks in epoch {epoch}, such as {shared[0]} to ranks {first} and "
            f"{second}. The usual cause is {cause}. If it is intended, pass resamples=True.",
        )
