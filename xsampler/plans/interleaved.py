from __future__ import annotations

import copy
import math
from typing import Any, Dict, List, Mapping, NamedTuple, Sequence

import numpy as np

from ..algorithms.halving import Halving
from ..algorithms.hashing import derive_key
from ..algorithms.mixing_v2 import Allotment
from ..arguments import checked_align, checked_seed
from ..environment import warn
from ..ragged import arange
from ._allotments import Allotments, Proportions
from ._parent import ParentPlan, checked_children, joint_digest
from ._proportions import Groups
from ._twins import faults_of_copies
from .base import Plan, checked_num_batches
from .batches import Batches
from .contract import Epoch, Take, fingerprint_of
from .promises import Promise
from .reblending import can_reblend, check_reblend

# For each fingerprint, how many batches the children that have it have given. Children that were removed are kept.
Progress = Dict[str, List[int]]


class Blend(NamedTuple):
    """From this batch of this epoch on, the children go on from this progress."""

    epoch: int
    batch: int
    progress: Progress


class Interleaved(ParentPlan):
    """Each batch is the next batch of one of several plans, in set proportions.

    Each child is spread evenly through an epoch. It runs through its own epochs in order, and goes on where it
    stopped when this plan's epoch ends or the proportions change. To go on with other proportions or children at any
    step, build the new plan and call `restore(state, reblend=True)`.

    Args:
        plans: The children. Each indexes its own dataset, and the datasets lie end to end, as in `Concatenated`.
        proportions: Each child's proportion of the batches, in the forms that `Balanced` takes. A dict is by child
            number. "natural" follows the children's lengths.
        num_batches: The batches in an epoch. By default it is the sum of the children's, rounded up to whole runs.
            "cover" is enough for a whole epoch of every child in use.
        align: Each run of this many batches is from one child. Pass the number of ranks to give a step one child.
        shared: Whether all the children index one dataset.
        seed: It decides the order of the children. Each child has its own seed.

    >>> from xsampler import Sequential
    >>> plan = Interleaved([Sequential(6, batch_size=2), Sequential(3, batch_size=3)])
    >>> sorted(plan.batches(epoch=0))
    [[0, 1], [2, 3], [4, 5], [6, 7, 8]]
    """

    _blend: Blend | None = None
    _shifts: Any = 0

    def __init__(
        self,
        plans: Sequence[Plan],
        *,
        proportions: Any = "natural",
        num_batches: int | str | None = None,
        align: int = 1,
        shared: bool = False,
        seed: int = 0,
    ) -> None:
        children, align, seed = checked_children(plans), checked_align(align), checked_seed(seed)
        lengths = [len(child) for child in children]
        proportions = Proportions(proportions, Groups("children", np.array(lengths, np.int64), arange(len(lengths))))
        if isinstance(num_batches, str):
            num_batches = proportions.turns_to_cover(num_batches, align) * align
        num_batches = checked_num_batches(-(-sum(lengths) // align) * align if num_batches is None else num_batches, 1)
        if num_batches % align:
            raise ValueError(f"num_batches={num_batches} would cut a run of align={align}. Pass a multiple of {align}.")
        self._check_aligns(children, align)
        _warn_of_moved_readers(children, align)
        self._faults += faults_of_copies(children) if shared else ()
        self._key = derive_key("interleaved", seed)
        self._allotments = Allotments(proportions, num_batches // align, self._key, None)
        quotas = self._allotments.quotas
        sizes = {size for child in children for size in (child.batch_size, child.traits.last_batch_size)}
        super().__init__(
            "interleaved",
            children,
            shared,
            {"proportions": proportions.described, "align": align, "seed": seed},
            counts=None if proportions.schedule or quotas.fractions.any() else [int(n) * align for n in quotas.floors],
            promises=[Promise("one key", "children", align, ("merge",), whole_runs=False)] * (len(children) > 1),
            shuffles=int(np.count_nonzero(proportions.first)) > 1,
            num_batches=num_batches,
            batch_size=sizes.pop() if len(sizes) == 1 else None,
            align=align,
        )
        turns = zip(quotas.floors.tolist(), lengths)
        self._carries_over = bool(proportions.schedule or quotas.fractions.any()) or any(
            count * align % length for count, length in turns
        )

    def _check_aligns(self, children: Sequence[Plan], align: int) -> None:
        for number, child in enumerate(children):
            own = child.traits.align
            cause = f"plans[{number}] has align={own}, and Interleaved has align={align}."
            # No number of ranks divides both. But an only child of whole runs is passed on as it is.
            if own > 1 and math.gcd(own, align) == 1 and (len(children) > 1 or len(child) % own):
                self._report_cut_runs(child, cause, "Give Interleaved the same align.")
            elif own > 1 and own % align:
                warn(f"{cause} The batches of a run of {align} will not be alike. Give both the same align.")

    def for_epoch(self, epoch: int) -> Epoch:
        blend = self._blend
        if not blend or epoch < blend.epoch:
            return self._opened(epoch)
        if epoch > blend.epoch or not blend.batch:
            return self._opened(epoch, self._shifts)
        plain, later = self._opened(epoch), self._opened(epoch, self._shifts, blend.batch)

        def take(numbers: np.ndarray) -> Batches:
            parts, is_later = (plain, later), (numbers >= later.start).astype(np.int64)
            return Batches.gathered(is_later, lambda which, rows: parts[which].take(numbers[rows]))

        return _Opened(take, later.digest, later.halving, later.firsts, later.start)

    def hand_over(self, opened: Epoch, place: tuple[int, int]) -> dict[str, Any]:
        return {"progress": _progress_of(self, opened, place), "blend": self._blend, **super().hand_over(opened, place)}

    def take_over(
        self, parts: Mapping[str, str], handed: Mapping[str, Any], place: tuple[int, int] | None = None
    ) -> Plan:
        plan = super().take_over(parts, handed, None if can_reblend(self, parts) else place)
        if place:
            check_reblend(plan, parts, handed.get("progress"))
            return _with_blend(plan, Blend(*place, handed["progress"]))
        blend = handed.get("blend") if fingerprint_of(parts) == plan.fingerprint else None
        return _with_blend(plan, Blend(*blend) if blend else None)

    def _after(self, old: Plan) -> Plan:
        plan = super()._after(old)
        return _with_blend(plan, _blend_of(old) if old.fingerprint == plan.fingerprint else None)

    def _rewound(self, epoch: int) -> Plan:
        return _with_blend(self, None) if self._blend and epoch < self._blend.epoch else self

    def _opened(self, epoch: int, shifts: Any = 0, start: int = 0) -> _Opened:
        """The batches from `start` on. Each child is `shifts` batches further than it would be without a reblend."""
        align, (allotment, chosen) = self.traits.align, self._allotments.of_epoch(epoch)
        halving, earlier = self._laid_out(epoch, allotment)
        firsts = earlier + shifts
        skipped = _batches_before(halving, start, align) if start else np.zeros_like(allotment.turns)
        readers = self._readers(firsts + skipped, (allotment.turns * align - skipped).tolist())

        def take(numbers: np.ndarray) -> Batches:
            children, runs, _ = halving.take(numbers // align)
            own = runs * align + numbers % align - skipped[children]
            return self._with_every_field(Batches.gathered(children, lambda n, rows: readers[n].take(own[rows])))

        return _Opened(take, joint_digest(readers, chosen), halving, firsts, start)

    def _laid_out(self, epoch: int, allotment: Allotment) -> tuple[Halving, np.ndarray]:
        """Which child has each run of the epoch, and each child's batches before the epoch, without a reblend."""
        align = self.traits.align
        return Halving(allotment.turns, len(self) // align, self._key, epoch), allotment.before.astype(object) * align


class _Opened(Epoch):
    def __init__(self, take: Take, digest: str, halving: Halving, firsts: np.ndarray, start: int) -> None:
        super().__init__(take, digest=digest)
        self.halving, self.firsts, self.start = halving, firsts, start


def _batches_before(halving: Halving, batch: int, align: int) -> np.ndarray:
    """How many batches each child has in the epoch before this one."""
    counts: np.ndarray = halving.before(batch // align) * align
    if batch % align:
        counts[halving.take(np.array([batch // align], dtype=np.int64)).groups] += batch % align
    return counts


def _blend_of(plan: Plan) -> Blend | None:
    return plan._blend if isinstance(plan, Interleaved) else None


def _with_blend(plan: Plan, blend: Blend | None) -> Plan:
    """The plan as it goes on after a reblend, or as it was built. Its fingerprint stays the same."""
    if not isinstance(plan, Interleaved) or blend == plan._blend:
        return plan
    twin = copy.copy(plan)
    twin._blend = blend
    if blend:
        halving, earlier = plan._laid_out(blend.epoch, plan._allotments.of_epoch(blend.epoch)[0])
        plain = earlier + _batches_before(halving, blend.batch, plan.traits.align)
        counts = {fingerprint: iter(own) for fingerprint, own in blend.progress.items()}
        given = [next(counts.get(child.fingerprint, iter(())), 0) for child in plan.traits.children]
        twin._shifts = np.array(given, dtype=object) - plain
    return twin


def _progress_of(plan: Interleaved, opened: Epoch, position: tuple[int, int]) -> Progress:
    """The children's progress before a batch of an epoch. `opened` is that epoch."""
    if not isinstance(opened, _Opened):  # A subclass has its own `for_epoch`.
        opened = Interleaved.for_epoch(plan, position[0])
        assert isinstance(opened, _Opened)
    blend = plan._blend
    if blend and position == (blend.epoch - 1, len(plan)) and not blend.batch:
        return blend.progress
    if position[1] < opened.start:
        opened = plan._opened(position[0])
    counts = opened.firsts + _batches_before(opened.halving, position[1], plan.traits.align)
    progress: Progress = {}
    for child, count in zip(plan.traits.children, counts.tolist()):
        progress.setdefault(child.fingerprint, []).append(count)
    return {**(blend.progress if blend else {}), **progress}


def _warn_of_moved_readers(children: list[Plan], align: int) -> None:
    promises = [one for child in children for one in child.traits.promises if one.name == "few files"]
    for promise in [one for one in promises if align % one.run and len(children) > 1][:1]:
        warn(
            f"With align={align}, the batches of one reader of {promise.plan} go to several ranks. That breaks the "
            f'promise "few files". Pass align={promise.run}.'
        )
