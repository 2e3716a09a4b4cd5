from __future__ import annotations

from typing import Any

import numpy as np

from ..frozen.draws import Draws
from ..frozen.hashing import derive_key
from ..frozen.lanes import Lanes
from ..frozen.rounding import Quotas
from ..inputs.arguments import checked_batch_size, checked_seed
from ..inputs.class_index import ClassIndex
from .base import Plan, num_full_batches
from .batches import Batches
from .contract import Objection, Take

_NO_MERGE = Objection(
    "merge", "may put a class of PerClass twice in a batch. Pass merge=1, and accumulate gradients over steps instead."
)
_NO_SPLIT = Objection("split", "leaves a step of PerClass fewer classes, and may part a class's samples. Pass split=1.")


class PerClass(Plan):
    """P distinct classes in every batch, with K samples of each side by side.

    Classes take equal turns, to within one. The K samples are distinct unless the class has fewer.

    >>> labels = [0, 1, 2, 3] * 5
    >>> a, b, c, d = (labels[i] for i in PerClass(labels, classes_per_batch=2, samples_per_class=2).batch(0, 0))
    >>> a == b != c == d
    True
    """

    def __init__(
        self,
        labels: Any,
        classes_per_batch: int,
        samples_per_class: int,
        *,
        num_batches: int | None = None,
        seed: int = 0,
    ) -> None:
        self._p = checked_batch_size(classes_per_batch, "classes_per_batch")
        self._k = checked_batch_size(samples_per_class, "samples_per_class")
        batch_size = checked_batch_size(self._p * self._k, "classes_per_batch * samples_per_class")
        self._seed, index = checked_seed(seed), ClassIndex(labels)
        if self._p > len(index.counts):
            raise ValueError(
                f"classes_per_batch={self._p}, but labels has only {len(index.counts)} classes. Pass at most that many."
            )
        num_batches = num_full_batches(num_batches, len(index), batch_size)
        self._index, self._turns = index, Quotas.equal(num_batches * self._p, len(index.counts))
        super().__init__(
            "per_class",
            {"labels": index, "classes_per_batch": self._p, "samples_per_class": self._k, "seed": self._seed},
            dataset_size=len(index),
            num_batches=num_batches,
            batch_size=batch_size,
            repeats=bool((self._turns.ceilings() * self._k > index.counts).any()),
            objections=[_NO_MERGE, _NO_SPLIT],
        )

    def for_epoch(self, epoch: int) -> Take:
        key = derive_key("per_class", self._seed)
        lanes = Lanes(self._turns.draw(key, epoch), self._p, key, epoch)
        draws = Draws(self._index.counts, self._index.members, key, epoch, self._k)

        def take(numbers: np.ndarray) -> Batches:
            return Batches.of_rows(draws.in_turns(*lanes.take(numbers), self._k).reshape(len(numbers), -1))

        return take
