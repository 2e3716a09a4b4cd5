"""Every plan, from labels, a batch size and a seed. One line here puts a plan in the contract, parity, resume and
pinned suites."""

import functools
import itertools

import numpy as np
import pytest

import xsampler as xs

# A test that tries each plan on any number of ranks, or with any tail, rightly gets advice about that choice.
ANY_LAYOUT = pytest.mark.filterwarnings(
    "ignore:A step takes",
    "ignore:After this resume",
    "ignore:.*few files",
    'ignore:tail="drop"',
)


def uneven(y):
    return [1 + number % 3 for number in range(len(set(y)))]


def lengths(y):
    return [1 + (7 * row + label) % 5 for row, label in enumerate(y)]


def weights(y):
    return [(0.3, 1, 0, 2.5, 1)[row % 5] * (1 + label % 2) for row, label in enumerate(y)]


def pairs(y, size):
    """Two keys for each sample, which runs of this size can keep apart."""
    return [(row % (3 * size), f"{row % (5 * size)} {label}") for row, label in enumerate(y)]


def deferred(epoch):
    return "natural" if epoch < 1 else "uniform"


def rotated(n, epoch):
    return [(index + epoch) % n for index in range(n)]


def growing_batches(n, epoch):
    order = rotated(n, epoch)
    return [order[k * k : (k + 1) ** 2] for k in range(n) if k * k < n]


PLANS = {
    "sequential": lambda y, b, seed: xs.Sequential(len(y), b),
    "shuffled": lambda y, b, seed: xs.Shuffled(len(y), b, seed=seed),
    "torch-shuffled": lambda y, b, seed: xs.TorchShuffled(len(y), b, world_size=3, seed=seed),
    "interval": lambda y, b, seed: xs.Interval(len(y), b, interval=2, shuffle=True, seed=seed),
    "balanced": lambda y, b, seed: xs.Balanced(y, b, proportions=uneven(y), seed=seed, version=1),
    "balanced-cover": lambda y, b, seed: xs.Balanced(
        y, b, proportions="sqrt", num_batches="cover", seed=seed, version=1
    ),
    "balanced-deferred": lambda y, b, seed: xs.Balanced(y, b, proportions=deferred, seed=seed, version=1),
    "single-class": lambda y, b, seed: xs.SingleClass(y, b, seed=seed),
    "single-class-short": lambda y, b, seed: xs.SingleClass(y, b, remainder="short", seed=seed),
    "single-class-drop": lambda y, b, seed: xs.SingleClass(y, b, remainder="drop", seed=seed),
    "single-class-balance": lambda y, b, seed: xs.SingleClass(y, b, balance=True, seed=seed),
    "tiled": lambda y, b, seed: xs.Tiled(xs.Shuffled(len(y), b, seed=seed), 2),
    "remapped": lambda y, b, seed: xs.Remapped(xs.SingleClass(y, b, seed=seed), range(2 * len(y), 0, -2)),
    "from-sampler": lambda y, b, seed: xs.FromSampler(functools.partial(rotated, len(y)), b),
    "from-batch-sampler": lambda y, b, seed: xs.FromSampler(functools.partial(growing_batches, len(y))),
    "weighted": lambda y, b, seed: xs.Weighted(lengths(y), b, seed=seed),
    "weighted-once": lambda y, b, seed: xs.Weighted(lengths(y), b, replacement=False, seed=seed),
    "per-class": lambda y, b, seed: xs.PerClass(y, min(2, len(set(y))), -(-b // 2), seed=seed, version=1),
    "repeat-factor": lambda y, b, seed: xs.RepeatFactor([[c] * (c > 0) for c in y], b, threshold=0.5, seed=seed),
    "repeated-augment": lambda y, b, seed: xs.RepeatedAugment(len(y), b, seed=seed),
    "repeated-augment-spread": lambda y, b, seed: xs.RepeatedAugment(len(y), b, spread=4, seed=seed),
    "bucketed": lambda y, b, seed: xs.Bucketed(lengths(y), batch_size=b, seed=seed),
    "bucketed-tokens": lambda y, b, seed: xs.Bucketed(lengths(y), max_tokens=5 + 2 * b, seed=seed),
    "bucketed-aligned": lambda y, b, seed: xs.Bucketed(np.array(lengths(y)) / 4, batch_size=b, align=4, seed=seed),
    "packed": lambda y, b, seed: xs.Packed(lengths(y), 4 + b, rows=2, align=2, seed=seed),
    "packed-long": lambda y, b, seed: xs.Packed(lengths(y), 7 * b, seed=seed),
    "packed-split": lambda y, b, seed: xs.Packed(lengths(y), 1 + b // 2, rows=2, too_long="split", seed=seed),
    "chunked": lambda y, b, seed: xs.Chunked(
        [0] * (len(y) > 1) + [b * n for n in lengths(y)[len(y) > 1 :]], b, seed=seed
    ),
    "bucketed-weighted": lambda y, b, seed: xs.Bucketed(lengths(y), batch_size=b, weights=weights(y), seed=seed),
    "bucketed-tokens-weighted": lambda y, b, seed: xs.Bucketed(
        np.array(lengths(y)) / 4 + 20,
        max_tokens=21.5 * b,
        align=2,
        weights=weights(y),
        num_samples=2 * len(y),
        seed=seed,
    ),
    "packed-weighted": lambda y, b, seed: xs.Packed(lengths(y), 4 + b, rows=2, weights=weights(y), seed=seed),
    "packed-split-weighted": lambda y, b, seed: xs.Packed(
        lengths(y), 1 + b // 2, rows=2, align=2, too_long="split", weights=weights(y), seed=seed
    ),
    "packed-truncate": lambda y, b, seed: xs.Packed(lengths(y), 1 + b // 2, rows=2, too_long="truncate", seed=seed),
    "packed-drop": lambda y, b, seed: xs.Packed([1, *lengths(y)[1:]], b, rows=2, too_long="drop", seed=seed),
    "aligned": lambda y, b, seed: xs.Aligned(
        xs.Shuffled(len(y), b, seed=seed), 2, costs=np.array(lengths(y)) / 3, seed=seed
    ),
    "aligned-chunked": lambda y, b, seed: xs.Aligned(xs.Chunked([b + n for n in lengths(y)], b, seed=seed), 2),
    "tiled-adjacent": lambda y, b, seed: xs.Tiled(xs.Shuffled(len(y), b, seed=seed), 2, adjacent=True),
    "grouped": lambda y, b, seed: xs.Grouped(y, b, seed=seed),
    "grouped-fill": lambda y, b, seed: xs.Grouped(y, b, align=2, remainder="fill", seed=seed),
    "length-sorted": lambda y, b, seed: xs.LengthSorted(
        xs.Weighted(lengths(y), b, seed=seed), lengths(y), window=8, align=2
    ),
    "multi-scale": lambda y, b, seed: xs.MultiScale(xs.SingleClass(y, b, seed=seed), [32, (8, 4), 1.5], align=2),
    "multi-scale-sizes": lambda y, b, seed: xs.MultiScale(
        xs.Weighted(lengths(y), b, num_samples=max(len(y), 3 * (b + 3)), seed=seed),
        [32, 64],
        batch_size={32: b + 1, 64: 2},
        align=3,
        seed=seed,
    ),
    "regrouped": lambda y, b, seed: xs.Regrouped(xs.Weighted(lengths(y), b, seed=seed), [c % 3 for c in y], align=2),
    "distinct": lambda y, b, seed: xs.Distinct(xs.Shuffled(len(y), b, seed=seed), pairs(y, 2 * b), align=2),
    "block-shuffled": lambda y, b, seed: xs.BlockShuffled(
        [0, *np.unique(y, return_counts=True)[1]], b, readers=24, window=2, seed=seed
    ),
    "balanced-v2": lambda y, b, seed: xs.Balanced(y, b, proportions=uneven(y), seed=seed),
    "per-class-v2": lambda y, b, seed: xs.PerClass(y, min(2, len(set(y))), -(-b // 2), seed=seed),
    "mixture-v2": lambda y, b, seed: xs.Mixture(np.unique(y, return_counts=True)[1], b, pure=True, seed=seed),
    "interleaved": lambda y, b, seed: xs.Interleaved(
        [xs.Shuffled(len(y), b, seed=seed), xs.Balanced(y, b, seed=seed, version=1)],
        proportions=[2, 1],
        shared=True,
        seed=seed,
    ),
    "zipped": lambda y, b, seed: xs.Zipped(
        [
            xs.Shuffled(len(y) // 3 + 1, -(-b // 2), seed=seed),
            xs.Shuffled(len(y) - len(y) // 3 - 1 or 1, b // 2 or 1, seed=int(not seed)),
        ]
    ),
    "mixture": lambda y, b, seed: xs.Mixture(
        np.unique(y, return_counts=True)[1], b, proportions=uneven(y), seed=seed, version=1
    ),
    "mixture-pure": lambda y, b, seed: xs.Mixture(
        np.unique(y, return_counts=True)[1], b, pure=True, seed=seed, version=1
    ),
}
# These suites read far epochs. A plan whose epochs end has tests and a pin of its own.
ENDING = {xs.Replayed}


def labels_of(counts):
    """Classes of these sizes, interleaved."""
    grouped = [label for label, count in enumerate(counts) for _ in range(count)]
    return [label for _, label in sorted((row * 7919 % 10007, label) for row, label in enumerate(grouped))]


LABELS = labels_of([29, 21, 14, 9, 1])


def example(name, seed=3):
    """74 samples in batches of 4: a short last batch, and a last step that 2, 3 and 8 ranks do not fill."""
    return PLANS[name](LABELS, 4, seed)


def in_turn(names, *options):
    """Each name with one combination of the options, for tests that are too slow to try every combination."""
    return [(name, *chosen) for name, chosen in zip(names, itertools.cycle(itertools.product(*options)))]


def flat(batches):
    return [index for batch in batches for index in batch]


def streams(plan, world_size, epoch=0, **options):
    ranks = [xs.Stream(plan, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for stream in ranks:
        stream.set_epoch(epoch)
    return ranks


def expected(plan, epoch=0, **options):
    """The core's batches for a rank, which is what a loader must deliver."""
    stream = xs.Stream(plan, **options)
    stream.set_epoch(epoch)
    return list(stream)


class OwnIndices:
    """A dataset whose sample `i` is `i`."""

    follows_spans = True  # It has no tokens to cut.

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        assert 0 <= index < self.size
        return np.array(index, dtype=np.int64)
