"""Datasets whose augmentation depends on the draw's seed alone."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, Sequence

import numpy as np

from ..algorithms.seeds import RESEED, augmentation_seed, spread
from ..arguments import count_of, flag, integer, shown
from ..draw import Draw
from ..labels.arrays import WithLabelsInParts, torch_parts
from . import generators
from .collated import UnsizedWithSeeds, WithSeeds
from .repeatability import FirstDraws, as_one_batch, check_repeatable
from .wrapper import AroundOne, can_be_called, set_inside


class DrawnDataset(AroundOne):
    """A dataset that needs a `Draw` for an index."""

    def __init__(self, dataset: Any, check: bool) -> None:
        super().__init__(dataset)
        self.seeds_global_generators = seeds_global_generators(dataset)
        self._first_draws = FirstDraws(flag("check", check) and not _is_unchecked(dataset))

    def __getitem__(self, draw: int) -> Any:
        return self.__getitems__([draw])[0]

    def __getitems__(self, draws: Sequence[int]) -> list[Any]:
        """A batch of samples. The generators' states are slow to save, and this saves them only once."""
        for draw in draws:
            if not isinstance(draw, Draw):
                raise TypeError(
                    f"{type(self).__name__} got the plain index {shown(draw)}, which has no seed. In MindSpore, load "
                    "it with batched_dataset. If a wrapper or a loop of your own hides it from the sampler, build the "
                    "sampler with seeded=True, and pass on each index, or index.with_index(other). Subset and "
                    f"ConcatDataset drop the seed, so put {type(self).__name__} outside them, or use Concatenated. "
                    "To look at one sample, pass Draw(index, seed)."
                )
        load = functools.partial(as_one_batch, functools.partial(self._first_draws.load, self._load_one, draws))
        return generators.while_borrowed(load) if self.seeds_global_generators else load()

    def _load_one(self, draw: Draw) -> Any:
        if self.seeds_global_generators and generators.shared.borrower != threading.get_ident():
            return generators.while_borrowed(functools.partial(self._load, draw))  # The check may come later.
        return self._load(draw)

    def _load(self, draw: Any) -> Any:
        raise NotImplementedError

    def check(self, samples: int = 8, **attributes: Any) -> None:
        """Raise a ValueError if the same seed gives two different samples, or if no seed changes anything.

        It also finds a sample that depends on those loaded before it. It tries many more draws than the check that
        the wrapper runs by itself.

        Args:
            samples: How many samples to try, spread evenly over the dataset.
            attributes: These go to each `Draw`, such as `epoch=10` or `scale=320`.
        """
        size = count_of("dataset", self.dataset)
        check_repeatable(self, size, min(size, integer("samples", samples, 1, 10**6)), attributes)


class Seeded(DrawnDataset):
    """Wraps a dataset, and seeds the global generators from the draw's seed before each `dataset[i]`.

    It seeds `random`, NumPy and OpenCV. If they are imported, it seeds torch's CPU generator and MindSpore's dataset
    seed too. Afterwards it puts the caller's states back. Only one thread can load at a time, so use worker processes
    for speed.

    An attribute that you set on it, such as `transform`, is set on the dataset inside. What a subclass sets in its
    `__init__` stays its own. torch's `Subset` and `ConcatDataset` pass nothing on, so a function that would stop at one
    of those is an error.

    Args:
        dataset: Anything indexable. It gets the `Draw` as its index.
        reseed: A function of a seed, called before each sample, for generators that the dataset keeps by itself.
        check: Whether each process loads its first eight draws twice, and raises if a sample differs. It compares 1,000
            items of each list or dict, and about 260,000 numbers of each array. Of an object it compares the public
            attributes, but not the objects inside it. Pass False if a sample differs on purpose.

    >>> class Noisy(list):
    ...     def __getitem__(self, index):
    ...         return np.random.rand()
    >>> dataset = Seeded(Noisy(range(10)))
    >>> dataset[Draw(3, seed=1)] == dataset[Draw(3, seed=1)] != dataset[Draw(3, seed=2)]
    True
    """

    def __init__(self, dataset: Any, *, reseed: Callable[[int], Any] | None = None, check: bool = True) -> None:
        if reseed is not None and not callable(reseed):
            raise TypeError(f"reseed must be a function of a seed, got {shown(reseed)}.")
        super().__init__(dataset, check)
        self.seeds_global_generators = True
        self._reseed = reseed

    def _load(self, draw: Draw) -> Any:
        seeds = spread(draw.seed, 0)
        generators.seed_all(seeds)
        if self._reseed:
            self._reseed(seeds[RESEED])
        return self.dataset[draw]


class Augmented(DrawnDataset):
    """A dataset whose sample is `transform(dataset[i], rng)`. It has no global state, so it is safe on threads.

    Attributes that you set go to the dataset inside, as with `Seeded`. But a `transform` that takes `(sample, rng)`
    replaces this wrapper's own. If it could be either one's, that is an error.

    Args:
        dataset: Anything indexable. It gets the `Draw` as its index.
        transform: A function of a sample and `rng`, which is a `np.random.RandomState` with the draw's seed. NumPy has
            promised never to change that generator. Use `rng` only during the call.
        with_draw: Whether it is called as `transform(sample, rng, draw)`, to read the `Draw`'s epoch or fields.
        check: As in `Seeded`.

    >>> dataset = Augmented([10, 20], lambda sample, rng: sample + rng.randint(10))
    >>> dataset[Draw(1, seed=0)]
    25
    """

    def __init__(
        self, dataset: Any, transform: Callable[..., Any], *, with_draw: bool = False, check: bool = True
    ) -> None:
        if not callable(transform):
            raise TypeError(f"transform must be a function of (sample, rng), got {shown(transform)}.")
        super().__init__(dataset, check)
        self.transform = transform
        self._with_draw = flag("with_draw", with_draw)
        self._depth = 1 + augmentations_in(dataset)

    def __setattr__(self, name: str, value: Any) -> None:
        """Both this wrapper and its dataset may have a `transform`. Only ours is called with a generator."""
        if name == "transform" and self._own is not None:
            if not can_be_called(value, 2 + self._with_draw) and set_inside(self.dataset, name, value):
                return
            if can_be_called(value, 1) and hasattr(self.dataset, name):
                raise ValueError(
                    "This transform could be Augmented's own, or its dataset's. For the dataset's, write "
                    "augmented.dataset.transform = .... For Augmented's, set a function whose arguments have no "
                    "defaults, such as lambda sample, rng: transform(sample, rng)."
                )
        super().__setattr__(name, value)

    def _load(self, draw: Draw) -> Any:
        sample = self.dataset[draw]
        spares = _SPARES.generators
        rng = spares.pop() if spares else np.random.RandomState()
        rng.seed(augmentation_seed(draw.seed, self._depth))
        sample = self.transform(sample, rng, draw) if self._with_draw else self.transform(sample, rng)
        spares.append(rng)
        return sample


class _Spares(threading.local):
    """Seeding a RandomState again takes a twentieth of the time that making one does."""

    def __init__(self) -> None:
        self.generators: list[np.random.RandomState] = []


_SPARES = _Spares()


def seeds_global_generators(dataset: Any) -> bool:
    """Whether the dataset seeds the process's generators, as `Seeded` does. If so, threads cannot load it together."""
    return getattr(dataset, "seeds_global_generators", None) is True


def only_passes_on(dataset: Any) -> bool:
    """Whether it is a wrapper that reads no field of a draw, and gives the draw to its dataset."""
    kind = type(dataset)
    return kind in (Seeded, WithSeeds, UnsizedWithSeeds) or (kind is Augmented and not dataset._with_draw)


def needs_draws(dataset: Any) -> bool:
    """Whether a dataset is a `Seeded` or an `Augmented`, or holds one inside our own wrappers or torch's."""
    return isinstance(dataset, (DrawnDataset, WithSeeds)) or any(map(needs_draws, _datasets_in(dataset)))


def _is_unchecked(dataset: Any) -> bool:
    """Whether the dataset is, or holds, a wrapper with `check=False`. A wrapper around it must not check it either."""
    if isinstance(dataset, DrawnDataset):
        return not dataset._first_draws.checks
    return any(map(_is_unchecked, _datasets_in(dataset)))


def _datasets_in(dataset: Any) -> list[Any]:
    if isinstance(dataset, WithLabelsInParts):
        return dataset.datasets
    return [dataset.dataset] if isinstance(dataset, AroundOne) else torch_parts(dataset)


def augmentations_in(dataset: Any) -> int:
    """The most `Augmented` wrappers that a sample of this dataset passes through."""
    if isinstance(dataset, WithLabelsInParts):
        return max(map(augmentations_in, dataset.datasets))
    return isinstance(dataset, Augmented) + augmentations_in(dataset.dataset) if isinstance(dataset, AroundOne) else 0
