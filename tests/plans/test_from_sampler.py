import itertools

import numpy as np
import pytest

import xsampler as xs
from xsampler.inputs import foreign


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


def test_a_batch_is_copied_before_the_sampler_reuses_its_array():
    def sampler(epoch):
        order = np.arange(4)
        for _ in range(3):
            order[:] = np.roll(order, -1)
            yield order[:2]

    assert list(xs.FromSampler(sampler).batches(0)) == [[1, 2], [2, 3], [3, 0]]


def test_a_sampler_that_a_function_returns_gets_its_epoch():
    assert xs.FromSampler(lambda epoch: Rotating(), 4).batch(1, 0) == [1, 2, 3, 0]


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (lambda epoch: type("Sharded", (Rotating,), {"num_replicas": 8})(), "already sharded"),
        (lambda epoch: itertools.cycle(range(9)), "Pass a batch_size"),
        (lambda epoch: None, "returns None"),
        ([[0, 1], 2], "both batches and bare indices"),
    ],
)
def test_what_a_function_returns_is_checked_too(sampler, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xs.FromSampler(sampler, dataset_size=9)


def test_listed_batches_of_one_size_have_a_short_batch_to_drop():
    assert list(xs.Stream(xs.FromSampler([[0, 1], [2, 3], [4]]), tail="drop")) == [[0, 1], [2, 3]]


def test_a_size_that_was_only_guessed_can_be_remapped():
    plan = xs.Remapped(xs.FromSampler(lambda epoch: [epoch, epoch + 1], 2), [70, 80, 90])
    assert plan.batch(1, 0) == [80, 90]
    with pytest.raises(ValueError, match="index 3 in epoch 2, but indices has 3 entries"):
        plan.batch(2, 0)


def test_a_batch_size_attribute_does_not_fix_where_the_short_batch_is():
    class Buckets(Rotating):
        batch_size = 2

        def __iter__(self):
            return iter([[0, 1], [2]][:: -1 if self.epoch else 1])

    assert list(xs.FromSampler(Buckets()).batches(1)) == [[2], [0, 1]]


class EndlessWithLength:
    def __len__(self):
        return 10

    def __iter__(self):
        return itertools.repeat(list(range(256)))


@pytest.mark.parametrize(
    ("sampler", "batch_size", "message"),
    [
        (lambda epoch: itertools.count(), 4, "had not ended after 131,072 indices"),
        (lambda epoch: itertools.repeat(list(range(256))), None, "had not ended after 131,072 indices"),
        (EndlessWithLength(), None, "had not ended after 1,048,576 indices"),
        (lambda epoch: [itertools.count()], None, "a batch past the limit"),
        (lambda epoch: itertools.repeat([]), None, "batch 0 of epoch 0 is empty"),
    ],
)
def test_an_endless_sampler_is_stopped_by_its_count_of_indices(sampler, batch_size, message, monkeypatch):
    monkeypatch.setattr(foreign, "MAX_CHECKED_SAMPLES", 10**5)
    monkeypatch.setattr(foreign, "MAX_BATCH_SIZE", 10**5)
    with pytest.raises(ValueError, match=message):
        xs.FromSampler(sampler, batch_size)


def test_a_long_sampler_with_a_true_length_is_read_whole(monkeypatch):
    monkeypatch.setattr(foreign, "MAX_CHECKED_SAMPLES", 10)
    monkeypatch.setattr(foreign, "_INDICES_AT_ONCE", 4)
    batches = [[number] * (1 + number % 3) for number in range(30)] + [[2**40]]
    assert list(xs.FromSampler(batches).batches(0)) == batches
    assert list(xs.FromSampler(range(24), 24).batches(0)) == [list(range(24))]
    with pytest.raises(ValueError, match=r"sampler\[4:\]\[1\] is -1"):
        xs.FromSampler([0, 1, 2, 3, 4, -1], 2)
