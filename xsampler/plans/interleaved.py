from __future__ import annotations

import collections
import copy
import math
import warnings
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from ..algorithms.halving import Halving
from ..algorithms.hashing import derive_key
from ..algorithms.mixing_v2 import Allotment
from ..arguments import MAX_SAMPLES, checked_align, checked_seed
from ..environment import warn
from ..ragged import arange
from ._allotments import Allotments, Proportions
from ._parent import ParentPlan, checked_children, joint_digest
from ._proportions import Groups
from ._twins import faults_of_copies
from .adapting import AdaptablePlan, Stage, staged
from .base import Plan, checked_num_batches
from .batches import Batches
from .contract import Change, Epoch, Take, fingerprint_of
from .promises import Promise
from .reblending import Progress, carried, changed_children, children_parts, counts_of, finisher, removed_sources
from .sequential import Sequential


class Blend(NamedTuple):
    """From this batch of this epoch on, the children go on from this progress.

    If there is a `finisher`, that child first finishes the open block of `align` batches. `removed` is what
    `removed_sources` gave.
    """

    epoch: int
    batch: int
    progress: Progress
    finisher: int | None = None
    removed: Mapping[str, str] = {}


class Interleaved(ParentPlan):
    """Each batch is the next batch of one of several plans, in set proportions.

    Each child is spread evenly through an epoch. It runs through its own epochs in order, and goes on where it
    stopped when this plan's epoch ends or the proportions change. To go on with other proportions or children at any
    step, build the new plan and call `restore(state, reblend=True)`.

    Args:
        plans: The children. Each indexes its own dataset, and the datasets lie end to end, as in `Concatenated`.
        proportions: Each child's proportion of the batches, in the forms that `Balanced` takes. A dict is by child
            number. "natural" follows the children's lengths.
        num_batches: The batches in an epoch. By default it is the sum of the children's, rounded up to whole blocks.
            "cover" is enough for a whole epoch of every child in use.
        align: Each block of this many batches is from one child. Pass the number of ranks to give a step one child.
        shared: Whether all the children index one dataset.
        seed: It decides the order of the children. Each child has its own seed.

    >>> from xsampler import Sequential
    >>> plan = Interleaved([Sequential(6, batch_size=2), Sequential(3, batch_size=3)])
    >>> sorted(plan.batches(epoch=0))
    [[0, 1], [2, 3], [4, 5], [6, 7, 8]]
    """

    _blend: Blend | None = None
    _shifts: Any = 0
    _stages: Mapping[str, Sequence[Stage]] = {}  # by fingerprint; children that were removed are kept
    _numbers: np.ndarray | None = None  # in a recalled plan, each child's number today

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
        proportions = Proportions(proportions, _groups(lengths))
        if isinstance(num_batches, str):
            num_batches = proportions.turns_to_cover(num_batches, align) * align
        num_batches = checked_num_batches(-(-sum(lengths) // align) * align if num_batches is None else num_batches, 1)
        if num_batches % align:
            raise ValueError(
                f"num_batches={num_batches} would cut a block of align={align}. Pass a multiple of {align}."
            )
        self._check_aligns(children, align)
        _warn_of_moved_readers(children, align)
        self._faults += faults_of_copies(children) if shared else ()
        self._key = derive_key("interleaved", seed)
        self._allotments = Allotments(proportions, num_batches // align, self._key, None)
        # The fingerprint has only a digest of them, and `explain` needs them after a reblend. The default is known.
        is_default = proportions.schedule or proportions.described == _natural(lengths).described
        self._weights = None if is_default else proportions.first.tolist()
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
            # No number of ranks divides both. But an only child of whole blocks is passed on as it is.
            if own > 1 and math.gcd(own, align) == 1 and (len(children) > 1 or len(child) % own):
                self._report_cut_blocks(child, cause, "Give Interleaved the same align.")
            elif own > 1 and own % align:
                warn(f"{cause} The batches of a block of {align} will not be alike. Give both the same align.")

    def for_epoch(self, epoch: int) -> Epoch:
        blend = self._blend
        if not blend or epoch < blend.epoch:
            return self._opened(epoch)
        if epoch > blend.epoch or not blend.batch:
            return self._opened(epoch, self._shifts)
        plain, later = self._opened(epoch), self._opened(epoch, self._shifts, blend)

        def take(numbers: np.ndarray) -> Batches:
            parts, is_later = (plain, later), (numbers >= later.start).astype(np.int64)
            return Batches.gathered(is_later, lambda which, rows: parts[which].take(numbers[rows]))

        joined = copy.copy(later)
        joined.take = take
        return joined

    def hand_over(self, opened: Epoch, place: tuple[int, int]) -> dict[str, Any]:
        blend = self._blend and (self._blend[:3] if self._blend.finisher is None else self._blend[:4])
        return {
            "progress": _progress_of(self, opened, place),
            "blend": blend,
            **super().hand_over(opened, place),
            **({"weights": self._weights} if self._weights else {}),
            **({"stages": self._stages} if self._stages else {}),
            **({"removed": self._blend.removed} if self._blend and self._blend.removed else {}),
        }

    def take_over(self, parts: Mapping[str, str], handed: Mapping[str, Any], change: Change | None = None) -> Plan:
        plan = super().take_over(parts, handed, None if self._takes(parts, "") else change)
        if not change:
            own = handed if fingerprint_of(parts) == plan.fingerprint else {}
            kept = Blend(*own["blend"])._replace(removed=own.get("removed", {})) if own.get("blend") else None
            return _with_blend(plan, kept, own.get("stages", {}))
        progress, adapted = carried(plan, parts, handed, change.call)
        ended = change.batch >= min(len(plan), int(parts["num_batches"]))
        epoch, batch = (change.epoch + 1, 0) if ended else change[:2]
        stages = {name: own for name, own in handed.get("stages", {}).items() if name in progress}
        stages.update({child.fingerprint: child._stages for child in adapted})
        removed = removed_sources(plan, parts, handed, progress)
        blend = Blend(epoch, batch, progress, finisher(plan, progress, batch, change.batch), removed)
        return _with_blend(plan, blend, stages, adapted)

    def _takes(self, parts: Mapping[str, str], call: str) -> bool:
        return parts.get("kind") == "interleaved"

    def _advice(self, parts: Mapping[str, str]) -> str:
        if not self._takes(parts, ""):
            return ""
        changed = changed_children(self, parts, set(map(fingerprint_of, children_parts(parts))))
        if not all(isinstance(self.traits.children[number], AdaptablePlan) for number in changed):
            return ""
        return "adapt" if changed else "reblend"

    def _goes_on_at(self) -> tuple[int, int]:
        return self._blend[:2] if self._blend else (0, 0)

    def _memo(self, parts: Mapping[str, str], handed: Mapping[str, Any]) -> Any:
        lengths = [(fingerprint_of(own), int(own["num_batches"])) for own in children_parts(parts)]
        if "weights" not in handed and parts["proportions"] != _natural([count for _, count in lengths]).described:
            return None  # A function gave them, or the state is too old to have them.
        return {
            "children": [[name, len(handed.get("stages", {}).get(name, ())), length] for name, length in lengths],
            "arguments": {name: int(parts[name]) for name in ("num_batches", "align", "seed")},
            **{name: handed.get(name) for name in ("weights", "blend")},
        }

    def _recalled(self, memo: Any) -> Plan:
        today = collections.defaultdict(list)
        for number, child in enumerate(self.traits.children):
            for count, name in enumerate([*(stage.fingerprint for stage in child._stages), child.fingerprint]):
                today[name, count].append(number)
        numbers = [today[name, count].pop(0) if today[name, count] else -1 for name, count, _ in memo["children"]]
        children = [
            Sequential(length, 1) if number < 0 else _child_as_it_was(self.traits.children[number], count)
            for number, (_, count, length) in zip(numbers, memo["children"])
        ]
        with warnings.catch_warnings():  # The user has had them.
            warnings.simplefilter("ignore")
            plan = Interleaved(children, **memo["arguments"])
        proportions = _natural(list(map(len, children)))
        if memo["weights"]:
            proportions.first = np.array(memo["weights"], dtype=object)
        plan._allotments = Allotments(proportions, len(plan) // plan.traits.align, plan._key, None)
        plan._offsets = [-MAX_SAMPLES if number < 0 else self._offsets[number] for number in numbers]
        plan._numbers = np.array(numbers)
        own_stages = {child.fingerprint: child._stages for child in children if child._stages}
        return _with_blend(plan, Blend(*memo["blend"]) if memo["blend"] else None, own_stages)

    def _sources(self) -> list[tuple[str, int, int]]:
        if not self.traits.dataset_parts:
            return [("shared", 0, self.dataset_size)]
        sources, seen = [], collections.Counter()  # type: ignore[var-annotated]
        for child, offset in zip(self.traits.children, self._offsets):
            name = child._stages[0].fingerprint if child._stages else child.fingerprint
            sources.append((f"{name}+{seen[name]}" if seen[name] else name, offset, child.dataset_size))
            seen[name] += 1
        return sources

    def _after(self, old: Plan) -> Plan:
        plan = super()._after(old)
        if isinstance(old, Interleaved) and old.fingerprint == plan.fingerprint:
            return _with_blend(plan, old._blend, old._stages)
        return _with_blend(plan, None, {})

    def _rewound(self, epoch: int) -> Plan:
        if not self._blend or epoch >= self._blend.epoch:
            return self
        stages = {name: [one._replace(batch=0) for one in own] for name, own in self._stages.items()}
        return _with_blend(self, None, stages if epoch >= 0 else {})

    def _opened(self, epoch: int, shifts: Any = 0, blend: Blend | None = None) -> _Opened:
        """The epoch, or its batches from a blend on. Each child is `shifts` batches further than without a reblend."""
        align, (allotment, chosen) = self.traits.align, self._allotments.of_epoch(epoch)
        halving, earlier = self._laid_out(epoch, allotment)
        firsts, start = earlier + shifts, _first_of_new_order(blend, align) if blend else 0
        skipped = _batches_before(halving, start, align) if start else np.zeros_like(allotment.turns)
        readers = self._readers(firsts + skipped, (allotment.turns * align - skipped).tolist())

        def locate(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The child of each batch, and the batch's number for that child's reader."""
            children, blocks, _ = halving.take(numbers // align)
            own = blocks * align + numbers % align - skipped[children]
            if blend and blend.finisher is not None:
                children = np.where(numbers < start, blend.finisher, children)
                own = np.where(numbers < start, numbers - start, own)
            return children, own

        def take(numbers: np.ndarray) -> Batches:
            children, own = locate(numbers)
            return self._with_every_field(Batches.gathered(children, lambda n, rows: readers[n].take(own[rows])))

        def trained(numbers: np.ndarray) -> np.ndarray:
            (children, own), counts = locate(numbers), np.zeros_like(numbers)
            for number in changed:
                rows = (children == number) & (numbers >= opened.start)
                counts[rows] = readers[number].trained(own[rows])
            return counts

        def search(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            (children, own), found = locate(numbers), np.zeros(len(numbers), dtype=bool)
            for number, (child, offset) in enumerate(zip(self.traits.children, self._offsets)):
                if offset <= wanted[-1] and wanted[0] < offset + child.dataset_size:
                    found[children == number] = readers[number].holds(own[children == number], wanted)
            return found

        opened = _Opened(take, joint_digest(readers, chosen), halving, firsts, blend.batch if blend else 0)
        opened.search = search
        opened.sources = lambda numbers: self._today(locate(numbers)[0])
        changed = [number for number, child in enumerate(self.traits.children) if child._stages and child.batch_size]
        opened.trained = trained if changed else None
        return opened

    def _today(self, children: np.ndarray) -> np.ndarray:
        return children if self._numbers is None else self._numbers[children]

    def _laid_out(self, epoch: int, allotment: Allotment) -> tuple[Halving, np.ndarray]:
        """Which child has each block of the epoch, and each child's batches before the epoch, without a reblend."""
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


def _groups(lengths: list[int]) -> Groups:
    return Groups("children", np.array(lengths, np.int64), arange(len(lengths)))


def _natural(lengths: list[int]) -> Proportions:
    return Proportions("natural", _groups(lengths))


def _first_of_new_order(blend: Blend, align: int) -> int:
    return blend.batch if blend.finisher is None else -(-blend.batch // align) * align


def _child_as_it_was(child: Plan, stages: int) -> Plan:
    return child._recalled({"stages": stages}) if child._stages else child


def _with_blend(plan: Plan, blend: Blend | None, stages: Mapping[str, Any], adapted: Sequence[Plan] = ()) -> Plan:
    """The plan as it goes on after a reblend, or as it was built. Its fingerprint stays the same."""
    stages = {name: tuple(Stage(*stage) for stage in own) for name, own in stages.items()}
    if not isinstance(plan, Interleaved) or (blend, stages) == (plan._blend, plan._stages):
        return plan
    twin, ready = copy.copy(plan), {child.fingerprint: child for child in adapted}
    children = [
        ready.get(one.fingerprint) or staged(one, stages.get(one.fingerprint, ())) for one in plan.traits.children
    ]
    twin._traits = plan.traits._replace(children=tuple(children))
    twin._blend, twin._stages = blend, stages
    if blend:
        halving, earlier = plan._laid_out(blend.epoch, plan._allotments.of_epoch(blend.epoch)[0])
        start, given = _first_of_new_order(blend, plan.traits.align), counts_of(children, blend.progress)
        given[blend.finisher or 0] += start - blend.batch
        twin._shifts = np.array(given, dtype=object) - earlier - _batches_before(halving, start, plan.traits.align)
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
    batch = position[1]
    if blend and opened.start:
        batch = max(batch, _first_of_new_order(blend, plan.traits.align))
    counts = opened.firsts + _batches_before(opened.halving, batch, plan.traits.align)
    if blend and blend.finisher is not None:
        counts[blend.finisher] -= batch - position[1]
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
