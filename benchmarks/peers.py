"""One rank's whole epoch, down to lists of Python integers, with the plan already built."""

import itertools
import random

import grain
import numpy as np
import torch
from pytorch_metric_learning.samplers import MPerClassSampler
from timing import BATCH, CLASSES, N, consume, report_pairs
from torch.utils import data
from transformers.trainer_pt_utils import LengthGroupedSampler

import xsampler as xs
import xsampler_torch as xt


def ours(plan, world_size=1, batches=None):
    sampler = xt.BatchSampler(plan, rank=0, world_size=world_size)

    def run(epoch):
        sampler.set_epoch(epoch)
        consume(itertools.islice(sampler, batches))

    return run


def batched(sampler, size=BATCH, batches=None):
    return lambda epoch: consume(itertools.islice(data.BatchSampler(sampler, size, drop_last=False), batches))


def per_class_lists(labels, size):
    lists = [np.flatnonzero(labels == label).tolist() for label in range(CLASSES)]
    return lambda epoch: consume(random.sample(random.choice(lists), size) for _ in range(N // size))


def grain_shuffle(count):
    def run(epoch):
        shuffled = grain.MapDataset.range(N).shuffle(seed=epoch)
        consume([shuffled[i] for i in range(start, start + BATCH)] for start in range(0, count * BATCH, BATCH))

    return run


def cases():
    generator = np.random.RandomState(0)
    labels, weights = generator.randint(CLASSES, size=N), generator.rand(N)
    lengths = np.ceil(generator.lognormal(np.log(100), 0.8, N)).astype(np.int64)
    shuffled, order = ours(xs.Shuffled(N, BATCH)), generator.permutation(N)

    yield "`Shuffled`", "torch `RandomSampler`", shuffled, batched(data.RandomSampler(range(N)))
    yield "`Shuffled`", "`tolist()` alone", shuffled, lambda epoch: order.tolist()
    yield (
        "`Shuffled`, batch 1",
        "torch `RandomSampler`",
        ours(xs.Shuffled(N, 1)),
        batched(data.RandomSampler(range(N)), 1),
    )
    yield (
        "`Shuffled`, 200 batches",
        "Grain's `shuffle`",
        ours(xs.Shuffled(N, BATCH), batches=200),
        grain_shuffle(200),
    )
    for ranks in (8, 64):
        peer = batched(data.DistributedSampler(range(N), ranks, 0))
        yield (
            f"`Shuffled`, {ranks} ranks",
            "torch `DistributedSampler`",
            ours(xs.Shuffled(N, BATCH), ranks),
            peer,
        )
    peer = batched(data.DistributedSampler(range(10**8), 8, 0), batches=1)
    yield (
        "First batch of 10^8, 8 ranks",
        "torch `DistributedSampler`",
        ours(xs.Shuffled(10**8, BATCH), 8, 1),
        peer,
    )

    name = "torch `WeightedRandomSampler`"
    for classes in (5, CLASSES):
        own = labels % classes
        peer = batched(data.WeightedRandomSampler(1 / np.bincount(own)[own], N))
        for version in (1, 2):
            plan = xs.Balanced(own, BATCH, version=version)
            yield f"`Balanced`, version {version}, {classes:,} classes", name, ours(plan), peer
    peer = batched(data.WeightedRandomSampler(1 / np.bincount(labels)[labels], N // 8))
    for version in (1, 2):
        own_share = ours(xs.Balanced(labels, BATCH, version=version), 8)
        yield f"`Balanced`, version {version}, {CLASSES:,} classes, 8 ranks", f"{name}, a rank's share", own_share, peer
    yield "`Weighted`", name, ours(xs.Weighted(weights, BATCH)), batched(data.WeightedRandomSampler(weights, N))
    peer = batched(data.WeightedRandomSampler(weights, N, replacement=False))
    yield "`Weighted`, no replacement", name, ours(xs.Weighted(weights, BATCH, replacement=False)), peer

    yield (
        "`SingleClass`, batch 64",
        "`random.sample` of lists",
        ours(xs.SingleClass(labels, 64)),
        per_class_lists(labels, 64),
    )
    peer = batched(MPerClassSampler(labels, 4, BATCH, length_before_new_iter=N))
    yield (
        "`PerClass`, version 2, 64 x 4",
        "pytorch-metric-learning `MPerClassSampler`",
        ours(xs.PerClass(labels, 64, 4)),
        peer,
    )
    peer = batched(LengthGroupedSampler(32, lengths=lengths.tolist()), 32)
    yield (
        "`Bucketed`, batch 32",
        "transformers `LengthGroupedSampler`",
        ours(xs.Bucketed(lengths, batch_size=32)),
        peer,
    )

    def wheres(epoch, tensor=torch.from_numpy(labels)):  # noqa: B008
        return [torch.where(tensor == label)[0] for label in range(CLASSES)]

    yield "`ClassIndex`", "a `torch.where` for each class", lambda epoch: xs.ClassIndex(labels), wheres


def report(rounds, only):
    report_pairs(cases(), rounds, only)
