from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..frozen.halving import Halving
from ..frozen.hashing import derive_key
from ..inputs.arguments import checked_align, checked_seed
from ..ragged import arange
from ..system.stack import warn
from ._allotments import Allotments, Proportions
from ._parent import ParentPlan, checked_children, joint_digest
from ._proportions import Groups
from ._twins import warn_of_twins
from .base import Plan, checked_num_batches
from .batches import Batches
from .contract import Epoch
from .promises import Promise


class Interleaved(ParentPlan):
    """Each batch is the next batch of one of several plans, in set proportions.

    Each child is spread evenly through an epoch. It runs through its own epochs in order, and goes on where it
    stopped when this plan's epoch ends or the proportions change.

    Args:
        plans: The children. Each indexes its own dataset, and the datasets lie end to end, as in `Concatenated`.
        proportions: Each child's proportion of the batches, in the forms that `Balanced` takes. A dict is by child
            number. "natural" follows the children's lengths.
        num_batches: The batches in an epoch. By default it is the sum of the children's, rounded up to whole runs.
            "cover" is enough for a whole epoch of every child in use.
        align: Each run of this many batches is from one child. Pass the number of ranks to give a step one child.
        shared: Whether all the children index one dataset.
        seed: It decides the order of the children. Each child has its own seed.

    >>> from xsampler import Sequential
    >>> plan = Interleaved([Sequential(6, batch_size=2), Sequential(3, batch_size=3)])
    >>> sorted(plan.batches(epoch=0))
    [[0, 1], [2, 3], [4, 5], [6, 7, 8]]
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        *,
        proportions: Any = "natural",
        num_batches: int | str | None = None,
        align: int = 1,
        shared: bool = False,
        seed: int = 0,
    ) -> None:
        children, align, seed = checked_children(plans), checked_align(align), checked_seed(seed)
        lengths = [len(child) for child in children]
        proportions = Proportions(proportions, Groups("children", np.array(lengths, np.int64), arange(len(lengths))))
        if isinstance(num_batches, str):
            num_batches = proportions.turns_to_cover(num_batches, align) * align
        num_batches = checked_num_batches(-(-sum(lengths) // align) * align if num_batches is None else num_batches, 1)
        if num_batches % align:
            raise ValueError(f"num_batches={num_batches} would cut a run of align={align}. Pass a multiple of {align}.")
        _warn_of_cut_runs(children, align)
        warn_of_twins(children if shared else ())
        self._key = derive_key("interleaved", seed)
        self._allotments = Allotments(proportions, num_batches // align, self._key, None)
        quotas = self._allotments.quotas
        sizes = {size for child in children for size in (child.batch_size, child.traits.last_batch_size)}
        super().__init__(
            "interleaved",
            children,
            shared,
            {"proportions": proportions.described, "align": align, "seed": seed},
            counts=None if proportions.schedule or quotas.fractions.any() else [int(n) * align for n in quotas.floors],
            promises=[Promise("one key", "children", align, only_warns=("merge",))] * (len(children) > 1),
            shuffles=int(np.count_nonzero(proportions.first)) > 1,
            num_batches=num_batches,
            batch_size=sizes.pop() if len(sizes) == 1 else None,
            align=align,
        )

    def for_epoch(self, epoch: int) -> Epoch:
        align, (allotment, chosen) = self.traits.align, self._allotments.of_epoch(epoch)
        readers = self._readers(allotment.before * align, (allotment.turns * align).tolist())
        halving = Halving(allotment.turns, len(self) // align, self._key, epoch)

        def take(numbers: np.ndarray) -> Batches:
            children, runs, _ = halving.take(numbers // align)
            own = runs * align + numbers % align
            return self._with_every_field(Batches.gathered(children, lambda n, rows: readers[n].take(own[rows])))

        return Epoch(take, digest=joint_digest(readers, chosen))


def _warn_of_cut_runs(children: Sequence[Plan], align: int) -> None:
    for number, child in enumerate(children):
        if child.traits.align > 1 and (align == 1 or child.traits.align % align):
            warn(
                f"plans[{number}] has align={child.traits.align}, and Interleaved has align={align}, so the batches "
                "of a step will not be alike. Give Interleaved the same align."
            )
