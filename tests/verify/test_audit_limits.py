import itertools

import numpy as np
import pytest

import xsampler as xs
from tests.memory import peak_of, peak_of_refusal
from xsampler.verify import reading


def streams_of(plan):
    return lambda rank, world_size: xs.Stream(plan, rank=rank, world_size=world_size)


@pytest.mark.parametrize("make_sampler", [streams_of(xs.Shuffled(10**9, 1024)), lambda r, w: range(r, 10**9, w)])
@pytest.mark.parametrize("world_size", [1, 8])
def test_an_epoch_past_the_limit_is_refused_unread(make_sampler, world_size):
    assert peak_of_refusal(lambda: xs.audit(make_sampler, world_size), "past the limit") < 10**6


@pytest.mark.parametrize(
    "make_sampler", [streams_of(xs.Sequential(10**8 + 1, 1000)), lambda r, w: range(r, 10**8 + 1, w)]
)
@pytest.mark.parametrize("world_size", [1, 3, 8])
def test_one_sample_past_the_limit_is_refused_unread(make_sampler, world_size):
    assert peak_of_refusal(lambda: xs.audit(make_sampler, world_size), "past the limit") < 10**6


def test_an_epoch_at_the_limit_is_read_with_its_fillers(monkeypatch):
    monkeypatch.setattr(reading, "MAX_CHECKED_SAMPLES", 1000)
    report = xs.audit(streams_of(xs.Shuffled(1000, 64)), 3, dataset_size=1000)
    assert report.ok and report.coverage == 1


def test_large_batches_are_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(reading, "MAX_CHECKED_SAMPLES", 10**4)
    report = xs.audit(lambda r, w: itertools.repeat(np.arange(1000)), 1)
    assert report.steps == [11] and report.problems[0].startswith("endless")
    with pytest.raises(ValueError, match="at least 11,000 samples"):
        xs.audit(lambda r, w: [np.arange(1000)] * 50, 1)


def test_the_first_steps_of_a_huge_stream_can_be_audited():
    class FirstSteps:
        def __init__(self, rank, world_size):
            self.sampler = streams_of(xs.Shuffled(10**12, 8))(rank, world_size)

        def __iter__(self):
            return itertools.islice(self.sampler, 5)

    report = xs.audit(FirstSteps, 2)
    assert report.ok and report.steps == [5, 5]
    assert xs.audit(FirstSteps, 2, dataset_size=10**12).coverage == 160 / 10**12


def test_memory_does_not_grow_with_the_epochs():
    def peak(epochs):
        return peak_of(lambda: xs.audit(lambda r, w: [np.arange(10**5)], 1, epochs=epochs, dataset_size=10**5))[1]

    assert peak(12) < 1.2 * peak(2)
