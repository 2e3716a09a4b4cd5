from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import MAX_CLASSES, MAX_SAMPLES, count_of, flag, listed
from ..ragged import arange
from ._mixed import MixedPlan
from ._proportions import Groups


class Mixture(MixedPlan):
    """Datasets that lie end to end, mixed as `Balanced` mixes classes. Its memory does not grow with their sizes.

    Args:
        sizes: A count or a dataset for each source.
        batch_size: The size of one rank's batch.
        proportions: As in `Balanced`. A dict has the sources' numbers as its keys.
        pure: Whether each batch is taken from one source.
        num_batches: As in `Balanced`.
        seed: It decides every random choice.
        version: As in `Balanced`.

    >>> plan = Mixture([10**12, 1000], batch_size=4, proportions=[3, 1])
    >>> sum(index >= 10**12 for index in plan.batch(epoch=0, k=0))
    1
    """

    def __init__(
        self,
        sizes: Any,
        batch_size: int,
        *,
        proportions: Any = "natural",
        pure: bool = False,
        num_batches: int | str | None = None,
        seed: int = 0,
        version: int | None = None,
    ) -> None:
        sources, pure = listed("sizes", sizes), flag("pure", pure)
        if len(sources) > MAX_CLASSES:
            raise ValueError(f"sizes has {len(sources):,} sources, past the limit of {MAX_CLASSES:,}. Join some.")
        for number, source in enumerate(sources):
            if isinstance(source, (int, np.integer)) and source == 0:
                raise ValueError(
                    f"Source {number} is empty: sizes[{number}] is 0. Leave it out of sizes and proportions."
                )
        counts = [count_of(f"sizes[{number}]", source) for number, source in enumerate(sources)]
        if sum(counts) > MAX_SAMPLES:
            raise ValueError(f"sizes add up to {sum(counts):,}, past the limit of {MAX_SAMPLES:,}. Use fewer samples.")
        groups = Groups("sources", np.array(counts, dtype=np.int64), arange(len(counts)))
        arguments = {"sizes": groups.sizes, "pure": pure}
        super().__init__("mixture", arguments, groups, batch_size, proportions, num_batches, seed, version, pure)
