"""The seeds of MindSpore's ops and of the functions round them. They decide pixels, so they must never change."""

from __future__ import annotations

from .hashing import derive_key
from .seeds import COLLATE, MINDSPORE, NEXT, spread

SLOT = MINDSPORE
UNSET = 5489  # MindSpore's dataset seed has this value when no seed is set.


def usable(seed: int) -> int:
    return seed + (seed == UNSET)


def after(seed: int) -> int:
    """The seed of the op that is called next on the same sample."""
    return spread(seed, 0)[NEXT]


def of_transform(seed: int, number: int) -> tuple[tuple[int, ...], int]:
    """For one of a sample's transforms: the seeds of the global generators, and that of its first op."""
    seeds = spread(seed, 1 + number)
    return seeds, seeds[MINDSPORE]


def of_collate(first_seed: int) -> int:
    return spread(first_seed, 0)[COLLATE]


def of_worker(seed: int) -> tuple[int, ...]:
    """The seeds of a new process's global generators."""
    return spread(seed, 0)


def mask(users_seed: int) -> int:
    """Without `seeded=True`, the draws' seeds are XORed with this, so that the user's seed decides them too."""
    return spread(users_seed, 0)[0]


def pipeline_key(users_seed: int, place: tuple[int, ...]) -> int:
    return derive_key("ops", users_seed, *place)


def workers_key(origin: tuple[int | str, ...], place: tuple[int, ...]) -> int:
    return derive_key("workers", *origin, *place)


def part_key(key: int, part: int | str) -> int:
    """The key of one of a pipeline's functions or processes."""
    return derive_key(key, part)


def of_pipeline(key: int) -> int:
    """The seed that its C++ ops are built with."""
    return usable(key % 2**32)


def of_call(key: int, found: int, call: int) -> int:
    """The first op's seed in one call of a function. The seed that is `found` differs in each worker process."""
    return spread(key ^ found, call)[0]
