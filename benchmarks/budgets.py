"""Weights under a budget, and steps of equal cost. The lengths are made up. Only "growth" and "training" are timed."""

import importlib.util
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from lengths import log_normal
from timing import consume, header, ms, row

import xsampler as xs
from xsampler.plans.rows import piece_lengths

BUDGET = 200  # seconds
CLIPS, SHARES = np.array([12_000, 4000, 915, 85]), np.array([0.5, 0.25, 0.15, 0.1])  # of each language
LANGUAGES = np.repeat(np.arange(len(CLIPS)), CLIPS)
WEIGHTS = (SHARES / CLIPS)[LANGUAGES]


def beside_a_copy(batches):
    counts = np.concatenate([np.unique(batch, return_counts=True)[1] for batch in batches])
    return counts[counts > 1].sum() / counts.sum()


def of_lhotse(seconds, num_buckets):
    """Its batches, until they have as many draws as our epoch. Its own epoch has no length."""
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    cuts = [
        MonoCut(id=str(number), start=0, duration=float(length), channel=0) for number, length in enumerate(seconds)
    ]
    sources = [
        CutSet.from_cuts(cuts[start : start + count]).repeat(preserve_id=True)
        for start, count in zip(np.cumsum(CLIPS) - CLIPS, CLIPS)
    ]
    mixed, draws = CutSet.mux(*sources, weights=SHARES.tolist(), seed=0), 0
    for batch in DynamicBucketingSampler(mixed, max_duration=BUDGET, num_buckets=num_buckets, shuffle=True):
        yield [int(cut.id.partition("_")[0]) for cut in batch]
        draws += len(batch)
        if draws >= len(seconds):
            return


def report_speech():
    seconds = np.random.RandomState(0).lognormal(np.log([6, 7, 8, 9])[LANGUAGES], 0.5).clip(1, 30)
    drawn = xs.Weighted(WEIGHTS, int(BUDGET / seconds.mean()))
    sources = [xs.Bucketed(own, max_tokens=BUDGET) for own in np.split(seconds, np.cumsum(CLIPS)[:-1])]
    cases = {
        "`Bucketed` with `weights`": xs.Bucketed(seconds, max_tokens=BUDGET, weights=WEIGHTS).batches(0),
        "`LengthSorted(Weighted)`": xs.LengthSorted(drawn, seconds).batches(0),
        "`Interleaved` of `Bucketed`": xs.Interleaved(sources, proportions=SHARES).batches(0),
    }
    if importlib.util.find_spec("lhotse"):
        cases.update({f"Lhotse, {count} buckets": of_lhotse(seconds, count) for count in (30, 60)})
    header("Speech", "Largest batch", "Padding", "Languages a batch", "Draws beside a copy", "The rarest language")
    for name, batches in cases.items():
        batches = list(batches)
        padded, draws = [len(batch) * seconds[batch].max() for batch in batches], np.concatenate(batches)
        row(
            name,
            f"{max(padded):.0f} s",
            f"{1 - seconds[draws].sum() / sum(padded):.1%}",
            f"{np.mean([len(set(LANGUAGES[batch])) for batch in batches]):.1f}",
            f"{beside_a_copy(batches):.1%}",
            f"{np.mean(LANGUAGES[draws] == 3):.1%}",
        )


def report_rows():
    header("`Packed` with `weights`", "Fill", "Draws beside a copy")
    for max_tokens in (512, 4096, 32_768):
        lengths = log_normal(len(WEIGHTS), 200, max_tokens)
        batches = list(xs.Packed(lengths, max_tokens, weights=WEIGHTS).batches(0))
        fill = lengths[np.concatenate(batches)].sum() / (len(batches) * max_tokens)
        row(f"Rows of {max_tokens:,}", f"{fill:.1%}", f"{beside_a_copy(batches):.1%}")


def busy(plan, costs_of, world_size):
    batches = plan.open_epoch(0).take(np.arange(len(plan) // world_size * world_size))
    work = np.add.reduceat(costs_of(batches), np.cumsum(batches.sizes) - batches.sizes).reshape(-1, world_size)
    return work.mean() / work.max(axis=1).mean()


def report_aligned():
    random = np.random.RandomState(0)
    documents = np.ceil(random.lognormal(np.log(700), 1.4, 300_000)).astype(np.int64)
    images = random.randint(256, 1281, 100_000) * (random.random_sample(100_000) < 0.5)
    with_text = images + log_normal(len(images), 200, 2048)

    def of_a_transformer(batches):  # Its width is 4,096. Attention skips other documents.
        pieces = piece_lengths(batches, documents)
        return 24_576 * pieces + pieces**2

    cases = {
        "`Chunked`, rows of 32,768": (xs.Chunked(documents, 32_768), None, of_a_transformer),
        "`Packed`, by image tokens": (xs.Packed(with_text, 4096), images, lambda batches: images[batches.indices]),
    }
    header("Busy", "On 8 ranks", "With `Aligned`", "On 64 ranks", "With `Aligned`")
    for name, (plan, costs, costs_of) in cases.items():
        pairs = [(one, ranks) for ranks in (8, 64) for one in (plan, xs.Aligned(plan, ranks, costs=costs))]
        row(name, *(f"{busy(one, costs_of, ranks):.1%}" for one, ranks in pairs))


GROWING = {
    "`Bucketed` with `weights`": lambda lengths, weights: xs.Bucketed(lengths, max_tokens=16_384, weights=weights),
    "`Packed` with `weights`": lambda lengths, weights: xs.Packed(lengths, 4096, weights=weights),
    "`Aligned(Packed)`": lambda lengths, weights: xs.Aligned(xs.Packed(lengths, 4096), 8),
    "`Aligned(Chunked)`": lambda lengths, weights: xs.Aligned(xs.Chunked(lengths, 131_072), 8),
}


def report_growth():
    header("Build it, and list an epoch for one rank of 8", "1,000,000 samples", "10,000,000", "Ratio")
    data = [(log_normal(n, 100, 4096), np.where(np.arange(n) % 200, 1, 22)) for n in (10**6, 10**7)]
    for name, make in GROWING.items():
        times = []
        for lengths, weights in data:
            start = time.process_time()
            consume(xs.Stream(make(lengths, weights), rank=0, world_size=8))
            times.append(time.process_time() - start)
        row(name, *map(ms, times), f"{times[1] / times[0]:.1f}")


def report_training():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run([*launcher, Path(__file__).with_name("aligned_training.py")], check=True, timeout=900)


def report(rounds, only):
    cases = {
        "counted: speech": report_speech,
        "counted: rows": report_rows,
        "counted: Aligned": report_aligned,
        "timed: growth": report_growth,
        "timed: training": report_training,
    }
    for name, run in cases.items():
        if only in name:
            run()
