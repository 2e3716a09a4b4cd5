"""What every plan is: one sequence of batches for each epoch, whatever the number of ranks."""

from __future__ import annotations

import abc
import itertools
from typing import Any, Iterable, Iterator, Mapping, NoReturn

import numpy as np

from ..inputs.arguments import HasBatches, checked_align, checked_batch_size, checked_epoch, count_of, integer, shown
from ..inputs.limits import MAX_SAMPLES
from .batches import in_chunks
from .contract import Epoch, Objection, Take, Traits
from .fingerprint import described, fingerprint_of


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
        align: The batches in each run of this many are alike. A stream warns if a step would take from two runs.
        objections: The stream options that would break its guarantee. A child's objections become warnings here.
        dataset_parts: The size of each dataset, if the indices refer to several that lie end to end.
    """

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
    ) -> None:
        self._dataset_size = count_of("dataset_size", dataset_size)
        self._batch_size = None if batch_size is None else checked_batch_size(batch_size)
        self._num_batches = checked_num_batches(num_batches, self._batch_size or 1)
        sizes = {"dataset_size": self._dataset_size, "batch_size": self._batch_size, "num_batches": self._num_batches}
        parts, children = _parts_and_children({"kind": kind, **sizes, **arguments})
        inherited = (one._replace(fatal=False) for child in children for one in child.traits.objections)
        self._traits = Traits(
            children=tuple(children),
            fingerprint_parts=parts,
            last_batch_size=last_batch_size or self._batch_size,
            shuffles=shuffles,
            repeats=repeats,
            knows_size=knows_size,
            deals=deals or any(child.traits.deals for child in children),
            align=checked_align(align),
            objections=tuple(dict.fromkeys([*objections, *inherited])),
            dataset_parts=tuple(dataset_parts),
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
        """Batch `k` of an epoch, computed without the batches before it."""
        numbers = np.array([integer("k", k, 0, len(self) - 1)], dtype=np.int64)
        return next(self.open_epoch(checked_epoch(epoch)).take(numbers).lists())

    def batches(self, epoch: int) -> Iterator[list[int]]:
        """All batches of an epoch, in order."""
        chunks = in_chunks(self.open_epoch(checked_epoch(epoch)).take, 0, len(self), self.batch_size)
        return itertools.chain.from_iterable(chunk.lists() for chunk in chunks)

    def open_epoch(self, epoch: int) -> Epoch:
        """The result of `for_epoch`, as an `Epoch`.

        The latest epoch is remembered. Several threads may call this at once. At worst, they repeat the same work.
        """
        recent = self._recent
        if recent is None or recent[0] != epoch:
            opened = self.for_epoch(epoch)
            recent = self._recent = (epoch, opened if isinstance(opened, Epoch) else Epoch(opened))
        return recent[1]

    def forget_epoch(self) -> None:
        """Drop the remembered epoch, here and in the children. It frees memory, and changes no batch."""
        self._recent = None
        for child in self.traits.children:
            child.forget_epoch()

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


def _parts_and_children(arguments: Mapping[str, Any]) -> tuple[dict[str, str], list[Plan]]:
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
    return parts, list(children.values())
