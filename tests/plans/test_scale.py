"""Memory, as NumPy reports it to tracemalloc. Time is the benchmark's business."""

import numpy as np
import pytest

import xsampler as xs
from tests.memory import traced


@pytest.mark.parametrize(
    "make",
    [
        lambda: xs.Shuffled(10**12, 256),
        lambda: xs.Mixture([9 * 10**11, 10**11 - 5, 5], 256, proportions=[0.5, 0.3, 0.2]),
        lambda: xs.Mixture([9 * 10**11, 10**11], 256, pure=True),
    ],
)
def test_a_trillion_samples_start_and_resume_in_constant_memory(make):
    def start_and_resume():
        stream = xs.Stream(make(), rank=4095, world_size=4096)
        first, middle = next(iter(stream)), len(stream) // 2
        wanted = stream.step(middle + 1).indices
        stream.restore(stream.step(middle).checkpoint())
        return first, wanted, next(iter(stream))

    _, peak, (first, wanted, resumed) = traced(start_and_resume)
    assert peak < 5e6 and len(first) == 256 and first != wanted == resumed


@pytest.mark.parametrize("num_classes", [1000, 100_000])
@pytest.mark.parametrize(
    "make", [lambda y: xs.Balanced(y, 256), lambda y: xs.SingleClass(y, 4), lambda y: xs.PerClass(y, 64, 4)]
)
def test_label_plans_hold_12_bytes_a_sample_and_64_a_class(make, num_classes):
    labels = np.arange(400_000) % num_classes
    held, _, _ = traced(lambda: make(labels))
    assert held <= 12 * len(labels) + 64 * num_classes


def test_nothing_is_classes_times_batches():
    plan = xs.Balanced(np.arange(200_000) % 100_000, 8, num_batches=10**9)
    _, peak, batch = traced(lambda: plan.batch(0, 10**9 - 1))
    assert peak < 50e6 and len(set(batch)) == 8


def test_very_many_small_sources_take_no_memory_for_each_sample():
    _, peak, batch = traced(lambda: xs.Mixture([4096] * 10_000, 32).batch(0, 0))
    assert peak < 15e6 and len(set(batch)) == 32  # There are 41 million samples.
    sizes = [3, 33, 40, 5000, *[4000] * 140]
    assert sorted(np.concatenate(list(xs.Mixture(sizes, 4, num_batches="cover").batches(0)))) == list(range(sum(sizes)))
