"""Seeding a `collate_fn` in a loader like torch's.

Such a loader gives `collate_fn` only the samples. So the dataset adds the batch's seed to them, and the new
`collate_fn` takes it off again.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence, Sized

from ..arguments import shown
from ..draw import Draw
from . import generators
from .repeatability import as_one_batch
from .wrapper import AroundOne, samples_of


class _Loaded(NamedTuple):
    seed: int
    data: Any


class WithSeeds(AroundOne):
    """A dataset that returns the first draw's seed together with what it loads."""

    def __init__(self, dataset: Any, passes_draws: bool) -> None:
        super().__init__(dataset)
        self._passes_draws = passes_draws

    def __getitem__(self, draw: int) -> _Loaded:
        return _Loaded(_seed_of(draw), self.dataset[draw if self._passes_draws else int(draw)])

    def __getitems__(self, draws: Sequence[int]) -> _Loaded:
        seed = _seed_of(draws[0])
        indices = draws if self._passes_draws else list(map(int, draws))
        return _Loaded(seed, as_one_batch(lambda: samples_of(self.dataset, indices)))


class UnsizedWithSeeds(WithSeeds):
    __len__ = None  # type: ignore[assignment]


def _seed_of(draw: int) -> int:
    if not isinstance(draw, Draw):
        raise TypeError(
            f"The dataset of seed_collate got the plain index {shown(draw)}, which has no seed. Give that dataset "
            "straight to the loader, with batch_sampler=BatchSampler(plan, seeded=True)."
        )
    return draw.seed


def _collate(collate_fn: Callable[[Any], Any], loaded: Any) -> Any:
    if isinstance(loaded, list) and isinstance(loaded[0], _Loaded):  # This loader does not call `__getitems__`.
        loaded = _Loaded(loaded[0].seed, [one.data for one in loaded])
    if not isinstance(loaded, _Loaded):
        raise TypeError("The samples have no seed. Give the loader both results of seed_collate, the dataset too.")
    return generators.while_collating(loaded.seed, functools.partial(collate_fn, loaded.data))


def with_seeded_collate(
    dataset: Any, collate_fn: Callable[[Any], Any], passes_draws: bool
) -> tuple[Any, Callable[[Any], Any]]:
    """A dataset and a `collate_fn` to use together. Unless `passes_draws`, the dataset inside gets plain indices."""
    if not callable(collate_fn):
        raise TypeError(f"collate_fn must be a function of a list of samples, got {shown(collate_fn)}.")
    kind = WithSeeds if isinstance(dataset, Sized) else UnsizedWithSeeds
    return kind(dataset, passes_draws), functools.partial(_collate, collate_fn)
