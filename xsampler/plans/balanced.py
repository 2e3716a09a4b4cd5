from __future__ import annotations

from typing import Any

from ..labels.class_index import ClassIndex
from ._mixed import MixedPlan
from ._proportions import Groups


class Balanced(MixedPlan):
    """Every batch holds the classes in set proportions.

    If a class has the proportion `p`, a batch has `batch_size * p` samples of it, rounded down or up. The class's total
    in an epoch is also exact to within one sample. In an epoch, the samples of a class are drawn equally often, to
    within one. A sample comes twice in a batch only if its class is too small to fill its places.

    Args:
        labels: A label for each sample, a dataset that has labels, or a `ClassIndex`.
        batch_size: The size of one rank's batch.
        proportions: "uniform", "natural", "sqrt", a list in sorted class order, or a dict by label or class name. It
            may also be a function of the epoch that returns one of those. "natural" follows the classes' sizes, and
            "sqrt" follows their square roots. The numbers need not add up to 1.
        num_batches: The batches in an epoch. The default is `len(labels) // batch_size`, and at least 1. "cover" is
            enough to draw every sample of every class in use.
        seed: It decides every random choice.
        version: Leave it out. A new run then has version 2, and a restored run has the version of its checkpoint.
            Version 1 mixes less well. Pass 1 only to repeat such a run without its checkpoint.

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
        version: int | None = None,
    ) -> None:
        index = ClassIndex(labels)
        groups = Groups("classes", index.counts, index.classes, index.names, index.members)
        super().__init__("balanced", {"labels": index}, groups, batch_size, proportions, num_batches, seed, version)
