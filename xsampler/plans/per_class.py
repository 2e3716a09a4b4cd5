from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms import mixing_v1, mixing_v2
from ..algorithms.hashing import derive_key
from ..algorithms.rounding import Quotas
from ..algorithms.stand_ins import stand_ins
from ..arguments import checked_batch_size, checked_seed, shown
from ..labels.class_index import ClassIndex
from ..ragged import starts_of
from ._mixed import checked_version, version_argument
from .base import Plan, num_full_batches
from .batches import Batches
from .contract import Take
from .promises import Promise


class PerClass(Plan):
    """P distinct classes in every batch, with K samples of each side by side.

    All classes are chosen equally often, to within one. The K samples are distinct unless the class has fewer.

    Args:
        labels: A label for each sample, a dataset that has labels, or a `ClassIndex`.
        classes_per_batch: P, the number of classes in one rank's batch.
        samples_per_class: K, the number of samples of each of those classes.
        num_batches: The batches in an epoch. The default is `len(labels) // (P * K)`, and at least 1.
        seed: It decides every random choice.
        version: As in `Balanced`.

    >>> labels = [0, 1, 2, 3] * 5
    >>> plan = PerClass(labels, classes_per_batch=2, samples_per_class=2)
    >>> a, b, c, d = (labels[i] for i in plan.batch(epoch=0, k=0))
    >>> a == b != c == d
    True
    """

    _places_matter = True

    def __init__(
        self,
        labels: Any,
        classes_per_batch: int,
        samples_per_class: int,
        *,
        num_batches: int | None = None,
        seed: int = 0,
        version: int | None = None,
    ) -> None:
        self._p = checked_batch_size(classes_per_batch, "classes_per_batch")
        self._k = checked_batch_size(samples_per_class, "samples_per_class")
        batch_size = checked_batch_size(self._p * self._k, "classes_per_batch * samples_per_class")
        self._seed = checked_seed(seed)
        self._version = checked_version(version)
        self._version_is_default = version is None
        index = ClassIndex(labels)
        if self._p > len(index.counts):
            raise ValueError(
                f"classes_per_batch={self._p}, but labels has only {len(index.counts)} classes. Pass at most that many."
            )
        num_batches = num_full_batches(num_batches, len(index), batch_size)
        self._index, self._turns = index, Quotas.equal(num_batches * self._p, len(index.counts))
        self._key = derive_key("per_class", self._seed)
        self._allotments = mixing_v2.FixedAllotments(self._turns, self._key, -(-index.counts // self._k))
        arguments = {"labels": index, "classes_per_batch": self._p, "samples_per_class": self._k, "seed": self._seed}
        super().__init__(
            "per_class",
            {**arguments, **version_argument(self._version)},
            dataset_size=len(index),
            num_batches=num_batches,
            batch_size=batch_size,
            repeats=bool((self._turns.ceilings() * self._k > index.counts).any()),
            promises=[Promise("distinct keys", "a class", only_warns=("merge", "split", "repeat"))],
        )

    def for_epoch(self, epoch: int) -> Take:
        key, sizes, members = self._key, self._index.counts, self._index.members
        if self._version == 1:
            rows = mixing_v1.per_class(sizes, members, self._turns, self._p, self._k, key, epoch)
        else:
            rows = mixing_v2.mixed(sizes, members, self._allotments.of_epoch(epoch), len(self), self._k, key, epoch)
        return lambda numbers: Batches.of_rows(rows(numbers))

    def _stand_ins(self, banned: np.ndarray) -> np.ndarray:
        members, starts = self._index.members, starts_of(self._index.counts)
        is_free = ~np.isin(members, banned)
        counts = np.add.reduceat(is_free, starts, dtype=np.int64)
        if not counts.all():
            raise ValueError(
                f"Every sample of the class {shown(self._index.classes.tolist()[np.argmin(counts)])} would be banned, "
                "so none could take their places. Keep one, or build the plan without that class, with Remapped."
            )
        places = np.flatnonzero(~is_free)
        classes = np.searchsorted(starts, places[np.argsort(members[places])], side="right") - 1
        return stand_ins(banned, members[is_free], starts_of(counts)[classes], counts[classes])
