"""The result of comparing two runs step by step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..inputs.arguments import printable


class Difference(NamedTuple):
    """Where two runs first part, and the indices that each has there: None if it has no such step."""

    epoch: int
    rank: int
    step: int
    left: list[int] | None
    right: list[int] | None
    cause: str


@dataclass(frozen=True)
class Comparison:
    """`steps` counts the steps, of all ranks, in which the runs called `names` were found to agree."""

    names: tuple[str, str]
    steps: int
    difference: Difference | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        both, where = " and ".join(self.names), self.difference
        if where is None:
            lines = [f"{both} agree in all {self.steps:,} steps."]
        else:
            lines = [
                f"{both} first differ at epoch {where.epoch}, rank {where.rank}, step {where.step}: {where.cause}."
            ]
            for name, indices in zip(self.names, (where.left, where.right)):
                lines.append(f"  {name}: {'no such step' if indices is None else indices}")
        return "\n".join(map(printable, [*lines, *self.notes]))
