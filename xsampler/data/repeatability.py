"""Whether a dataset's samples depend on their draws, and on nothing else."""

from __future__ import annotations

from typing import Any, Mapping

from ..frozen.seeds import spread
from ..inputs.draw import Draw
from .values import digest_of

_SEEDS_TRIED = 16
_OTHERS_LOADED = 64


def check_repeatable(dataset: Any, size: int, count: int, attributes: Mapping[str, Any]) -> None:
    """Load `count` samples with several seeds. Then load some others, and the same draws in the opposite order."""

    def spread_over(samples: int, turn: int) -> list[Draw]:
        indices = (number * size // samples for number in range(samples))
        return [Draw(index, spread(index, turn)[0], **attributes) for index in indices]

    draws = [draw for turn in range(_SEEDS_TRIED) for draw in spread_over(count, turn)]
    first = [digest_of(dataset[draw]) for draw in draws]
    for draw in spread_over(min(size, _OTHERS_LOADED), _SEEDS_TRIED):
        dataset[draw]
    for draw, before in zip(draws[::-1], first[::-1]):
        if digest_of(dataset[draw]) != before:
            raise ValueError(f"Sample {draw} came out differently with the same seed, {_cause(dataset, draw)}")
    if all(len(set(first[number::count])) == 1 for number in range(count)):
        raise ValueError(
            f"No seed changed any of {count} samples, so nothing is augmented. Check that the transform is random, "
            "and that it does not set a fixed seed of its own."
        )


def _cause(dataset: Any, draw: Draw) -> str:
    """If one draw is loaded again and again, a memory of other samples stops changing. A generator does not."""
    results = [digest_of(dataset[draw]) for _ in range(2 * _SEEDS_TRIED)]
    if len(set(results[_SEEDS_TRIED:])) == 1:
        return (
            "because it depends on the samples that were loaded before it, as a mosaic does that takes its partners "
            "from a buffer. No resume could be exact. Draw the partners from the whole dataset."
        )
    return (
        "so it draws from a generator that is not seeded. With Seeded, pass reseed= to seed that generator. With "
        "Augmented, draw only from rng. If there is no such generator, it depends on the samples loaded before it."
    )
