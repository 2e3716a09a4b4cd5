"""Distinct beside sentence-transformers' sampler, and how the three plans for shapes and keys grow."""

import importlib.util

import numpy as np
from timing import BATCH, consume, header, ms, report_pairs, row, seconds

import xsampler as xs


def numbered_pairs(count):
    """A question has two answers on average, and a few answers serve several questions."""
    random = np.random.RandomState(0)
    return np.stack([random.randint(count // 2, size=count), count + random.randint(4 * count, size=count)], axis=1)


def beside_sentence_transformers(count=10**6):
    import datasets
    import torch
    from sentence_transformers.base.sampler import NoDuplicatesBatchSampler

    columns = ([f"the text with the number {number}" for number in column] for column in numbered_pairs(count).T)
    table = datasets.Dataset.from_dict(dict(zip(["anchor", "positive"], columns)))

    def ours(seed):
        texts = list(zip(table["anchor"][:], table["positive"][:]))
        consume(xs.Distinct(xs.Shuffled(table, BATCH, seed=seed), texts).batches(0))

    def theirs(**options):
        return lambda seed: consume(
            NoDuplicatesBatchSampler(table, BATCH, False, generator=torch.Generator(), seed=seed, **options)
        )

    name = f"`Distinct`, {count:,} pairs"
    yield name, "`precompute_hashes=True`", ours, theirs(precompute_hashes=True)
    yield name, "the default", ours, theirs()


PLANS = {
    "Distinct": lambda plan, pairs: xs.Distinct(plan, pairs, align=8),
    "Regrouped": lambda plan, pairs: xs.Regrouped(plan, pairs[:, 0] % 3, align=8),
    "MultiScale": lambda plan, _: xs.MultiScale(plan, [320, 640], batch_size={320: 256, 640: 64}, align=8),
}


def build_and_read(make, pairs):
    consume(make(xs.Shuffled(len(pairs), BATCH), pairs).batches(0))


def report(rounds, only):
    if importlib.util.find_spec("sentence_transformers"):
        report_pairs(beside_sentence_transformers(), 1, only)
    header("Plan", "1,000,000 samples", "10,000,000", "Ratio")
    for name, make in PLANS.items():
        if only in name:
            small, large = (seconds(build_and_read, make, numbered_pairs(count)) for count in (10**6, 10**7))
            row(f"`{name}`", ms(small), ms(large), f"{large / small:.1f}")
