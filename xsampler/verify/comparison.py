"""The result of comparing two runs step by step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..arguments import printable


class Difference(NamedTuple):
    """The first step in which two runs differ.

    Attributes:
        epoch: The epoch of that step.
        rank: The rank that has it.
        step: Its index in the epoch.
        left: The first run's indices in that step, or None if it has no such step. A trace keeps only the first four.
        right: The same for the second run.
        cause: What differs, in words.
    """

    epoch: int
    rank: int
    step: int
    left: list[int] | None
    right: list[int] | None
    cause: str


@dataclass(frozen=True)
class Comparison:
    """The result of `check_parity` or `Trace.diff`. It is true if the runs agree, and `print` shows a summary.

    Attributes:
        names: The names of the two runs.
        steps: The number of steps that were found to agree, on all ranks together.
        difference: The first difference, or None.
        notes: Further remarks, such as which settings differ, or what was not compared.
    """

    names: tuple[str, str]
    steps: int
    difference: Difference | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the runs agree in every step that was compared."""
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
                if indices != []:  # A run that is recorded by value has none to show.
                    lines.append(f"  {name}: {'no such step' if indices is None else indices}")
        return "\n".join(map(printable, [*lines, *self.notes]))
