"""The longest that a training loop waits for one batch. An epoch's set-up counts as a wait for its first batch."""

import itertools
import time

import numpy as np
import scale
from timing import BATCH, CLASSES, N, header, ms, row

import xsampler as xs

LATE_EPOCH, MOST_STEPS = 5000, 2000


def sizes(count, low, high):
    return np.random.RandomState(0).randint(low, high, size=count)


def long_tail(classes):
    """Labels in which class `k` has a `k`-th of the first class's samples."""
    return np.repeat(np.arange(classes), classes // np.arange(1, classes + 1))


def deferred(epoch):
    return "natural" if epoch < 160 else "uniform"


# Each line makes a plan from the labels. A plan that is added to `scale.PLANS` is here too.
PLANS = {
    **{f"`{name}`": make for name, make in scale.PLANS.items()},
    "`TorchShuffled`": lambda y: xs.TorchShuffled(y, BATCH, world_size=8),
    "`Chunked`": lambda y: xs.Chunked(y, 2048),
    "`MultiScale`": lambda y: xs.MultiScale(xs.Shuffled(y, BATCH), [160, 224], batch_size={160: 256, 224: 128}),
    "`Regrouped`": lambda y: xs.Regrouped(xs.Weighted(y, BATCH), y % 10),
    "`Distinct`": lambda y: xs.Distinct(xs.Shuffled(y, BATCH), np.arange(len(y)) // 4),
    "`Balanced`, version 1": lambda y: xs.Balanced(y, BATCH, version=1),
    "`Balanced`, a schedule": lambda y: xs.Balanced(y, BATCH, proportions=deferred),
    "`Balanced`, 100,000 classes": lambda y: xs.Balanced(long_tail(10**5), BATCH),
    "`SingleClass`, 3 classes, batch 4": lambda y: xs.SingleClass(np.minimum(y % 4, 2), 4, balance=True),
    "`Mixture`, 10 x 10^8, batch 1": lambda y: xs.Mixture([10**8] * 10, 1, proportions=list(range(1, 11))),
    "`Mixture`, 10,000 sources": lambda y: xs.Mixture(
        sizes(10**4, 10**3, 10**6), BATCH, proportions="sqrt", num_batches=10**4
    ),
    "`LengthSorted`, `Weighted`, batch 32, window 4,096": lambda y: xs.LengthSorted(xs.Weighted(y, 32), y, window=4096),
    "`Interleaved`, 1,000 children": lambda y: xs.Interleaved([xs.Shuffled(n, 32) for n in sizes(1000, 100, 10**4)]),
    "`Zipped`, a child of 40": lambda y: xs.Zipped([xs.Mixture([20, 20], 8), xs.Shuffled(y, 56)]),
}


def waits(plan, world_size, epoch):
    """The last rank's wait for its first batch, and its longest wait after that. The last rank has the fillers."""
    times = [time.process_time()]
    stream = xs.Stream(plan, rank=world_size - 1, world_size=world_size)
    stream.set_epoch(epoch)
    for _ in itertools.islice(stream, MOST_STEPS):
        times.append(time.process_time())
    first, *later = np.diff(times)
    return first, max(later, default=0)


def report(rounds, only):
    labels = np.random.RandomState(0).randint(CLASSES, size=N)
    columns = list(itertools.product((0, LATE_EPOCH), (8, 4096)))
    header("Plan: first batch / longest later wait", *(f"Epoch {epoch:,}, {ranks:,} ranks" for epoch, ranks in columns))
    for name, make in PLANS.items():
        if only in name:
            # Each cell has a new plan, so the late epoch is found with nothing remembered, as after a resume.
            row(name, *(" / ".join(map(ms, waits(make(labels), ranks, epoch))) for epoch, ranks in columns))
