from __future__ import annotations

from typing import Any

from ..inputs.class_index import ClassIndex
from ._mixed import MixedPlan
from ._proportions import Groups


class Balanced(MixedPlan):
    """Every batch holds the classes in set proportions.

    A batch has the floor or the ceiling of `batch_size * p` samples of each class, and an epoch is within one sample
    of exact. A class's samples are drawn equally often, and twice in a batch only if the class is below its quota.

    `proportions` is "uniform", "natural", "sqrt", a list in sorted class order, a dict by label or class name, or a
    function of the epoch that returns one of those. `num_batches` is about one pass over the data by default;
    "cover" is enough to draw every sample of every class in use.

    >>> labels = ["cat"] * 90 + ["dog"] * 10
    >>> plan = Balanced(labels, batch_size=4, proportions={"cat": 1, "dog": 3})
    >>> sorted(labels[i] for i in plan.batch(epoch=0, k=0))
    ['cat', 'dog', 'dog', 'dog']
    >>> deferred = Balanced(labels, 10, proportions=lambda epoch: "natural" if epoch < 160 else "uniform")
    >>> [[labels[i] for i in deferred.batch(epoch, 0)].count("dog") for epoch in (159, 160)]
    [1, 5]
    """

    def __init__(
        self,
        labels: Any,
        batch_size: int,
        *,
        proportions: Any = "uniform",
        num_batches: int | str | None = None,
        seed: int = 0,
    ) -> None:
        index = ClassIndex(labels)
        groups = Groups("classes", index.counts, index.classes, index.names, index.members)
        super().__init__("balanced", {"labels": index}, groups, batch_size, proportions, num_batches, seed)
