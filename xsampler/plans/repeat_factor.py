from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from ..algorithms.permutation import Permutation
from ..algorithms.rounding import Quotas, summing_to
from ..arguments import check_listed_size, checked_seed, real
from ..labels.sets import Pairs, read_pairs
from .contract import IndexMap
from .ordered import OrderedPlan


class RepeatFactor(OrderedPlan):
    """Multi-label samples, repeated by their rarest class, as in LVIS (Gupta et al., 2019).

    A class that is in a fraction `f` of the samples has the factor `max(1, sqrt(threshold / f))`. A sample takes the
    largest factor of its classes. It comes that many times in an epoch, rounded down or up at random. A sample with no
    label comes once. An epoch's length is the sum of the samples' factors, rounded.

    >>> plan = RepeatFactor([["rare", "common"], ["common"], ["common"], ["common"]], batch_size=5, threshold=1)
    >>> sorted(plan.batch(epoch=0, k=0))
    [0, 0, 1, 2, 3]

    Args:
        label_sets: A list of labels for each sample. Or a matrix with a row for each sample and a column for each
            class: a sparse one of SciPy or torch, or a multi-hot one, which has two or more columns and only 0 and 1.
        batch_size: The number of samples in one rank's batch.
        threshold: A class is repeated if the fraction of the samples that have it is below this number.
        seed: Another seed gives another order.
    """

    def __init__(self, label_sets: Any, batch_size: int, *, threshold: float = 0.001, seed: int = 0) -> None:
        self._seed, threshold = checked_seed(seed), real("threshold", threshold, 0, 1)
        # Samples whose rarest classes are equally large are of one kind. There are few kinds, and each has one factor.
        pairs, self._faults = read_pairs(label_sets)
        class_sizes, kinds = _rarest_class_sizes(pairs)
        del pairs
        size, counts = len(kinds), np.bincount(kinds, minlength=len(class_sizes))
        factors = np.maximum(1.0, np.sqrt(threshold / (class_sizes / size)))
        total = sum(Fraction(factor) * count for factor, count in zip(factors.tolist(), counts.tolist()))
        num_samples = round(float(total))
        check_listed_size(f"An epoch with threshold={threshold}", num_samples)
        self._copies = Quotas(summing_to(num_samples, factors, counts, kinds))
        super().__init__(
            "repeat_factor",
            {"label_sets": factors[kinds], "threshold": threshold, "seed": self._seed},
            dataset_size=size,
            num_samples=num_samples,
            batch_size=batch_size,
            repeats=num_samples > size,
        )

    def order(self, epoch: int) -> IndexMap:
        key = "repeat_factor", self._seed, epoch
        samples = np.repeat(np.arange(self.dataset_size, dtype=np.int32), self._copies.draw(*key))
        shuffle = Permutation(len(samples), *key)
        return lambda positions: samples.take(shuffle(positions))


def _rarest_class_sizes(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """The distinct class sizes in rising order, and for each sample the place of its rarest class's size among them."""
    # A sample with no label comes once, as if its class were in every sample.
    sizes, places = np.unique(np.append(np.bincount(pairs.numbers), pairs.size), return_inverse=True)
    places = places.astype(np.min_scalar_type(len(sizes)))
    kinds = np.full(pairs.size, places[-1])
    if len(pairs.samples):
        firsts = np.flatnonzero(np.append(True, pairs.samples[1:] != pairs.samples[:-1]))
        kinds[pairs.samples[firsts]] = np.minimum.reduceat(places[pairs.numbers], firsts)
    return sizes, kinds
