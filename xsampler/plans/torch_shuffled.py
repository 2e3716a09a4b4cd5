from __future__ import annotations

from typing import Sized

import numpy as np

from ..algorithms.torch_order import randperm
from ..arguments import MAX_TORCH_SHUFFLED, MAX_WORLD_SIZE, checked_batch_size, checked_seed, count_of, flag, integer
from ..ragged import ranges
from .base import Plan
from .batches import Batches
from .contract import Take


class TorchShuffled(Plan):
    """The batches of torch's `DistributedSampler`. For `shuffle=True` or any other sampler, use `Replayed`.

    On `world_size` ranks, they are exactly those of `DataLoader(batch_size=batch_size, drop_last=drop_last,
    sampler=DistributedSampler(seed=seed))`. As in torch, a few samples come twice if `world_size` does not divide `n`,
    and every rank's last batch may be short. If several ranks end with a short batch, the plan's `batch_size` is None.
    Index samplers and `tail="pad_full"` still take it. The plan holds an epoch's order in memory. It does not need
    torch.

    Args:
        n: The number of samples, or a dataset. The limit is 214,748,363 samples.
        batch_size: The `DataLoader`'s batch size.
        world_size: The number of ranks in the PyTorch run. You may leave it out only on one rank.
        seed: The `DistributedSampler`'s seed.
        drop_last: The `DataLoader`'s argument of this name, not the `DistributedSampler`'s.

    >>> list(TorchShuffled(6, batch_size=2, world_size=2).batches(epoch=0))
    [[2, 3], [5, 0], [1], [4]]
    """

    def __init__(
        self, n: int | Sized, batch_size: int, *, world_size: int | None = None, seed: int = 0, drop_last: bool = False
    ) -> None:
        n, size = integer("n", count_of("n", n), 1, MAX_TORCH_SHUFFLED), checked_batch_size(batch_size)
        self._knows_ranks = world_size is not None
        ranks = integer("world_size", world_size, 1, MAX_WORLD_SIZE) if self._knows_ranks else 1
        self._seed = checked_seed(seed)
        each = -(-n // ranks)
        if flag("drop_last", drop_last) and each < size:
            raise ValueError(
                f"drop_last=True leaves no batch: each rank has {each} samples. Pass a smaller batch_size."
            )
        each -= each % size if drop_last else 0
        self._ranks, self._size, self._each = ranks, size, each
        several_short = ranks > 1 and each % size > 0
        self._short_end = (size, ranks) if several_short else None
        super().__init__(
            "torch_shuffled",
            {"batch_size": size, "world_size": ranks, "seed": self._seed, "drop_last": drop_last},
            dataset_size=n,
            num_batches=-(-each // size) * ranks,
            batch_size=None if several_short else size,
            last_batch_size=None if several_short else each % size,
            repeats=each * ranks > n,
        )

    def _faults_on(self, world_size: int) -> tuple[str, ...]:
        if self._knows_ranks or world_size == 1:
            return ()
        return (
            f"TorchShuffled has no world_size, so on {world_size} ranks it would not give torch's batches. Pass the "
            f"number of ranks of the PyTorch run, such as world_size={world_size}.",
        )

    def for_epoch(self, epoch: int) -> Take:
        order = randperm(self.dataset_size, self._seed + epoch)

        def take(numbers: np.ndarray) -> Batches:
            steps, ranks = np.divmod(numbers, self._ranks)
            sizes = np.minimum(self._each - steps * self._size, self._size)
            positions = ranges(steps * self._size, sizes) * self._ranks + np.repeat(ranks, sizes)
            return Batches(order[positions % len(order)], sizes)

        return take
