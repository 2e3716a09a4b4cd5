import itertools

import numpy as np
import pytest

import xsampler as xs


class Rotating:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.roll(np.arange(4), -self.epoch))


class Refilling:
    def __iter__(self):
        batch = []
        for index in range(4):
            batch.append(index)
            if len(batch) == 2:
                yield batch
                batch.clear()


@pytest.mark.parametrize(
    ("sampler", "batch_size", "batches"),
    [
        ([3, 1, 2], 2, [[3, 1], [2]]),
        (np.array([[3, 1], [2, 0]]), None, [[3, 1], [2, 0]]),
        ([(3,), np.array([1, 2])], None, [[3], [1, 2]]),
        (Rotating(), 3, [[1, 2, 3], [0]]),
        (Refilling(), None, [[0, 1], [2, 3]]),
        (lambda epoch: (index for index in (epoch, 5)), 1, [[1], [5]]),
    ],
)
def test_the_users_rule_gives_the_batches(sampler, batch_size, batches):
    assert list(xs.FromSampler(sampler, batch_size).batches(1)) == batches


@pytest.mark.parametrize(
    ("sampler", "batch_size", "message"),
    [
        (lambda epoch, calls=itertools.count(): [next(calls)], 1, "two answers for epoch 0"),  # noqa: B008
        (lambda epoch: range(3 + epoch), 1, "3 indices in epoch 0, but 4 indices in epoch 1"),
        (lambda epoch: [9 * epoch], 1, "index 9 in epoch 1, but dataset_size=9"),
        (type("Sharded", (Rotating,), {"num_shards": 8})(), 1, "already sharded"),
        (iter([1, 2]), 1, "runs only once"),
        ({1, 2}, 1, "Pass a sequence"),
        ([1, 2], None, "Pass a batch_size"),
        ([[1], [2]], 1, "Leave batch_size out"),
        ([[1], []], None, "batch 1 of epoch 0 is empty"),
        ([1, -2], 1, "is -2"),
        ([], 1, "gave nothing"),
    ],
)
def test_a_rule_that_cannot_be_exact_is_refused(sampler, batch_size, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xs.FromSampler(sampler, batch_size, dataset_size=9).batch(1, 0)
