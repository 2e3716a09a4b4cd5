"""What every plan is: one sequence of batches for each epoch, whatever the number of ranks."""

from __future__ import annotations

import abc
import itertools
import json
from typing import Any, Callable, Iterator, Mapping, NoReturn

import numpy as np

from ..frozen.hashing import digest
from ..inputs.arguments import checked_batch_size, checked_epoch, count_of, integer, shown
from ..inputs.class_index import ClassIndex
from ..inputs.limits import MAX_SAMPLES
from ..ragged import ranges
from .batches import Batches, in_chunks

Take = Callable[[np.ndarray], Batches]
IndexMap = Callable[[np.ndarray], np.ndarray]


class Plan(abc.ABC):
    """Which indices form batch `k` of epoch `e`: immutable, and a pure function of its arguments.

    A subclass calls `__init__` and writes `for_epoch`. `kind` and `arguments` (numbers, text, arrays, class indexes
    and plans) make the fingerprint, so they must hold all that decides the batches. `batch_size` is None if it
    varies; otherwise every batch has it, but for a shorter last one of `last_batch_size`. `shuffles` says whether
    epochs differ, and `repeats` whether a sample may come more than once in one.
    """

    _merges = True  # whether neighbouring batches may be joined into one
    _size_is_known = True  # whether `dataset_size` is the dataset's own, or only as far as the indices are seen to go
    _same_short_batch = False  # whether a shuffle leaves the same samples in the short last batch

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
    ) -> None:
        self._dataset_size = count_of("dataset_size", dataset_size)
        self._batch_size = None if batch_size is None else checked_batch_size(batch_size)
        self._num_batches = checked_num_batches(num_batches, self._batch_size or 1)
        self._last_batch_size = last_batch_size or self._batch_size
        self._shuffles, self._repeats = shuffles, repeats
        sizes = {"dataset_size": self._dataset_size, "batch_size": self._batch_size, "num_batches": self._num_batches}
        self._description = _described({"kind": kind, **sizes, **arguments})
        self._recent: tuple[int, Take] | None = None

    @abc.abstractmethod
    def for_epoch(self, epoch: int) -> Take:
        """Do an epoch's set-up, and return a function from an array of batch numbers to those `Batches`."""

    @property
    def dataset_size(self) -> int:
        return self._dataset_size

    @property
    def batch_size(self) -> int | None:
        """One rank's batch size, or None where it varies."""
        return self._batch_size

    @property
    def fingerprint(self) -> str:
        """Equal for plans with the same arguments and data, on any machine."""
        return digest(json.dumps(self._description, sort_keys=True))

    def __len__(self) -> int:
        """Batches in an epoch, all ranks together."""
        return self._num_batches

    def batch(self, epoch: int, k: int) -> list[int]:
        numbers = np.array([integer("k", k, 0, len(self) - 1)], dtype=np.int64)
        return next(self._epoch(checked_epoch(epoch))(numbers).lists())

    def batches(self, epoch: int) -> Iterator[list[int]]:
        chunks = in_chunks(self._epoch(checked_epoch(epoch)), 0, len(self), self.batch_size)
        return itertools.chain.from_iterable(chunk.lists() for chunk in chunks)

    def __iter__(self) -> NoReturn:
        raise TypeError("A plan has no rank or epoch to iterate. Wrap it in a backend's BatchSampler, or in a Stream.")

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self._description.items() if name != "kind")
        return f"<{type(self).__name__} {arguments}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None}

    def _epoch(self, epoch: int) -> Take:
        """`for_epoch`, remembered for the latest epoch. Threads that race here only repeat the same work."""
        recent = self._recent
        if recent is None or recent[0] != epoch:
            recent = self._recent = (epoch, self.for_epoch(epoch))
        return recent[1]

    def _forget(self) -> None:
        """Drop the remembered epoch, so that a check sees whether making it again gives the same."""
        self._recent = None

    def _deal(self, epoch: int, first: int, world_size: int) -> IndexMap:
        """Which batch goes in each seat, when steps begin at batch `first`. Seats from `len(self)` on are fillers.

        A plan may exchange batches between the seats of one step, except in the last step.
        """
        return lambda seats: seats % len(self)

    def _epoch_digest(self, epoch: int) -> str:
        """What a user's function chose for this epoch, which no fingerprint can foresee. Checkpoints carry it."""
        return ""


class OrderedPlan(Plan):
    """A plan that puts `num_samples` samples in an order and cuts it into batches. A subclass writes `order`."""

    def __init__(
        self,
        kind: str,
        arguments: Mapping[str, Any],
        *,
        dataset_size: int,
        num_samples: int,
        batch_size: int,
        shuffles: bool = True,
        repeats: bool = False,
    ) -> None:
        self._num_samples = integer("num_samples", num_samples, 1, MAX_SAMPLES)
        self._cut = checked_batch_size(batch_size)
        super().__init__(
            kind,
            {**arguments, "num_samples": self._num_samples},
            dataset_size=dataset_size,
            num_batches=-(-self._num_samples // self._cut),
            batch_size=self._cut,
            last_batch_size=self._num_samples % self._cut,
            shuffles=shuffles,
            repeats=repeats,
        )

    @abc.abstractmethod
    def order(self, epoch: int) -> IndexMap:
        """Do an epoch's set-up, and return a function from a flat array of positions to the indices there."""

    def for_epoch(self, epoch: int) -> Take:
        return cut_evenly(self.order(epoch), self._num_samples, self._cut)


class WrappingPlan(Plan):
    """A plan that rewrites each batch of another, and leaves the dealing to it."""

    def __init__(
        self, kind: str, plan: Plan, arguments: Mapping[str, Any], *, dataset_size: int, growth: int, repeats: bool
    ) -> None:
        super().__init__(
            kind,
            {"plan": plan, **arguments},
            dataset_size=dataset_size,
            num_batches=len(plan),
            batch_size=plan.batch_size and plan.batch_size * growth,
            last_batch_size=plan._last_batch_size and plan._last_batch_size * growth,
            shuffles=plan._shuffles,
            repeats=plan._repeats or repeats,
        )
        self._plan, self._merges, self._same_short_batch = plan, plan._merges, plan._same_short_batch
        self._size_is_known = plan._size_is_known

    def _forget(self) -> None:
        super()._forget()
        self._plan._forget()

    def _deal(self, epoch: int, first: int, world_size: int) -> IndexMap:
        return self._plan._deal(epoch, first, world_size)

    def _epoch_digest(self, epoch: int) -> str:
        return self._plan._epoch_digest(epoch)


def cut_evenly(order: IndexMap, num_samples: int, batch_size: int) -> Take:
    def take(numbers: np.ndarray) -> Batches:
        starts = numbers * batch_size
        sizes = np.minimum(num_samples - starts, batch_size)
        return Batches(order(ranges(starts, sizes)), sizes)

    return take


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


def _described(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Each argument as short text, so that a refused checkpoint can say which one differs."""
    description = {}
    for name, value in arguments.items():
        if isinstance(value, Plan):
            description.update({f"{name}.{inner}": text for inner, text in value._description.items()})
        elif isinstance(value, ClassIndex):
            description[name] = f"{len(value.counts)} classes #{digest(value.counts, value.members)}"
        elif isinstance(value, (np.ndarray, list, tuple)):
            array = np.asarray(value)
            numeric = array.dtype.kind in "biuf"
            description[name] = f"{array.size} values #{digest(array if numeric else json.dumps(array.tolist()))}"
        elif value is None or isinstance(value, (int, float, str, np.generic)):
            description[name] = str(value.item() if isinstance(value, np.generic) else value)
        else:
            raise TypeError(
                f"arguments[{name!r}] is {shown(value)}, which has no fingerprint. "
                "Pass a number, text, an array, a ClassIndex or a plan."
            )
    return description
