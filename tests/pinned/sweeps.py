"""Many small plans of each kind, with odd sizes and every option, so that no edge of a rule can move unseen.

The digests in `sweeps.json` were taken from release 0.2.0. They hold the traits, the errors' types and the batches.
"""

import random
import warnings

import xsampler as xs
from tests.pinned.streams import digest, streams


class Dice:
    """Only `random()` is promised to be the same in every version of Python."""

    def __init__(self, seed):
        self.random = random.Random(seed).random

    def __call__(self, low, high):
        return low + int(self.random() * (high - low + 1))

    def of(self, *choices):
        return choices[self(0, len(choices) - 1)]

    def many(self, low, high, most=24):
        return [self(low, high) for _ in range(self(1, most))]


def child(d):
    return d.of(xs.Shuffled, xs.Sequential)(d(1, 9), d(1, 3))


def aligned_child(d):
    return xs.Bucketed(d.many(1, 9, 9), batch_size=1, align=d(1, 3))


def remapped(d):
    indices = d.many(0, 9, 5)
    return xs.Remapped(d.of(xs.Shuffled(indices, 2), xs.Weighted(indices, 2)), indices, dataset_size=d.of(None, 8, 10))


def length_sorted(d):
    lengths = d.many(0, 5)
    inner = d.of(xs.Weighted([1] * len(lengths), d(1, 4)), xs.Sequential(lengths, d(1, 4)))
    return xs.LengthSorted(inner, lengths, window=d(1, 4), align=d(1, 2))


def outliers(d):
    return [d.of(1, 1, 2, 3, 400, 401) for _ in range(d(1, 14))] + [9] * d.of(0, 500)


SWEEPS = {
    "torch-shuffled": lambda d: xs.TorchShuffled(
        d(1, 14), d(1, 4), world_size=d(1, 3), seed=d.of(0, 2**32 + 5), drop_last=d.of(False, True)
    ),
    "interval": lambda d: xs.Interval(d(1, 14), d(1, 3), interval=d.of("auto", 1, 4), offset=d(0, 2)),
    "repeated-augment": lambda d: xs.RepeatedAugment(d(1, 20), d(1, 4), repeats=d(1, 3), spread=d(1, 3)),
    "single-class": lambda d: xs.SingleClass(
        d.many(0, 3, 14), d(1, 3), remainder=d.of("fill", "short", "drop"), balance=d.of(False, False, True)
    ),
    "per-class": lambda d: xs.PerClass(d.many(0, 3), d(1, 2), d(1, 3), num_batches=d(1, 4), version=d(1, 2)),
    "balanced": lambda d: xs.Balanced(d.many(0, 3), d(1, 5), num_batches=d.of(None, 2, "cover"), version=d(1, 2)),
    "mixture": lambda d: xs.Mixture(d.many(1, 9, 3), d(1, 4), pure=d.of(False, True), version=d(1, 2)),
    "many-laps": lambda d: xs.Mixture(
        d.many(1, d.of(4, 12), 4),
        d(1, 6),
        proportions="uniform",
        pure=d.of(False, False, True),
        num_batches=d(1, 30),
        version=d(1, 2),
    ),
    "few-turns": lambda d: xs.Mixture(d.many(2, 6, 4), d(1, 2), num_batches=d(1, 4), version=2),
    "strides": lambda d: xs.Mixture(
        [d.of(101, 103, 107) * d(1, 4) + d(0, 1)], d.of(1, 2, 7), num_batches=1000, version=1
    ),
    "weighted": lambda d: xs.Weighted(
        [d.of(0, 1e-30, 0.5, 1, 1, 3) for _ in range(d(1, 9))],
        d(1, 3),
        replacement=d.of(False, True),
        num_samples=d.of(None, 1, 5),
    ),
    "repeat-factor": lambda d: xs.RepeatFactor(
        [[label] for label in d.many(0, 6)], d(1, 4), threshold=d.of(0.01, 0.3, 1)
    ),
    "bucketed": lambda d: xs.Bucketed(d.of(outliers(d), d.many(0, 5)), batch_size=d(1, 5), align=d(1, 2)),
    "bucketed-budget": lambda d: xs.Bucketed(
        [length * scale for scale in [d.of(1, 0.125)] for length in d.many(0, d(0, 5))],
        max_tokens=d.of(0.75, 1, 5, 7.5),
        batch_size=d.of(None, 3),
    ),
    "packed": lambda d: xs.Packed(d.many(1, d(1, 9), 60), d.of(1, 9, 40), rows=d(1, 2), align=d(1, 2)),
    "grouped": lambda d: xs.Grouped(
        d.many(0, d(0, 1), 30), d(1, 3), align=d(1, 3), remainder=d.of("short", "fill", "drop")
    ),
    "from-sampler": lambda d: xs.FromSampler([[d(0, 9) for _ in range(d.of(1, 2, 2, 2, 3))] for _ in range(d(1, 4))]),
    "tiled": lambda d: xs.Tiled(child(d), d(1, 4)),
    "remapped": remapped,
    "length-sorted": length_sorted,
    "zipped": lambda d: xs.Zipped(
        [d.of(child, aligned_child)(d) for _ in range(d(1, 3))], num_batches=d.of(None, d(1, 9))
    ),
    "shared": lambda d: d.of(xs.Zipped, xs.Interleaved)(
        [d.of(xs.Shuffled, xs.Sequential, xs.Sequential)(4, d(1, 4)) for _ in range(d(1, 3))],
        num_batches=d.of(None, 1, 2, 4),
        shared=d.of(False, True),
    ),
    "proportions": lambda d: xs.Interleaved(
        [xs.Sequential(d.of(2, 4), 1) for _ in range(2)],
        proportions=[d(0, 2), 1],
        num_batches=d(1, 4) * 2,
        align=d(1, 2),
    ),
    "topped-up": lambda d: xs.Zipped([xs.Shuffled(d(1, 3), d(4, 9)), xs.Shuffled(d(5, 9), 4)]),
    "interleaved": lambda d: xs.Interleaved(
        [d.of(child, aligned_child)(d) for _ in range(d(1, 2))], num_batches=d.of(None, 6, "cover"), align=d(1, 2)
    ),
}


def many_long_rows(d):
    """With over 500 rows of many samples, the search for an even packing takes steps of more than one row."""
    return xs.Packed([d(10, d.of(30, 60)) for _ in range(d(9000, 30000))], d(220, 330))


def facts(make, seed):
    try:
        plan = make(Dice(seed))
    except ValueError:
        return "refused"
    names = ("last_batch_size", "shuffles", "repeats", "knows_size", "align")
    dealt = [list(rank) for size in (2, 3, 5) for rank in streams(plan, size)] if plan.traits.deals else None
    traits = [getattr(plan.traits, name) for name in names]
    return [plan.fingerprint, plan.batch_size, traits, list(plan.batches(0)), list(plan.batches(3)), dealt]


def observed(name):
    make, count = (many_long_rows, 8) if name == "many-long-rows" else (SWEEPS[name], 60)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [facts(make, seed) for seed in range(count)]
    assert found.count("refused") < count * 2 // 3
    return digest(found)


NAMES = [*SWEEPS, "many-long-rows"]
