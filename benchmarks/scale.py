"""Our own costs as the dataset, the classes and the ranks grow. Memory is what tracemalloc sees, NumPy's included."""

import statistics
import tracemalloc

import numpy as np
from peers import ours
from timing import BATCH, CLASSES, N, header, ms, row, seconds

import xsampler as xs
import xsampler_torch as xt


def halves(labels, batch_size):
    return [xs.Shuffled(len(labels) // 2, batch_size, seed=seed) for seed in (0, 1)]


LABEL_PLANS = {
    "Balanced": lambda y: xs.Balanced(y, BATCH),
    "SingleClass": lambda y: xs.SingleClass(y, 64, balance=True),
    "PerClass": lambda y: xs.PerClass(y, 64, 4),
}
PLANS = {
    "Sequential": lambda y: xs.Sequential(y, BATCH),
    "Shuffled": lambda y: xs.Shuffled(y, BATCH),
    "BlockShuffled": lambda y: xs.BlockShuffled(np.full(len(y) // 250, 250), BATCH, readers=4096),
    "Interval": lambda y: xs.Interval(y, BATCH, interval=2),
    **LABEL_PLANS,
    "Tiled": lambda y: xs.Tiled(xs.Shuffled(y, BATCH), 2),
    "Remapped": lambda y: xs.Remapped(xs.Shuffled(y, BATCH), np.arange(len(y))),
    "FromSampler": lambda y: xs.FromSampler(range(len(y)), BATCH),
    "Weighted": lambda y: xs.Weighted(y, BATCH),
    "RepeatFactor": lambda y: xs.RepeatFactor(y, BATCH, threshold=0.002),
    "RepeatedAugment": lambda y: xs.RepeatedAugment(y, BATCH),
    "Bucketed": lambda y: xs.Bucketed(y, batch_size=32),
    "Packed": lambda y: xs.Packed(y + 1, 2048),
    "Grouped": lambda y: xs.Grouped(y, BATCH),
    "LengthSorted": lambda y: xs.LengthSorted(xs.Shuffled(y, BATCH), y),
    "Mixture": lambda y: xs.Mixture([len(y) // 2, len(y) // 3, len(y) // 6], BATCH),
    "Interleaved": lambda y: xs.Interleaved(halves(y, BATCH)),
    "Zipped": lambda y: xs.Zipped(halves(y, BATCH // 2)),
}
HUGE = {
    "Shuffled": lambda: xs.Shuffled(10**12, BATCH),
    "Mixture": lambda: xs.Mixture([9 * 10**11, 9 * 10**10, 10**10], BATCH, proportions="sqrt"),
    "Interleaved": lambda: xs.Interleaved([xs.Shuffled(10**12, BATCH), xs.Shuffled(10**9, BATCH)], proportions="sqrt"),
}


def median(call, rounds):
    return ms(statistics.median(seconds(call, epoch) for epoch in range(rounds)))


def traced(call, *arguments):
    """The bytes that the result holds, and the peak."""
    tracemalloc.start()
    result = call(*arguments)
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return sizes


def start_and_resume(make):
    sampler = xt.BatchSampler(make(), rank=0, world_size=8)
    next(iter(sampler))
    sampler.restore(sampler.step(len(sampler) // 2).checkpoint())
    next(iter(sampler))


def report(rounds, only):
    labels = np.random.RandomState(0).randint(CLASSES, size=N)
    header("Plan", "Building it", "Bytes a sample", "An epoch, 1 rank", "8 ranks", "4,096 ranks")
    for name, make in PLANS.items():
        if only in name:
            built, held = median(lambda _, make=make: make(labels), 3), traced(make, labels)[0]
            epochs = [median(ours(make(labels), ranks), rounds) for ranks in (1, 8, 4096)]
            row(f"`{name}`", built, f"{held / N:.1f}", *epochs)

    header("Plan", "Samples", "Classes", "Building it", "Held", "An epoch, 1 rank", "Its peak")
    for size, classes in ((10 * N, CLASSES), (10 * N, 10**6)):
        labels = np.random.RandomState(0).randint(classes, size=size)
        for name, make in LABEL_PLANS.items():
            if only in name:
                run, held = ours(make(labels)), traced(make, labels)[0]
                times = ms(seconds(make, labels)), median(run, 3)
                peak = traced(run, 3)[1]
                row(
                    f"`{name}`",
                    f"{size:,}",
                    f"{classes:,}",
                    times[0],
                    f"{held / 1e6:.0f} MB",
                    times[1],
                    f"{peak / 1e6:.0f} MB",
                )

    header("10^12 samples", "Building, first batch, restore in mid-epoch, next batch", "Peak")
    for name, make in HUGE.items():
        if only in name:
            peak = traced(start_and_resume, make)[1]
            row(f"`{name}`", median(lambda _, make=make: start_and_resume(make), rounds), f"{peak / 1e6:.1f} MB")
