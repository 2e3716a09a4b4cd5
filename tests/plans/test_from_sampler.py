import itertools

import numpy as np
import pytest

import xsampler as xs
from xsampler.plans import _foreign as foreign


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
        return itertools.chain(itertools.repeat(list(range(256))))


def for_ever(epoch):
    while True:
        yield [0, 1]


@pytest.mark.parametrize(
    ("sampler", "batch_size", "message"),
    [
        (lambda epoch: itertools.count(), 4, "more than 100,000 indices"),
        (lambda epoch: itertools.repeat(np.arange(256)), None, "more than 100,000 indices"),
        (for_ever, None, "more than 100,000 indices"),
        (EndlessWithLength(), None, "more than 100,000 indices"),
        (lambda epoch: [itertools.count()], None, "a batch past the limit"),
        (lambda epoch: itertools.repeat([]), None, "batch 0 of epoch 0 is empty"),
    ],
)
def test_an_endless_sampler_is_refused_at_the_limit(sampler, batch_size, message, monkeypatch):
    monkeypatch.setattr(foreign, "MAX_BATCH_SIZE", 10**5)
    monkeypatch.setattr(foreign, "MAX_CHECKED_SAMPLES", 10**5)
    with pytest.raises(ValueError, match=message):
        xs.FromSampler(sampler, batch_size)


def test_a_dataset_size_lowers_the_limit_and_both_ways_out_work():
    def first(count):
        return lambda epoch: itertools.islice(itertools.cycle([range(1000)]), count)

    with pytest.raises(ValueError, match=r"more than 1,100,000 indices.*islice.*make it a list"):
        xs.FromSampler(first(1101), dataset_size=1000)
    assert len(xs.FromSampler(first(1100), dataset_size=1000)) == 1100
    assert len(xs.FromSampler(lambda epoch: list(first(1101)(epoch)), dataset_size=1000)) == 1101


def until_break(epoch):
    number = 0
    while True:
        yield [number, epoch]
        number += 1
        if number == 30:
            break


def until_return(epoch):
    batches = until_break(epoch)
    while True:
        try:
            yield next(batches)
        except StopIteration:
            return


def lazy_batches(epoch):
    indices = itertools.chain.from_iterable(until_break(epoch))
    return (itertools.chain([first], itertools.islice(indices, 1)) for first in indices)


class Reseeded:
    """Its passes share one state, so a pass goes wrong if another one runs beside it or before it."""

    def set_epoch(self, epoch):
        self.batches = until_break(epoch)

    def __iter__(self):
        return self.batches


@pytest.mark.parametrize("sampler", [until_break, until_return, lazy_batches, Reseeded()])
@pytest.mark.parametrize("at_once", [4, 7, 60])
def test_a_sampler_with_no_length_is_read_whole_up_to_the_limit(sampler, at_once, monkeypatch):
    monkeypatch.setattr(foreign, "MAX_CHECKED_SAMPLES", 60)
    monkeypatch.setattr(foreign, "_INDICES_AT_ONCE", at_once)
    plan = xs.FromSampler(sampler)
    for epoch in (0, 3):
        assert list(plan.batches(epoch)) == [[number, epoch] for number in range(30)]


class Restarting:
    """Its iterator starts anew when it is asked again after its end."""

    place = -1

    def __next__(self):
        self.place = (self.place + 1) % 9
        if self.place == 8:
            raise StopIteration
        return self.place

    def __iter__(self):
        return self


@pytest.mark.parametrize("at_once", [3, 4, 9])
def test_a_pass_that_has_ended_is_not_asked_again(at_once, monkeypatch):
    monkeypatch.setattr(foreign, "_INDICES_AT_ONCE", at_once)
    assert list(xs.FromSampler(lambda epoch: Restarting(), 20).batches(0)) == [list(range(8))]


def test_a_long_sampler_with_a_true_length_is_read_whole(monkeypatch):
    monkeypatch.setattr(foreign, "MAX_CHECKED_SAMPLES", 10)
    monkeypatch.setattr(foreign, "_INDICES_AT_ONCE", 4)
    batches = [[number] * (1 + number % 3) for number in range(30)] + [[2**40]]
    assert list(xs.FromSampler(batches).batches(0)) == batches
    assert list(xs.FromSampler(range(24), 24).batches(0)) == [list(range(24))]
    with pytest.raises(ValueError, match=r"sampler\[4:\]\[1\] is -1"):
        xs.FromSampler([0, 1, 2, 3, 4, -1], 2)


@pytest.mark.parametrize("index", [2**31 - 1, 2**31, 2**32 + 1])
def test_a_large_index_stays_whole(index):
    assert xs.FromSampler([0, index], 2).batch(0, 0) == [0, index]


@pytest.mark.parametrize(
    ("entries", "options"),
    [
        ([(0, 320), (1, 640)], {"batch_size": 2}),
        ([(0, 320), (1, 640)], {"dataset_size": 2}),
        ([[(0, 320), (1, 320)]], {}),
        ([(0, (320, 320)), (1, (640, 640))], {}),
    ],
)
def test_an_index_with_a_scale_names_multi_scale(entries, options):
    with pytest.raises((TypeError, ValueError), match="MultiScale"):
        xs.FromSampler(entries, **options)
