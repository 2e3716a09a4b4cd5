"""No batch costs more work than it must. These tests count work; `benchmarks/waits.py` measures the time."""

import itertools
import types
import warnings

import numpy as np
import pytest

import xsampler as xs
from xsampler.algorithms import buckets, stretches
from xsampler.plans import _allotments, batches


def calls_of(monkeypatch, owner, name):
    """A list that gets the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def chunk_times(monkeypatch, cost, count):
    """How long each chunk takes on a clock that only `cost(numbers)` moves."""
    times = []
    monkeypatch.setattr(batches, "time", types.SimpleNamespace(perf_counter=lambda: sum(times)))

    def take(numbers):
        times.append(cost(numbers))
        return xs.Batches.of_rows(numbers[:, None])

    assert [index for chunk in batches.in_chunks(take, 0, count) for index in chunk.indices] == list(range(count))
    return times


@pytest.mark.parametrize("per_window", [1, 8, 32, 4096])
def test_no_chunk_is_slow_if_batches_come_in_costly_windows(monkeypatch, per_window):
    times = chunk_times(monkeypatch, lambda numbers: 1e-4 + 0.01 * np.sum(numbers % per_window == 0), 300 * per_window)
    assert max(times) < 0.1 and sum(times) < 1.05 * 300 * 0.01


def test_chunks_shrink_when_batches_become_costly(monkeypatch):
    times = chunk_times(monkeypatch, lambda numbers: np.where(numbers < 500, 1e-3, 1e-2).sum(), 2000)
    assert sum(time > 0.06 for time in times) <= 2


def test_chunks_grow_if_every_call_is_slow(monkeypatch):
    assert len(chunk_times(monkeypatch, lambda numbers: 0.3 + 1e-6 * len(numbers), 10_000)) < 20


@pytest.mark.filterwarnings("ignore:merge=3 joins")
@pytest.mark.parametrize("options", [{}, {"merge": 3}, {"echo": 2, "split": 2}])
def test_a_steps_facts_do_not_sort_its_window_again(monkeypatch, options):
    lengths = np.arange(2048) % 97 + 1
    plan = xs.LengthSorted(xs.Weighted(lengths, 4, num_samples=4 * 24 * 40), lengths, window=24)
    stream, sorts = xs.Stream(plan, rank=1, world_size=8, **options), calls_of(monkeypatch, xs.LengthSorted, "regroup")
    loader = itertools.chain(stream, [None] * 10)  # It reads 10 batches ahead of the loop.
    read, facts = list(itertools.islice(loader, 10)), []
    for index, batch in enumerate(loader):
        read.append(batch)
        step = stream.step(index)
        facts.append((step.indices, step.seeds, step.parts, step.num_real))
    assert [window for *_, window in sorts] == list(range(40))
    assert [indices for indices, *_ in facts] == read[:-10]
    unread = map(xs.Stream(plan, rank=1, world_size=8, **options).step, range(len(stream)))
    assert facts == [(step.indices, step.seeds, step.parts, step.num_real) for step in unread]


def test_gathering_sorts_each_window_once_for_all_ranks(monkeypatch):
    plan = xs.LengthSorted(xs.Shuffled(1000, 2), np.arange(1000) % 97, window=50)
    results = [list(xs.Stream(plan, rank=rank, world_size=16)) for rank in range(16)]
    plan.forget_epoch()
    sorts = calls_of(monkeypatch, xs.LengthSorted, "regroup")
    assert xs.in_dataset_order(plan, results, epoch=0).tolist() == list(range(1000)) and len(sorts) == 10


def test_sorting_a_window_with_copies_is_not_quadratic(monkeypatch):
    fills, weights = calls_of(monkeypatch, buckets, "_taken"), np.random.RandomState(0).lognormal(0, 2, 20_000)
    xs.LengthSorted(xs.Weighted(weights, 8), weights, window=2048).batch(0, 0)
    assert fills and sum(len(left) for left, *_ in fills) < 2 * 8 * 2048


def test_a_late_epoch_halves_no_stretch_twice_and_the_next_epoch_halves_few(monkeypatch):
    def make():
        return xs.Mixture(np.arange(1, 301) * 7, 8, proportions="uniform", num_batches=50, version=2)

    plan, cuts = make(), calls_of(monkeypatch, stretches.Stretches, "_cut")
    plan.open_epoch(5000)
    assert 300 < len(cuts) == len({(height, number) for *_, height, number in cuts})
    cuts.clear()
    plan.open_epoch(5001)
    assert len(cuts) == 32
    for epoch in (5001, 4000, 5002):
        assert list(plan.batches(epoch)) == list(make().batches(epoch))


def test_a_schedules_answer_is_converted_only_when_it_changes(monkeypatch):
    answer = np.ones(2)

    def schedule(epoch):
        answer[1] = 1 if epoch < 100 else 3  # It is the same array every time.
        return answer

    conversions = calls_of(monkeypatch, _allotments, "exact_weights")
    batch = xs.Mixture([50, 50], 8, proportions=schedule, version=2).batch(300, 0)
    assert len(conversions) == 2 and sum(index >= 50 for index in batch) == 6


def scheduled(**options):
    return xs.Mixture([20, 20], 8, proportions=lambda epoch: [1, 1 + epoch % 2], **{"version": 2, **options})


@pytest.mark.parametrize(
    "make",
    [
        lambda child, others: xs.Zipped([child, others]),
        lambda child, others: xs.Zipped([xs.Tiled(child, 2), others]),
        lambda child, others: xs.Zipped([xs.Zipped([child, xs.Shuffled(10, 1)]), others]),
        lambda child, others: xs.Interleaved([child, others], proportions=[1, 1], num_batches=2 * len(others)),
    ],
)
def test_a_childs_schedule_stops_at_its_own_limit(monkeypatch, make):
    monkeypatch.setattr(_allotments, "MAX_SCHEDULED_EPOCH", 100)
    plan = make(scheduled(), xs.Shuffled(100, 1))
    assert len(list(plan.batches(4))) == len(plan)
    with pytest.raises(ValueError, match="past the limit of 100 "):
        list(plan.batches(5))


def test_a_child_that_will_not_stop_gives_no_warning():
    others = xs.Shuffled(1_280_000, 56)
    for child in (scheduled(num_batches=len(others)), scheduled(version=1), xs.Mixture([20, 20], 8, version=2)):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert len(xs.Zipped([child, others]).batch(22, 0)) == 64
