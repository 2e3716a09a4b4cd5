"""`check_plan` can fail."""

import itertools

import numpy as np
import pytest

import xsampler as xs
from xsampler.testing import check_plan


class Ordered(xs.OrderedPlan):
    def __init__(self, order, **claims):
        super().__init__("test", {}, dataset_size=20, num_samples=20, batch_size=3, **claims)
        self.make_order = order

    def order(self, epoch):
        return self.make_order(epoch)


class Cut(xs.Plan):
    def __init__(self, size, batch_size):
        super().__init__("test", {}, dataset_size=20, num_batches=4, batch_size=batch_size, shuffles=False)
        self.size = size

    def for_epoch(self, epoch):
        return lambda numbers: xs.Batches.of_rows(numbers[:, None] * self.size + np.arange(self.size))


calls = itertools.count()


@pytest.mark.parametrize(
    ("plan", "fault"),
    [
        (Ordered(lambda epoch: xs.Permutation(20, next(calls))), "differently the second time"),
        (Ordered(lambda epoch: lambda positions: positions[::-1]), "which others are asked for"),
        (Ordered(lambda epoch: lambda positions: positions + 1), "outside range"),
        (Ordered(lambda epoch: lambda positions: positions // 2), "repeats=True"),
        (Ordered(lambda epoch: lambda positions: positions / 1), "not integers"),
        (Ordered(lambda epoch: lambda positions: positions[1:]), "one flat array"),
        (Ordered(lambda epoch: xs.Permutation(20, 0)), "every epoch is the same"),
        (Ordered(lambda epoch: xs.Permutation(20, epoch), shuffles=False), "epochs differ"),
        (Cut(0, None), "empty batch"),
        (Cut(2, 3), "batch sizes"),
    ],
)
def test_a_broken_plan_is_caught(plan, fault):
    with pytest.raises(AssertionError, match=fault):
        check_plan(plan)
