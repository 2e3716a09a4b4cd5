"""Datasets whose augmentation depends on the draw's seed alone."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Callable, Sequence

import numpy as np

from ..frozen.seeds import spread
from ..inputs.arguments import count_of, integer, shown
from ..inputs.draw import Draw
from ..inputs.labels import WithLabelsInParts, WithLabelsInside
from ..system import generators
from .values import digest_of

_RESEED = 5  # which of a sample's seeds `reseed` gets; the global generators have those before it
_SEEDS_TRIED = 16


class DrawnDataset(WithLabelsInside):
    """A dataset that takes a `Draw` for an index. It passes on `len`, the labels and other public attributes."""

    def __init__(self, dataset: Any) -> None:
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"dataset must be indexable, got {shown(dataset)}. Pass a dataset with __getitem__.")
        self.dataset = dataset
        self.seeds_global_generators = seeds_global_generators(dataset)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dataset":
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __getitem__(self, draw: int) -> Any:
        return self.__getitems__([draw])[0]

    def __getitems__(self, draws: Sequence[int]) -> list[Any]:
        """A batch of samples. The generators' states are slow to save, and this saves them only once."""
        for draw in draws:
            if not isinstance(draw, Draw):
                raise TypeError(
                    f"{type(self).__name__} got the plain index {shown(draw)}, which has no seed. Build the sampler "
                    "with seeded=True, and in MindSpore load with batched_dataset. Subset and ConcatDataset drop "
                    f"the seed, so put {type(self).__name__} outside them, or use Concatenated. To look at one "
                    "sample, pass Draw(index, seed)."
                )
        with generators.borrowed() if self.seeds_global_generators else contextlib.nullcontext():
            return list(map(self._load, draws))

    def _load(self, draw: Any) -> Any:
        raise NotImplementedError

    def check(self, samples: int = 8) -> None:
        """Raise a ValueError if the same seed gives two different samples, or if no seed changes anything.

        Args:
            samples: How many samples to try, spread evenly over the dataset.
        """
        size = count_of("dataset", self.dataset)
        count = min(size, integer("samples", samples, 1, 10**6))
        varies = False
        for index in (number * size // count for number in range(count)):
            draws = [Draw(index, spread(index, turn)[0]) for turn in range(_SEEDS_TRIED)]
            first, again = ([digest_of(self[draw]) for draw in order] for order in (draws, draws[::-1]))
            if first != again[::-1]:
                raise ValueError(
                    f"Sample {index} came out differently with the same seed, so it draws from a generator that is not "
                    "seeded. With Seeded, pass reseed= to seed that generator. With Augmented, draw only from rng."
                )
            varies |= len(set(first)) > 1
        if not varies:
            raise ValueError(
                f"No seed changed any of {count} samples, so nothing is augmented. Check that the transform is random, "
                "and that it does not set a fixed seed of its own."
            )


class Seeded(DrawnDataset):
    """Wraps a dataset, and seeds the global generators from the draw's seed before each `dataset[i]`.

    It seeds `random`, NumPy and OpenCV. If they are imported, it seeds torch's CPU generator and MindSpore's dataset
    seed too. Afterwards it puts the caller's states back. Only one thread can load at a time, so use worker processes
    for speed.

    Args:
        dataset: Anything indexable. It gets the `Draw` as its index.
        reseed: A function of a seed, called before each sample, for generators that the dataset keeps by itself.

    >>> class Noisy(list):
    ...     def __getitem__(self, index):
    ...         return np.random.rand()
    >>> dataset = Seeded(Noisy(range(10)))
    >>> dataset[Draw(3, seed=1)] == dataset[Draw(3, seed=1)] != dataset[Draw(3, seed=2)]
    True
    """

    def __init__(self, dataset: Any, *, reseed: Callable[[int], Any] | None = None) -> None:
        if reseed is not None and not callable(reseed):
            raise TypeError(f"reseed must be a function of a seed, got {shown(reseed)}.")
        super().__init__(dataset)
        self.seeds_global_generators, self._reseed = True, reseed

    def _load(self, draw: Draw) -> Any:
        seeds = spread(draw.seed, 0)
        generators.seed_all(seeds)
        if self._reseed:
            self._reseed(seeds[_RESEED])
        return self.dataset[draw]


class Augmented(DrawnDataset):
    """A dataset whose sample is `transform(dataset[i], rng)`. It has no global state, so it is safe on threads.

    Args:
        dataset: Anything indexable. It gets the `Draw` as its index.
        transform: A function of a sample and `rng`, which is a `np.random.RandomState` with the draw's seed. NumPy has
            promised never to change that generator. Use `rng` only during the call.

    >>> dataset = Augmented([10, 20], lambda sample, rng: sample + rng.randint(10))
    >>> dataset[Draw(1, seed=0)]
    25
    """

    def __init__(self, dataset: Any, transform: Callable[[Any, np.random.RandomState], Any]) -> None:
        if not callable(transform):
            raise TypeError(f"transform must be a function of (sample, rng), got {shown(transform)}.")
        super().__init__(dataset)
        self.transform = transform
        # If one Augmented wraps another, the two must not draw the same numbers.
        self._depth = 1 + augmentations_in(dataset)

    def _load(self, draw: Draw) -> Any:
        sample = self.dataset[draw]
        spares = _SPARES.generators
        rng = spares.pop() if spares else np.random.RandomState()
        rng.seed(draw.seed if self._depth == 1 else spread(draw.seed, self._depth)[7])
        sample = self.transform(sample, rng)
        spares.append(rng)
        return sample


class _Spares(threading.local):
    """Seeding a RandomState again takes a twentieth of the time that making one does."""

    def __init__(self) -> None:
        self.generators: list[np.random.RandomState] = []


_SPARES = _Spares()


def seeds_global_generators(dataset: Any) -> bool:
    return getattr(dataset, "seeds_global_generators", None) is True


def takes_draws(dataset: Any) -> bool:
    """Whether a dataset needs `seeded=True`."""
    if isinstance(dataset, WithLabelsInParts):
        return any(map(takes_draws, dataset.datasets))
    return isinstance(dataset, DrawnDataset)


def augmentations_in(dataset: Any) -> int:
    """The most `Augmented` wrappers that a sample of this dataset passes through."""
    if isinstance(dataset, WithLabelsInParts):
        return max(map(augmentations_in, dataset.datasets))
    return (
        isinstance(dataset, Augmented) + augmentations_in(dataset.dataset) if isinstance(dataset, DrawnDataset) else 0
    )
