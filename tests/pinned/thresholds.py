"""Plans on both sides of every threshold in `algorithms/constants.py`, and of each switch to wider integers."""

import numpy as np

import xsampler as xs


def outlier(nines):
    """With 20 nines, keeping the longest sample apart saves exactly one token in 200."""
    return xs.Bucketed([20] + [9] * nines + [10] * (600 - nines), batch_size=4)


def packed(size):
    return xs.Packed([1 + k * k % 11 for k in range(size)], 24, align=4)


def second_pass(size):
    return xs.Mixture([size], 1, num_batches=2 * size, version=1)


THRESHOLDS = {
    "table": (lambda n: xs.Shuffled(n, 64), [4096, 4097]),
    "table-of-a-source": (lambda n: xs.Mixture([n, 9], 64, version=1), [4096, 4097]),
    "table-of-a-class": (lambda n: xs.Balanced([0] * n + [1], 64, proportions="natural", version=1), [4096, 4097]),
    "short-row-of-places": (lambda size: xs.Mixture([5000, 3000], size, version=1), [1024, 1025]),
    "short-row-of-groups": (lambda count: xs.Mixture([3] * count, 64, version=1), [1024, 1025]),
    "all-tables": (lambda extra: xs.Mixture([2048] * 256 + [1] * extra, 64, version=1), [0, 1]),
    "many-tables": (lambda count: xs.Mixture([2000] * count, 64, version=1), [300]),
    "tiny-group": (lambda n: xs.Mixture([4096] * 129 + [n], 64, proportions=[1] * 129 + [129], version=1), [32, 33]),
    "feistel-range": (lambda n: xs.Shuffled(n, 4), [2**39 + 1, 10**12, 2**40, 2**40 + 1, 2 * 10**12]),
    "feistel-word": (lambda n: xs.Shuffled(n, 4), [2**31, 2**31 + 1, 2**32, 2**32 + 1]),
    "strides": (second_pass, [1999, 101 * 103, 2**50, 2**50 + 1]),
    "every-stride": (lambda count: xs.Mixture([50] * count, 2048, num_batches=400, version=1), [2048]),
    "lane-word": (lambda n: xs.Mixture([n, n // 3, 7], 4, version=1), [2**29, 2**30, 2**31, 2**33]),
    "like-lengths": (lambda first: xs.Bucketed([first + k % 8 for k in range(64)], batch_size=4), [120, 128, 256]),
    "worth-saving": (outlier, [20, 21]),
    "even-packing": (lambda n: xs.Packed([10 + k * k % 7 for k in range(n)], 96), [370, 400, 1000]),
    "rare-length": (lambda count: xs.Packed([5, 6, 7] * count, 25), [31, 32]),
    "swap-rounds": (lambda n: xs.Packed([1 + k % 997 for k in range(n)], 50_000), [3000]),
    "widest-band": (lambda n: xs.Bucketed([100, n] * 8, batch_size=16, weights=[1] * 16, num_samples=64), [89, 90]),
    "pile-rows": (lambda n: xs.Packed([2] * 20, 8, weights=[1] * 20, num_samples=n), [56, 64]),
    "pile-spare": (lambda n: xs.Packed([2] * 130, 8, weights=[1] * 130, num_samples=n), [252, 260]),
    "piles": (
        lambda k: xs.Packed(1 + np.arange(122) % 61, 64, weights=[1] * 122, num_samples=122 * k - 9),
        [16, 17, 1025],
    ),
    "aligned-windows": (lambda n: xs.Aligned(xs.Chunked(np.arange(n) ** 2 % 23, 40), 2), [1278, 1284, 5000]),
    "strips": (lambda n: xs.Chunked(np.arange(n) ** 2 % 23, 40, rows=2), [2**16 - 1, 2**16, 2**20 - 1, 2**20, 2**21]),
    "auto-interval": (lambda n: xs.Interval(n, 4), [30, 15, 25, 49]),
    "class-sort": (
        lambda count: xs.Balanced([k * 7 % count for k in range(2 * count)], 64, version=1),
        [2**16, 2**16 + 1],
    ),
    "alias": (lambda count: xs.Weighted([1 + k * k % 97 for k in range(count)], 64), [1000]),
    "v2-classes": (lambda count: xs.Balanced([k * k % count for k in range(60_000)], 64, version=2), [7, 1009]),
    "v2-patterns": (lambda size: xs.Mixture([5000, 300], size, proportions=[2, 1], version=2), [2048, 2049]),
    "v2-sources": (lambda n: xs.Mixture([n, n // 3, 7], 100, proportions="sqrt", version=2), [10**7, 10**12, 2**61]),
    "v2-window": (lambda size: xs.Mixture([10**9, 7], size, proportions=[6, 1], version=2), [2**16, 2**16 + 1]),
    "v2-short-epochs": (lambda count: xs.Mixture([5] * count, 64, num_batches=7, version=2), [3001]),
    "aligned-child": (lambda n: xs.Interleaved([packed(n), packed(50)], proportions=[2, 1], align=4), [300]),
    "huge-child": (lambda n: xs.Interleaved([xs.Shuffled(n, 4), xs.Shuffled(9, 2)], proportions="sqrt"), [10**6]),
    "crowded-keys": (lambda count: xs.Distinct(xs.Shuffled(20 * count, 8), np.arange(20 * count) % count), [8, 9, 40]),
    "whole-runs": (
        lambda n: xs.Interleaved([xs.Distinct(xs.Shuffled(n, 4), np.arange(n) // 2, align=2)], align=2),
        [50],
    ),
    "small-files": (lambda size: xs.BlockShuffled([100] * 8 + [15, size], 8, readers=3, window=5), [15, 16]),
    "tiny-files": (lambda size: xs.BlockShuffled([size] * 40, 4, window=4), [32, 33, 10**12]),
    "many-files": (lambda count: xs.BlockShuffled(np.arange(count) % 90, 4, readers=8), [5000, 70_000]),
    "fractions": (lambda count: xs.Mixture([5] * count, 64, num_batches=7, version=1), [3001]),
}
AT_THRESHOLDS = {
    f"{name}:{value}": lambda make=make, value=value: make(value)
    for name, (make, values) in THRESHOLDS.items()
    for value in values
}
