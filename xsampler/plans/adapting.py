"""A source that goes on in the middle of an epoch, with more samples or cut in another way.

The rest of that epoch takes the *last* batch numbers of the new plan, so the epoch ends where any other does. If 30
batches are left and the new plan has 50, the run goes on at batch 20.
"""

from __future__ import annotations

import abc
import copy
import functools
import itertools
from typing import Any, Iterable, Mapping, NamedTuple, Sequence, TypeVar

import numpy as np

from ..arguments import MAX_ADAPTATIONS
from .base import Plan
from .batches import Batches
from .contract import Change, Epoch, Take, differences, fingerprint_of

_Plan = TypeVar("_Plan", bound=Plan)

WHAT_ADAPTS = (
    "adapt=True takes only these changes: Shuffled with more samples or another batch_size; Packed with more samples "
    "and no weights; Chunked with more documents, another max_tokens or other rows. "
    "New samples must come after the old ones."
)


class Stage(NamedTuple):
    """What a source was before one change. States store this.

    Attributes:
        fingerprint: That of its plan.
        sizes: The arguments of that plan that may change.
        length: The length of that plan.
        epoch: The source's own epoch at the change.
        batch: The first batch of that epoch that was not trained.
        align: The `align` with which a parent has read it. See `ChildReader`.
    """

    fingerprint: str
    sizes: list[int]
    length: int
    epoch: int
    batch: int
    align: int


class Rest(NamedTuple):
    """The `num_batches` that are left of an epoch. The first `trained` samples of the first one are to be left out."""

    num_batches: int
    take: Take
    trained: int = 0


class AdaptablePlan(Plan):
    """A plan that can build its earlier forms again from its own data. So a state needs only their sizes."""

    _SIZES: tuple[str, ...]  # The fingerprint parts that `_resized` takes. The first is "dataset_size".
    _stages: tuple[Stage, ...] = ()
    _first: Any = None  # the earlier plan that was built last
    _rest: tuple[int, Rest] | None = None

    @abc.abstractmethod
    def _resized(self, *sizes: int) -> AdaptablePlan:
        """The plan over the first samples, with these sizes and the same other arguments."""

    @abc.abstractmethod
    def _rest_after(self, first: Any, stages: Sequence[Stage], epoch: int) -> Rest:
        """The rest of an epoch that the plan `first` began. `stages` has that plan and each later one, up to this."""

    def hand_over(self, opened: Epoch, place: tuple[int, int]) -> dict[str, Any]:
        return {**super().hand_over(opened, place), **({"stages": self._stages} if self._stages else {})}

    def take_over(self, parts: Mapping[str, str], handed: Mapping[str, Any], change: Change | None = None) -> Plan:
        adapts = change and self._takes(parts, change.call)
        plan = super().take_over(parts, handed, None if adapts else change)
        assert isinstance(plan, AdaptablePlan)
        if change:
            return plan.adapted(parts, handed.get("stages", ()), change.epoch, change.batch)
        return staged(plan, handed.get("stages", ()) if fingerprint_of(parts) == plan.fingerprint else ())

    def adapted(
        self, parts: Mapping[str, str], stages: Iterable[Any], epoch: int, batch: int, align: int = 1, name: str = ""
    ) -> AdaptablePlan:
        """This plan as it goes on from the plan with these parts and stages, which has come to this batch."""
        sizes, length = [int(parts[size]) for size in self._SIZES], int(parts["num_batches"])
        try:
            old = self._resized(*sizes) if sizes[0] <= self.dataset_size else self
        except ValueError:
            old = self
        if type(old) is not type(self) or old.traits.fingerprint_parts != parts:
            fault = differences(parts, old.traits.fingerprint_parts) or "it is a subclass"
            raise ValueError(f"{name or 'The plan'} is not the state's source: {fault}. {WHAT_ADAPTS}")
        epochs, batch = divmod(batch, length)
        twin = staged(self, [*stages, (old.fingerprint, sizes, length, epoch + epochs, batch, align)])
        if len(twin._stages_in(epoch + epochs)) > MAX_ADAPTATIONS:
            raise ValueError(
                f"The source has changed {MAX_ADAPTATIONS} times in one epoch, which is the limit. Finish the epoch "
                "with the plan that saved the state, or add the new samples as another child of Interleaved."
            )
        twin._first = old
        return twin

    def forget_epoch(self) -> None:
        super().forget_epoch()
        self._first = self._rest = None

    def _takes(self, parts: Mapping[str, str], call: str) -> bool:
        return call == "adapt" and parts["kind"] == self.traits.fingerprint_parts["kind"]

    def _advice(self, parts: Mapping[str, str]) -> str:
        own = self.traits.fingerprint_parts
        kept = {*own, *parts} - {*self._SIZES, "num_batches", "num_samples"}
        grown = self._takes(parts, "adapt") and int(parts["dataset_size"]) < self.dataset_size
        same = all(parts.get(name) == own.get(name) for name in kept - ({"lengths"} if grown else set()))
        return "adapt" if same and int(parts["dataset_size"]) <= self.dataset_size else ""

    def _goes_on_at(self) -> tuple[int, int]:
        epoch = self._stages[-1].epoch
        return epoch, len(self) - self._rest_of(epoch).num_batches if self._stages_in(epoch) else 0

    def _memo(self, parts: Mapping[str, str], handed: Mapping[str, Any]) -> Any:
        return {"stages": len(handed.get("stages", ()))}

    def _recalled(self, memo: Any) -> Plan:
        count = memo["stages"]
        plan = self if count == len(self._stages) else self._resized(*self._stages[count].sizes)
        return staged(plan, self._stages[:count])

    def _sources(self) -> list[tuple[str, int, int]]:
        return [(self._stages[0].fingerprint if self._stages else self.fingerprint, 0, self.dataset_size)]

    def _after(self, old: Plan) -> Plan:
        plan = super()._after(old)
        return staged(plan, old._stages if old.fingerprint == plan.fingerprint else ())

    def _rewound(self, epoch: int) -> Plan:
        stages = [stage._replace(batch=0) if stage.epoch > epoch else stage for stage in self._stages]
        return staged(self, stages if epoch >= 0 else ())

    def _opening(self, epoch: int) -> Take:
        stages = self._stages_in(epoch)
        if not stages:
            return self.for_epoch(epoch)
        rest = self._rest_of(epoch)
        plain = functools.lru_cache(1)(self.for_epoch)  # Only a look at the epoch's start needs it.
        start = len(self) - rest.num_batches
        early = -epoch * len(self) % stages[-1].align  # This undoes `realigned`.

        def of_part(is_rest: int, numbers: np.ndarray) -> Batches:
            return rest.take(numbers - start) if is_rest else plain(epoch)(numbers)

        def take(numbers: np.ndarray) -> Batches:
            numbers = (numbers + early) % len(self)
            return Batches.gathered((numbers >= start).astype(np.int64), lambda n, rows: of_part(n, numbers[rows]))

        def search(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            numbers = (numbers + early) % len(self) - start
            return np.where(numbers >= 0, inner.holds(np.maximum(numbers, 0), wanted), False)

        opened, inner = Epoch(take), rest.take if isinstance(rest.take, Epoch) else Epoch(rest.take)
        opened.search = search
        if rest.trained:
            opened.trained = lambda numbers: (numbers == start) * rest.trained
        return opened

    def _stages_in(self, epoch: int) -> list[Stage]:
        """The stages of an epoch, from the first that has trained anything."""
        own = (stage for stage in self._stages if stage.epoch == epoch)
        return list(itertools.dropwhile(lambda stage: not stage.batch, own))

    def _rest_of(self, epoch: int) -> Rest:
        rest, first = self._rest, self._first
        if rest is None or rest[0] != epoch:
            stages, parts = self._stages_in(epoch), self.traits.fingerprint_parts
            if first is None or first.fingerprint != stages[0].fingerprint:
                first = self._resized(*stages[0].sizes)
            own = Stage(self.fingerprint, [int(parts[size]) for size in self._SIZES], len(self), epoch, 0, 1)
            rest = self._rest = epoch, self._rest_after(first, [*stages, own], epoch)
            self._first = None
        return rest[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_first": None, "_rest": None}


def staged(plan: _Plan, stages: Iterable[Any]) -> _Plan:
    """The plan as it goes on after these stages. Its fingerprint stays the same."""
    stages = tuple(Stage(*stage) for stage in stages)
    if not isinstance(plan, AdaptablePlan) or stages == plan._stages:
        return plan
    twin = copy.copy(plan)
    twin._stages = stages
    return twin
