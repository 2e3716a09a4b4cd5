"""How well both versions mix, beside a plain shuffle of the same data. Nothing here is timed."""

import numpy as np
from timing import header, row

import xsampler as xs


def rows_of(plan, epoch=0):
    return np.array(list(plan.batches(epoch)))


def class_meetings(plan, labels):
    """For each pair of classes: how many batches hold both, and how many would if the classes were independent."""
    rows = np.array([batch for batch in plan.batches(0) if len(batch) == plan.batch_size])
    present = np.zeros((len(rows), labels.max() + 1))
    present[np.arange(len(rows))[:, None], labels[rows]] = 1
    pairs = np.triu_indices(present.shape[1], 1)
    return (present.T @ present)[pairs], np.outer(present.sum(0), present.mean(0))[pairs]


def mates_again(plan, epoch=0):
    """How often two samples of one batch share a batch in the next epoch too, divided by chance."""
    batch_of = np.full(plan.dataset_size, -1)
    for number, batch in enumerate(plan.batches(epoch + 1)):
        batch_of[batch] = number
    met = pairs = 0
    for batch in plan.batches(epoch):
        counts = np.bincount(batch_of[batch] + 1)[1:]
        met, pairs = met + int((counts * (counts - 1)).sum()), pairs + len(batch) * (len(batch) - 1)
    return met / (pairs * pairs / (plan.dataset_size * (plan.dataset_size - 1)))


def pairs_that_never_meet(pairs, classes=2, size=101):
    return 1 - len(np.unique(np.sort(pairs.reshape(-1, 2), axis=1), axis=0)) / (classes * size * (size - 1) // 2)


def figures(version):
    """With no version, they are those of a plain shuffle."""
    labels = np.repeat(np.arange(21), [90_000] + [500] * 20)
    plan = xs.Balanced(labels, 32, proportions="natural", version=version) if version else xs.Shuffled(labels, 32)
    met, chance = class_meetings(plan, labels)
    yield f"{np.mean(met == 0):.0%}"
    yield f"{(met / chance).max():.2f}"

    labels = np.repeat([0, 1], [25_000, 25_001])
    yield f"{mates_again(xs.Balanced(labels, 64, version=version) if version else xs.Shuffled(labels, 64)):.2f}"

    plan = xs.Mixture([30_000, 10_000], 40, num_batches=4000, version=version) if version else xs.Shuffled(40_000, 40)
    yield f"{len(np.unique(rows_of(plan)[:1000])) / 40_000:.0%}"

    if version:
        plan = xs.Mixture([300, 300], 6, num_batches=20, proportions=lambda e: [1 + (e > 0), 1], version=version)
        yield 360 - len(np.unique([rows_of(plan, epoch) for epoch in range(3)]))
        pairs = rows_of(xs.PerClass(np.repeat([0, 1], 101), 2, 2, num_batches=20_000, version=version))
    else:
        yield ""
        shuffles = np.array([xs.Shuffled(101, 101).batch(epoch, 0)[:100] for epoch in range(800)])
        pairs = shuffles + 101 * (np.arange(800)[:, None] % 2)
    yield f"{pairs_that_never_meet(pairs):.0%}"


NAMES = [
    "Classes of 90,000 and 20 x 500, natural, batch 32: pairs of classes that never share a batch in an epoch",
    "The same: the commonest pair of classes, divided by chance",
    "Classes of 25,000 and 25,001, batch 64: samples that share a batch in the next epoch again, divided by chance",
    "Sources of 30,000 and 10,000, 4,000 batches of 40: how much the first 1,000 batches cover",
    "Two sources of 300, 20 batches of 6, 1:1 and then 2:1: repeats in 3 epochs",
    "`PerClass`, two classes of 101, K = 2, 20,000 batches: pairs of a class that never meet",
]


def report(rounds, only):
    header("Case", "Version 1", "Version 2", "Plain shuffle")
    for cells in zip(NAMES, figures(1), figures(2), figures(None)):
        row(*cells)
