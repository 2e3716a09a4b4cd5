"""BlockShuffled beside the shuffles of mosaicml-streaming, on data that is sorted by class."""

import importlib.util
import sys
import tracemalloc
import types

import numpy as np
from timing import header, ms, row, seconds

import xsampler as xs
from xsampler.verify.file_loads import loads_per_file

SAMPLES, FILES, CLASSES, RANKS, BATCH, ROOM = 1_280_000, 1024, 100, 8, 64, 20
LABELS = np.arange(SAMPLES) * CLASSES // SAMPLES
SEEDS = range(5)


def file_sizes(equal):
    weights = np.ones(FILES) if equal else np.random.RandomState(0).uniform(0.5, 1.5, FILES)
    return np.diff(np.round(np.cumsum(weights) * SAMPLES / weights.sum()).astype(np.int64), prepend=0)


def streaming_shuffle():
    """Its package imports many cloud libraries, and its shuffles need none of them. So they are imported alone."""
    found = importlib.util.find_spec("streaming")
    if found is None:
        return None
    for name in ("streaming", "streaming.base"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [found.submodule_search_locations[0] + "/base" * (name != "streaming")]
    return importlib.import_module("streaming.base.shuffle").get_shuffle


def by_rank(plan, world_size=RANKS, **options):
    streams = (xs.Stream(plan, rank=rank, world_size=world_size, **options) for rank in range(world_size))
    return np.array([np.concatenate(list(stream)) for stream in streams])


def orders(shuffle):
    """Functions that give each rank's samples. In Streaming, each rank is a node, and a block has 16 files."""
    yield "`BlockShuffled`", lambda sizes, seed: by_rank(xs.BlockShuffled(sizes, BATCH, readers=RANKS, seed=seed))
    for name in ("py1e", "py1br", "py1s") if shuffle else ():
        yield (
            f"Streaming's `{name}`" + ", the default" * (name == "py1e"),
            lambda sizes, seed, name=name: shuffle(name, sizes, RANKS, seed, 0, 16 * 1250).reshape(RANKS, -1),
        )
    yield "`Shuffled`", lambda _, seed: by_rank(xs.Shuffled(SAMPLES, BATCH, seed=seed))


def global_batches(ranks):
    return ranks.reshape(RANKS, -1, BATCH).swapaxes(0, 1).reshape(-1, RANKS * BATCH)


def accuracy(batches):
    """Softmax regression by plain SGD, on a cloud of points round a centre for each class."""
    random = np.random.RandomState(0)
    centres, noise = random.randn(CLASSES, 32).astype(np.float32) / 2, random.randn(50_021, 32).astype(np.float32)
    weights, bias = np.zeros((32, CLASSES), np.float32), np.zeros(CLASSES, np.float32)
    for batch in batches:
        points = centres[LABELS[batch]] + noise[batch % len(noise)]
        errors = np.exp(points @ weights + bias)
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(batch)), LABELS[batch]] -= 1
        weights -= 0.5 * points.T @ errors / len(batch)
        bias -= 0.5 * errors.mean(axis=0)
    labels = np.arange(20_000) % CLASSES
    return np.mean(((centres[labels] + random.randn(len(labels), 32)) @ weights + bias).argmax(axis=1) == labels)


def figures(ranks, sizes):
    batches = global_batches(ranks)
    classes = np.mean(1 + np.count_nonzero(np.diff(np.sort(LABELS[batches], axis=1), axis=1), axis=1))
    return loads_per_file(ranks, np.cumsum(sizes), ROOM), classes, accuracy(batches)


def set_up(call):
    duration = min(seconds(call) for _ in range(2))
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return ms(duration), f"{peak / 1e6:,.0f} MB"


def report(rounds, only):
    shuffle = streaming_shuffle()
    header("Files", "Order", "Loads of each file", "Classes in a global batch", "Accuracy")
    for files in ("uneven", "equal"):
        sizes = file_sizes(files == "equal")
        for name, order in orders(shuffle):
            if only in name:
                loads, classes, right = np.mean([figures(order(sizes, seed), sizes) for seed in SEEDS], axis=0)
                row(files, name, f"{loads:,.3f}", f"{classes:.1f}", f"{right:.1%}")
    header("Files", "4 ranks, twice the room", "16 ranks, `split=2`")
    for files in ("uneven", "equal"):
        sizes = file_sizes(files == "equal")
        plan, ends = xs.BlockShuffled(sizes, BATCH, readers=RANKS), np.cumsum(sizes)
        layouts = (by_rank(plan, 4), 2 * ROOM), (by_rank(plan, 16, split=2), ROOM)
        row(files, *(f"{loads_per_file(ranks, ends, room):.3f}" for ranks, room in layouts))
    header("Order", "Samples, in files of 1,250", "To the first batch", "Peak")
    sizes = np.full(10**9 // 1250, 1250)
    row("`BlockShuffled`", f"{10**9:,}", *set_up(lambda: xs.BlockShuffled(sizes, BATCH, readers=RANKS).batch(0, 0)))
    if shuffle:
        row(
            "Streaming's `py1e`",
            f"{50_000_000:,}",
            *set_up(lambda: shuffle("py1e", sizes[:40_000], RANKS, 0, 0, 20_000)),
        )
