"""What every plan is: one sequence of batches for each epoch, whatever the number of ranks."""

from __future__ import annotations

import abc
import copy
import functools
import itertools
from typing import Any, Callable, Iterable, Iterator, Mapping, NoReturn

import numpy as np

from ..algorithms.seeds import batch_keys, draw_seeds
from ..arguments import (
    MAX_NESTING,
    MAX_SAMPLES,
    HasBatches,
    checked_align,
    checked_batch_size,
    checked_epoch,
    count_of,
    integer,
    shown,
)
from ..draw import field_names
from ._old_defaults import as_saved
from .batches import Batches, Drawn, in_chunks, samples_spanned
from .contract import Change, Epoch, Take, Traits, described, fingerprint_of
from .promises import Objection, Promise, checked_objections, checked_promises, objections_of, softened


@HasBatches.register
class Plan(abc.ABC):
    """Which indices form batch `k` of epoch `e`. A plan never changes, and is a pure function of its arguments.

    A subclass calls `__init__` and writes `for_epoch`.

    Args:
        kind: A name for the rule.
        arguments: Everything else that decides the batches: numbers, text, arrays, class indexes, plans and lists of
            plans. They make the fingerprint. The plans among them are this plan's children.
        dataset_size: The number of samples that the indices refer to.
        num_batches: The number of batches in every epoch.
        batch_size: The size of every batch, or None if it varies.
        last_batch_size: The size of the last batch, if that one is shorter.
        shuffles: Whether epochs differ from each other.
        repeats: Whether a sample may come more than once in an epoch.
        knows_size: False if the dataset may be larger than `dataset_size` on purpose.
        deals: Whether its `Epoch` has a `deal`. It is set automatically if a child has one.
        align: The batches in each block of this many are alike. A stream warns if a step would take from two blocks.
        objections: What would break a guarantee that is no `Promise`. A child's objections become warnings here.
        dataset_parts: The size of each dataset, if the indices refer to several that lie end to end.
        promises: What each batch holds. A child's promises are added, and a stream only warns if it breaks those.
        fields: The names of the fields that it attaches with `Batches.with_fields`. A child's fields are added.
    """

    _keeps_promises = True  # False if it regroups its children's samples
    _carries_over = False  # True if it mixes sources, and an epoch may go on inside one where the last stopped
    _keeps_indices = False  # True if it is known to give its children's indices no other meaning
    _keeps_batches = False  # True if it is known to pass its children's batches on whole
    _faults: tuple[str, ...] = ()  # Its own errors whose cure would change the fingerprint. See `faults_of`.
    _short_end: tuple[int, int] | None = None  # See `short_batches`. It is the full size, and that count.
    _version_is_default = False  # True if it takes a `version`, and none was passed
    _with_seed_0: Plan | None = None  # If a config gave it its parent's seed: the same plan with the default seed
    _places_matter = False  # True if a sample's place in its batch has a meaning
    _stages: Any = ()  # What its sources were before `adapt`. It is empty if none has changed.
    _as_built: Plan | None = None  # If it goes on with a run that has the old defaults: the plan that the user built

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any],
        *,
        dataset_size: int,
        num_batches: int,
        batch_size: int | None,
        last_batch_size: int | None = None,
        shuffles: bool = True,
        repeats: bool = False,
        knows_size: bool = True,
        deals: bool = False,
        align: int = 1,
        objections: Iterable[Objection] = (),
        dataset_parts: Iterable[int] = (),
        promises: Iterable[Promise] = (),
        fields: Iterable[str] = (),
    ) -> None:
        self._dataset_size = count_of("dataset_size", dataset_size)
        self._batch_size = None if batch_size is None else checked_batch_size(batch_size)
        self._num_batches = checked_num_batches(num_batches, self._batch_size or 1)
        sizes = {"dataset_size": self._dataset_size, "batch_size": self._batch_size, "num_batches": self._num_batches}
        parts, named = _parts_and_children({"kind": kind, **sizes, **arguments})
        self._child_names = tuple(named)
        children = list(named.values())
        depth = 1 + max((child.traits.depth for child in children), default=0)
        self._faults += _faults_of_depth(depth)
        kept, self._objections = _guarantees(self, promises, objections, children)
        of_promises = (objection for promise in kept for objection in objections_of(promise))
        self._traits = Traits(
            children=tuple(children),
            fingerprint_parts=parts,
            last_batch_size=last_batch_size or self._batch_size,
            shuffles=shuffles,
            repeats=repeats,
            knows_size=knows_size,
            deals=deals or any(child.traits.deals for child in children),
            align=checked_align(align),
            objections=tuple(dict.fromkeys((*self._objections, *of_promises))),
            dataset_parts=tuple(dataset_parts),
            promises=kept,
            depth=depth,
            fields=tuple(dict.fromkeys(itertools.chain(field_names(fields), *(c.traits.fields for c in children)))),
        )
        self._fingerprint = fingerprint_of(parts)
        self._recent: tuple[int, Epoch] | None = None

    @abc.abstractmethod
    def for_epoch(self, epoch: int) -> Take:
        """Do an epoch's set-up. Return a function from an array of batch numbers to those `Batches`, or an `Epoch`."""

    @property
    def dataset_size(self) -> int:
        """The number of samples that the indices refer to."""
        return self._dataset_size

    @property
    def batch_size(self) -> int | None:
        """One rank's batch size, or None where it varies."""
        return self._batch_size

    @property
    def fingerprint(self) -> str:
        """A short text that is equal for plans with the same arguments and data, on any machine."""
        return self._fingerprint

    @property
    def traits(self) -> Traits:
        """What the plan declared about itself, and its children."""
        return self._traits

    def __len__(self) -> int:
        """Batches in an epoch, all ranks together."""
        return self._num_batches

    def batch(self, epoch: int, k: int) -> list[int]:
        """Batch `k` of an epoch, computed without the batches before it. If the plan has fields, it holds `Draw`s."""
        numbers = np.array([integer("k", k, 0, len(self) - 1)], dtype=np.int64)
        return next(_taker(self, checked_epoch(epoch))(numbers).lists())  # type: ignore[no-any-return]

    def batches(self, epoch: int) -> Iterator[list[int]]:
        """All batches of an epoch, in order."""
        chunks = in_chunks(_taker(self, checked_epoch(epoch)), 0, len(self), samples_spanned(self.batch_size))
        return itertools.chain.from_iterable(chunk.lists() for chunk in chunks)

    def open_epoch(self, epoch: int) -> Epoch:
        """The result of `for_epoch`, as an `Epoch`.

        The latest epoch is remembered. Several threads may call this at once. At worst, they repeat the same work.
        """
        recent = self._recent
        if recent is None or recent[0] != epoch:
            made = self._opening(epoch)
            opened = copy.copy(made) if isinstance(made, Epoch) else Epoch(made)
            opened.take = functools.partial(_with_its_fields, opened.take, type(self).__name__, self.traits.fields)
            recent = self._recent = (epoch, opened)
        return recent[1]

    def forget_epoch(self) -> None:
        """Drop the remembered epoch, here and in the children. It frees memory, and changes no batch."""
        self._recent = None
        for child in self.traits.children:
            child.forget_epoch()

    def hand_over(self, opened: Epoch, place: tuple[int, int]) -> dict[str, Any]:
        """For streams: the JSON values that a state must keep before this epoch and batch. `opened` is that epoch."""
        return {"old_defaults": True} if self._as_built else {}

    def take_over(self, parts: Mapping[str, str], handed: Mapping[str, Any], change: Change | None = None) -> Plan:
        """For streams: this plan as it goes on from a state. It may be a copy, since a plan never changes.

        Args:
            parts: The fingerprint parts of the plan that saved the state. They are empty for a trainer's checkpoint
                that has no state of ours, which means that its run has the old defaults.
            handed: What that plan's `hand_over` gave.
            change: If the state is from another plan, the place from which each source goes on with what it has left.
        """
        if change and change.call == "adapt":
            raise ValueError(
                f"The state is from the plan {parts['kind']!r}, and this one is "
                f"{self.traits.fingerprint_parts['kind']!r}. adapt=True needs Shuffled, Packed or Chunked before and "
                "after, alone or as children of an outermost Interleaved. Build the plan as it was, or pass "
                "strict=False in place of adapt=True, to go on from the next epoch."
            )
        if change:
            raise ValueError(
                f"reblend needs Interleaved before and after, but the state is from the plan {parts['kind']!r}, and "
                f"this one is {self.traits.fingerprint_parts['kind']!r}. Use Interleaved as the outermost plan, with a "
                "child for each source, and put any wrapper around the children. Or pass strict=False."
            )
        return as_saved(self, parts, "old_defaults" in handed or not parts)

    def _takes(self, parts: Mapping[str, str], call: str) -> bool:
        """Whether a `Change` with this call is meant for this plan and the one with these parts."""
        return False

    def _advice(self, parts: Mapping[str, str]) -> str:
        """Which of "reblend" and "adapt" would go on from the plan with these parts, or ""."""
        return ""

    def _goes_on_at(self) -> tuple[int, int]:
        """The epoch and the batch at which this plan goes on after its last `Change`."""
        return 0, 0

    def _memo(self, parts: Mapping[str, str], handed: Mapping[str, Any]) -> Any:
        """JSON values from which `_recalled` builds the plan that this one took over from, or None if it cannot."""
        return None

    def _recalled(self, memo: Any) -> Plan:
        """An earlier plan of this run, with today's indices. Those of a source that is gone are negative."""
        raise NotImplementedError

    def _sources(self) -> list[tuple[str, int, int]]:
        """For each source: a name that it keeps through every `Change`, its first index, and its size."""
        return [(self.fingerprint, 0, self.dataset_size)]

    def _stand_ins(self, banned: np.ndarray) -> np.ndarray | None:
        """If places matter: for each of these sorted indices, a row of samples that may take its place, or of -1."""
        if _has_places(self):
            raise no_stand_ins(self)
        return None

    def _batch_costs(self) -> np.ndarray | None:
        """If `align` would make its steps alike: about how much work each batch is, in any order."""
        return None

    def _opening(self, epoch: int) -> Take:
        return self.for_epoch(epoch)

    def _faults_on(self, world_size: int) -> tuple[str, ...]:
        return self._faults

    def _after(self, old: Plan) -> Plan:
        """This plan as it goes on after `old` in one run. It keeps what `old` took over from a state."""
        return as_saved(self, old.traits.fingerprint_parts, True) if old._as_built else self

    def _rewound(self, epoch: int) -> Plan:
        """This plan without the changes that were made after this epoch. If there are none, it is the same object."""
        return self

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A plan cannot be iterated, because it has no rank or epoch. Wrap it in a backend's BatchSampler, or in "
            "a Stream."
        )

    def __repr__(self) -> str:
        parts = self.traits.fingerprint_parts
        return f"<{type(self).__name__} {', '.join(f'{name}={parts[name]}' for name in parts if name != 'kind')}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None}


def faults_of(plan: Plan, world_size: int) -> list[str]:
    """The messages of the errors, in a plan and its children, whose cure would change the fingerprint.

    They stop a run at its first batch, unless it was restored from a checkpoint that had them already.
    """
    inner = [fault for child in plan.traits.children for fault in faults_of(child, world_size)]
    return [*plan._faults_on(world_size), *inner]


def full_size(plan: Plan) -> int | None:
    """The size of a plan's batches, apart from short ones at an epoch's end. It is None if the size varies."""
    return plan._short_end[0] if plan._short_end else plan.batch_size


def short_batches(plan: Plan) -> int:
    """How many of the last batches may be short, in a plan that has a `full_size` but no `batch_size`. Otherwise 0."""
    return plan._short_end[1] if plan._short_end else 0


def _has_places(plan: Plan) -> bool:
    return plan._places_matter or any(map(_has_places, plan.traits.children))


def no_stand_ins(plan: Plan) -> ValueError:
    return ValueError(
        f"The places in a batch of this {type(plan).__name__} matter, and no other sample can safely take the place of "
        "a banned one. Build the plan without those samples, with Remapped, and go on with it from the next epoch."
    )


def held_in_memory(plan: Plan, epoch: int, batches: range) -> Plan:
    """The plan with these batches of one epoch computed, for a caller that reads the shares of all ranks.

    Otherwise each share would lay out their windows again, and deal the whole epoch again.
    """
    inner, first = plan.open_epoch(epoch), batches.start
    select = Batches.joined(list(in_chunks(inner.take, first, batches.stop))).selector()
    opened, twin = copy.copy(inner), copy.copy(plan)

    def take(numbers: np.ndarray) -> Batches:
        is_held = numbers.min() >= first and numbers.max() < batches.stop
        return select(numbers - first) if is_held else inner.take(numbers)

    opened.take = take
    opened.deal = inner.deal and functools.lru_cache(1)(inner.deal)
    if inner.trained:
        trained = inner.trained(np.arange(first, batches.stop))
        opened.trained = lambda numbers: trained.take(numbers - first, mode="clip")
    twin._recent = epoch, opened
    return twin


def _guarantees(
    plan: Plan, own_promises: Iterable[Promise], own_objections: Iterable[Objection], children: list[Plan]
) -> tuple[tuple[Promise, ...], tuple[Objection, ...]]:
    """A plan's promises and its other objections, each with its children's.

    Unless we know that a plan keeps its children's batches whole, a stream only warns of their guarantees.
    """
    promises = checked_promises(own_promises, type(plan).__name__)
    objections = checked_objections(own_objections, type(plan).__name__)
    for child in children:
        if plan._keeps_promises:
            promises += child.traits.promises if plan._keeps_batches else map(softened, child.traits.promises)
        for one in child._objections:
            objections.append(one if plan._keeps_batches or one.option == "regroup" else one._replace(fatal=False))
    return tuple(dict.fromkeys(promises)), tuple(dict.fromkeys(objections))


def _taker(plan: Plan, epoch: int) -> Callable[[np.ndarray], Any]:
    take = plan.open_epoch(epoch).take

    def drawn(numbers: np.ndarray) -> Drawn:
        zeros, batches = np.zeros_like(numbers), take(numbers.copy())
        seeds = draw_seeds(batch_keys(plan.fingerprint, epoch, numbers, zeros), zeros, batches.sizes)
        return Drawn(batches, seeds, batches.sizes, epoch)

    return drawn if plan.traits.fields else take


def _with_its_fields(take: Take, plan: str, declared: tuple[str, ...], numbers: np.ndarray) -> Batches:
    return checked_fields(take(numbers), plan, declared)


def checked_fields(batches: Batches, plan: str, declared: tuple[str, ...]) -> Batches:
    attached = getattr(batches, "fields", ())
    if (attached or declared) and set(attached) != set(declared):
        way_out = (
            "Attach its own with Batches.with_fields. To keep a child's, make new batches with batches.at(places, "
            "sizes) or batches.with_indices(indices), and not with Batches(...)."
            if set(declared) - set(attached)
            else f"Pass fields={list(attached)} to __init__."
        )
        raise ValueError(f"{plan} has the fields {list(declared)}, but its batches have {list(attached)}. {way_out}")
    return batches


def _faults_of_depth(depth: int) -> tuple[str, ...]:
    too_deep = f"This plan nests {depth} deep, past the limit of {MAX_NESTING}. Use one wrapper in place of several."
    if depth > 4 * MAX_NESTING:  # No checkpoint has such a plan, and Python's stack would soon end.
        raise ValueError(too_deep)
    return (too_deep,) if depth > MAX_NESTING else ()


def checked_plan(plan: Any) -> Plan:
    if not isinstance(plan, Plan):
        raise TypeError(
            f"plan must be an xsampler plan, got {shown(plan)}. "
            "Pass one such as Shuffled(dataset, batch_size), or wrap your own sampler in FromSampler."
        )
    return plan


def checked_num_batches(num_batches: Any, batch_size: int) -> int:
    return integer("num_batches", num_batches, 1, -(-MAX_SAMPLES // batch_size))


def num_full_batches(num_batches: Any, dataset_size: int, batch_size: int) -> int:
    """The `num_batches` argument, which defaults to about one pass over the dataset."""
    return checked_num_batches(max(1, dataset_size // batch_size) if num_batches is None else num_batches, batch_size)


def _parts_and_children(arguments: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Plan]]:
    parts, children = {}, {}
    for name, value in arguments.items():
        if isinstance(value, Plan):
            children[name] = value
        elif isinstance(value, (list, tuple)) and value and all(isinstance(entry, Plan) for entry in value):
            children.update({f"{name}[{number}]": child for number, child in enumerate(value)})
        else:
            parts[name] = described(name, value)
    for name, child in children.items():
        parts.update({f"{name}.{inner}": text for inner, text in child.traits.fingerprint_parts.items()})
    return parts, children
