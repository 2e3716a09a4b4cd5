from __future__ import annotations

from typing import Any

import numpy as np

from ..algorithms.alternation import alternating, deal_apart
from ..algorithms.draws import Draws
from ..algorithms.hashing import derive_key, hashes
from ..algorithms.lanes import Turns
from ..algorithms.rounding import Quotas
from ..arguments import checked_batch_size, checked_seed, choice, flag, shown
from ..labels.class_index import ClassIndex
from ..ragged import arange, ranges
from .base import Plan, num_full_batches
from .batches import Batches
from .contract import Epoch, IndexMap
from .promises import Promise


class SingleClass(Plan):
    """One class in every batch, and another class in the next.

    This holds within an epoch, on every rank of any world size. By default, every sample comes in each epoch. A class
    that fills more than half of the batches, rounded up, is an error.

    Args:
        labels: A label for each sample, a dataset that has labels, or a `ClassIndex`.
        batch_size: The size of one rank's batch.
        remainder: What becomes of a class's last batch. "fill" tops it up from that class, "short" leaves it smaller,
            and "drop" leaves it out.
        balance: Whether all classes get the same number of batches, to within one. All batches are then full, and
            `remainder` has no effect on them.
        seed: It decides every random choice.

    >>> labels = "aaaabb"
    >>> ["".join(labels[i] for i in batch) for batch in SingleClass(list(labels), batch_size=2).batches(epoch=0)]
    ['aa', 'bb', 'aa']
    """

    def __init__(
        self, labels: Any, batch_size: int, *, remainder: str = "fill", balance: bool = False, seed: int = 0
    ) -> None:
        size = self._size = checked_batch_size(batch_size)
        remainder, balance = choice("remainder", remainder, ["fill", "short", "drop"]), flag("balance", balance)
        self._seed, index = checked_seed(seed), ClassIndex(labels)
        if balance:
            num_batches = num_full_batches(None, len(index), size)
            self._turns = Quotas.equal(num_batches, len(index.counts))
        else:
            turns = index.counts // size if remainder == "drop" else -(-index.counts // size)
            num_batches, self._turns = int(turns.sum()), Quotas.whole(turns)
        _check_alternates(index, self._turns.ceilings(), num_batches, size)
        overdrawn = bool((self._turns.ceilings() * size > index.counts).any())
        self._index, short = index, overdrawn and remainder == "short" and not balance
        super().__init__(
            "single_class",
            {"labels": index, "batch_size": size, "remainder": remainder, "balance": balance, "seed": self._seed},
            dataset_size=len(index),
            num_batches=num_batches,
            batch_size=None if short else size,
            repeats=overdrawn and not short,
            deals=True,
            promises=[Promise("one key", "classes")],
        )

    def for_epoch(self, epoch: int) -> Epoch:
        turns, key = self._sequence(epoch), derive_key("single_class", self._seed)
        draws = Draws(self._index.counts, self._index.members, key, epoch, self._size)

        def take(numbers: np.ndarray) -> Batches:
            classes, starts = turns.groups[numbers], turns.numbers[numbers] * self._size
            sizes = np.full_like(starts, self._size)
            if self.batch_size is None:
                sizes = np.minimum(sizes, self._index.counts[classes] - starts)
            return Batches(draws(np.repeat(classes, sizes), ranges(starts, sizes)), sizes)

        def deal(first: int, width: int) -> IndexMap:
            dealt = deal_apart(turns.groups, first, width)
            return lambda slots: dealt[slots - first]

        return Epoch(take, deal=deal)

    def _sequence(self, epoch: int) -> Turns:
        key = derive_key("single_class", self._seed, epoch)
        totals = self._turns.draw(key)
        groups, numbers = alternating(totals, key)
        # The classes' last turns, which hold the remainders, would otherwise all come together.
        firsts = (hashes(key, arange(len(totals))) >> np.uint64(2)).view(np.int64)
        return Turns(groups, (numbers + firsts[groups]) % totals[groups])


def _check_alternates(index: ClassIndex, turns: np.ndarray, num_batches: int, batch_size: int) -> None:
    if not num_batches:
        raise ValueError(
            f'remainder="drop" leaves no batch: the largest class has {index.counts.max()} samples and '
            f'batch_size={batch_size}. Pass a smaller batch_size, or remainder="fill".'
        )
    largest = int(np.argmax(turns))
    if turns[largest] > (num_batches + 1) // 2:
        name = shown((index.classes if index.names is None else index.names)[largest])
        way_out = "Pass balance=True to give classes equal turns."
        if len(turns) == 1:
            way_out = "It is the only class, so not even balance=True helps: use Shuffled."
        raise ValueError(
            f"SingleClass cannot alternate: class {name} fills {turns[largest]} of {num_batches} batches. {way_out}"
        )
