"""What `Interleaved` and `Zipped` share: children that each run through their own epochs."""

from __future__ import annotations

import functools
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from ..algorithms.aligned_blocks import realigned
from ..algorithms.hashing import digest
from ..algorithms.stand_ins import CHOICES
from ..arguments import MAX_NESTING, MAX_PLANS, MAX_SAMPLES, checked_epoch, flag, shown
from ..environment import warn
from ..ragged import arange, starts_of
from ._whole_blocks import in_whole_blocks
from .base import Plan, checked_plan
from .batches import Batches
from .contract import Epoch
from .promises import broken_by_a_cut

_SAMPLES_KEPT = 1 << 22  # The children's latest epochs are remembered, up to about this many samples.


class ParentPlan(Plan):
    """A plan whose batches come from other plans. `counts` has each child's batches in an epoch, if those are fixed."""

    _keeps_indices = True
    _keeps_batches = True

    def __init__(
        self,
        kind: str,
        children: Sequence[Plan],
        shared: bool,
        arguments: Mapping[str, Any],
        *,
        counts: Sequence[int] | None,
        shuffles: bool = False,
        repeats: bool = False,
        **others: Any,
    ) -> None:
        shared, sizes = flag("shared", shared), [child.dataset_size for child in children]
        _check_sizes(children, shared)
        self._faults += () if shared else _faults_of_guessed_sizes(children)
        self._offsets = [0] * len(sizes) if shared else starts_of(np.array(sizes, dtype=np.int64)).tolist()
        used = [(child, count) for child, count in zip(children, counts or ()) if count]
        varies = counts is None or any(child.traits.shuffles or count % len(child) for child, count in used)
        again = counts is None or any(child.traits.repeats or len(child) % count for child, count in used)
        knows = [child.traits.knows_size for child in children]
        super().__init__(
            kind,
            {"plans": list(children), "shared": shared, **arguments},
            dataset_size=max(sizes) if shared else sum(sizes),
            shuffles=shuffles or varies,
            repeats=repeats or again or (shared and len(used) > 1),
            knows_size=any(knows) if shared else knows[-1],
            dataset_parts=() if shared else sizes,
            **others,
        )

    def _stand_ins(self, banned: np.ndarray) -> np.ndarray | None:
        if not self.traits.dataset_parts:  # The children share a dataset, so an index does not show its child.
            return super()._stand_ins(banned)
        rows = None
        for child, offset in zip(self.traits.children, self._offsets):
            start, stop = np.searchsorted(banned, [offset, offset + child.dataset_size])
            own = self._stand_ins_of(child, banned[start:stop] - offset) if start < stop else None
            if own is not None:
                rows = np.full((len(banned), CHOICES), -1, dtype=np.int64) if rows is None else rows
                rows[start:stop] = np.where(own < 0, -1, own + offset)
        return rows

    def _stand_ins_of(self, child: Plan, banned: np.ndarray) -> np.ndarray | None:
        return child._stand_ins(banned)

    def _report_cut_blocks(self, child: Plan, cause: str, way_out: str) -> None:
        """A step will take batches from two of the child's blocks. Unless it promises keys, that only costs speed."""
        broken = broken_by_a_cut(child.traits.promises)
        if broken:
            self._faults += (f'{cause} That breaks the promise "{broken}". {way_out}',)
        else:
            warn(f"{cause} The batches of a step will not be alike. {way_out}")

    def _with_every_field(self, batches: Batches) -> Batches:
        """A field is None for the samples of a child that does not have it."""
        missing = [name for name in self.traits.fields if name not in batches.fields]
        return batches.with_fields(**{name: [None] * len(batches.indices) for name in missing}) if missing else batches

    def _readers(self, firsts: Iterable[int], counts: Iterable[int]) -> list[ChildReader]:
        """A reader for each child. It has given `firsts` batches in earlier epochs, and gives `counts` in this one."""
        children, align = self.traits.children, 1 if len(self) % self.traits.align else self.traits.align
        return [
            ChildReader(child, range(first, first + count), offset, align, _SAMPLES_KEPT // len(children))
            for child, first, count, offset in zip(children, firsts, counts, self._offsets)
        ]


class ChildReader:
    """A range of a child's batches, which are counted through its epochs 0, 1, 2, …

    An aligned child's epoch may end inside one of the parent's blocks. The child's next epoch then gives its last few
    batches first. They complete that block, so the child's later blocks still match the parent's.
    """

    def __init__(self, child: Plan, batches: range, offset: int, align: int, samples_kept: int) -> None:
        self._child, self._offset, self._align = child, offset, align if child.traits.align > 1 else 1
        self._first_epoch, self._skipped = divmod(batches.start, len(child))
        # A loader reads ahead of the loop, and both ask for batches. So a small child keeps many epochs.
        kept = min(4096, max(2, samples_kept // max(child.dataset_size, len(child) * (child.batch_size or 1))))
        self._later = functools.lru_cache(kept)(self._open)
        self._ends = {0: self._open(0)}
        # If a user's function has a say, the first and the last epoch stand for all. Opening them all would be slow.
        last = (batches.stop - 1) // len(child) - self._first_epoch
        if self._ends[0].digest and last > 0:
            self._ends[last] = self._open(last)
        self.digests = [opened.digest for opened in self._ends.values()]

    def take(self, numbers: np.ndarray, full: bool = False) -> Batches:
        """With `full`, the short last batch of a child's epoch is filled up from that epoch's first batch."""
        epochs, numbers = np.divmod(numbers + self._skipped, len(self._child))

        def of_epoch(epoch: int, rows: np.ndarray) -> Batches:
            opened, size = self._ends.get(epoch) or self._later(epoch), self._child.batch_size
            batches = opened.take(realigned(numbers[rows], self._first_epoch + epoch, len(self._child), self._align))
            if full and size and batches.sizes.min() < size:
                return batches.topped_up(size - batches.sizes, opened.take(arange(1)))
            return batches

        indices, _ = batches = Batches.gathered(epochs, of_epoch)
        if not self._child.traits.knows_size and indices.max() >= self._child.dataset_size:
            raise ValueError(
                f"A {type(self._child).__name__} over {self._child.dataset_size} samples gave the index "
                f"{indices.max()}, which is past its own dataset. Build that plan with dataset_size=len(dataset)."
            )
        return batches.with_indices(indices.astype(np.int64, copy=False) + self._offset)

    def holds(self, numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """`Epoch.holds` for these batches."""
        wanted = wanted[(wanted >= self._offset) & (wanted < self._offset + self._child.dataset_size)] - self._offset
        epochs, numbers = np.divmod(numbers + self._skipped, len(self._child))
        found = np.zeros(len(numbers), dtype=bool)
        for epoch in np.unique(epochs).tolist() if len(wanted) else ():
            own = realigned(numbers[epochs == epoch], self._first_epoch + epoch, len(self._child), self._align)
            found[epochs == epoch] = (self._ends.get(epoch) or self._later(epoch)).holds(own, wanted)
        return found

    def trained(self, numbers: np.ndarray) -> np.ndarray:
        """`Epoch.trained` for these batches."""
        epochs, numbers = np.divmod(numbers + self._skipped, len(self._child))
        counts: np.ndarray = np.zeros_like(numbers)
        for epoch in {stage.epoch - self._first_epoch for stage in self._child._stages} & set(epochs.tolist()):
            trained = (self._ends.get(epoch) or self._later(epoch)).trained
            counts += trained(numbers) * (epochs == epoch) if trained else 0
        return counts

    def _open(self, later: int) -> Epoch:
        try:
            return self._child.open_epoch(checked_epoch(self._first_epoch + later))
        except ValueError as error:
            raise ValueError(
                f"In the child {type(self._child).__name__}, which counts its own epochs: {error}"
            ) from error


def joint_digest(readers: Iterable[ChildReader], chosen: str = "") -> str:
    """One digest for what users' functions chose: for the parent's epoch, and for the children's epochs in it."""
    digests = [chosen, *(one for reader in readers for one in reader.digests)]
    return digest(*digests) if any(digests) else ""


def checked_children(plans: Any) -> list[Plan]:
    if not isinstance(plans, (list, tuple)) or not plans:
        raise TypeError(f"plans must be a list of one or more plans, got {shown(plans)}.")
    level, count = [checked_plan(plan) for plan in plans[: MAX_PLANS + 1]], 0
    for _ in range(MAX_NESTING):
        count += len(level)
        if count > MAX_PLANS:
            raise ValueError(f"plans holds more than the limit of {MAX_PLANS:,} plans. For many datasets, use Mixture.")
        if not level:
            return list(map(in_whole_blocks, plans))
        level = [child for plan in level for child in plan.traits.children]
    raise ValueError(f"plans nests deeper than the limit of {MAX_NESTING}. Put more children in one parent.")


def _check_sizes(children: Sequence[Plan], shared: bool) -> None:
    sizes = [child.dataset_size for child in children]
    if shared:
        if any(child.traits.knows_size and child.dataset_size < max(sizes) for child in children):
            raise ValueError(
                f"shared=True, but the children are over {shown(sizes)} samples. Build them on one dataset, or use "
                "Remapped for a child that covers only a part of it."
            )
        return
    if sum(sizes) > MAX_SAMPLES:
        raise ValueError(
            f"The children have {sum(sizes):,} samples, past the limit of {MAX_SAMPLES:,}. Use fewer samples."
        )


def _faults_of_guessed_sizes(children: Sequence[Plan]) -> tuple[str, ...]:
    return tuple(
        f"plans[{number}] guesses that its dataset has {child.dataset_size} samples, and the next child's indices "
        "would start there. Pass dataset_size to Remapped or FromSampler. If all the children index one dataset, pass "
        "shared=True instead."
        for number, child in enumerate(children[:-1])
        if not child.traits.knows_size
    )
