from __future__ import annotations

from typing import Any, Iterable

from .arguments import integer


class Draw(int):
    """An index that carries a seed for its augmentation. With `seeded=True`, a batch is a list of these.

    Args:
        index: The sample's index. A `Draw` is an `int` with this value.
        seed: A number from 0 to 2**32 - 1, which becomes the attribute `seed`.

    >>> draw = Draw(2, seed=7)
    >>> "abc"[draw], draw.seed
    ('c', 7)
    """

    seed: int

    def __new__(cls, index: int, seed: int) -> Draw:
        draw = super().__new__(cls, integer("index", index, 0, 2**63 - 1))
        draw.seed = integer("seed", seed, 0, 2**32 - 1)
        return draw

    def __reduce__(self) -> tuple[Any, ...]:
        return _unchecked, (int(self), self.seed)


def _unchecked(index: int, seed: int) -> Draw:
    draw = int.__new__(Draw, index)
    draw.seed = seed
    return draw


def draws_of(indices: Iterable[int], seeds: Iterable[int]) -> list[Draw]:
    return list(map(_unchecked, indices, seeds))
