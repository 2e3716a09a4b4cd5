"""How full the rows are, and how busy the ranks. The lengths are made up, unless a file with one a line is given."""

import importlib.util
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
from timing import N, consume, header, ms, report_pairs, row, seconds

import xsampler as xs
from xsampler.verify.busy import loads_of


def log_normal(n, median, most):
    return np.minimum(np.ceil(np.random.RandomState(0).lognormal(np.log(median), 0.9, n)), most).astype(np.int64)


def loads(plan, lengths, world_size):
    shares = [xs.Stream(plan, rank=rank, world_size=world_size).share() for rank in range(world_size)]
    return loads_of(shares, lengths, shares[0].stop, packed=isinstance(plan, xs.Packed))


def met_again(plan):
    """Of the pairs that share a row, how many share one in the next epoch too."""
    rows = np.empty((2, plan.dataset_size), dtype=np.int64)
    for epoch in (0, 1):
        samples, sizes = plan.open_epoch(epoch).take(np.arange(len(plan)))
        rows[epoch, samples] = np.repeat(np.arange(len(plan)), sizes)
    both, first = (np.unique(keys, return_counts=True)[1] for keys in (rows[0] * len(plan) + rows[1], rows[0]))
    return (both * (both - 1)).sum() / (first * (first - 1)).sum()


def report_packing(name, lengths, max_tokens):
    built = seconds(xs.Packed, lengths, max_tokens)
    tracemalloc.start()
    plan = xs.Packed(lengths, max_tokens, align=8)
    held = tracemalloc.get_traced_memory()[0] / len(lengths)
    tracemalloc.stop()
    own, fill = loads(plan, lengths, 8), lengths.sum() / (len(plan) * max_tokens)
    lag = np.sqrt(np.ptp(own.work, axis=0)).mean()
    figures = f"{fill:.2%}", f"{lag:.0f}", f"{own.busy():.1%}", f"{met_again(plan):.2%}", ms(built), f"{held:.1f}"
    row(name, f"{len(lengths):,}", f"{max_tokens:,}", *figures)


def beside_trl():
    import datasets
    from trl import pack_dataset

    lengths = log_normal(10**6, 200, 512)
    table = datasets.Dataset.from_dict({"input_ids": [np.zeros(length, dtype=np.int8) for length in lengths]})
    yield (
        "Pack 1,000,000 samples, and list an epoch",
        "TRL's `pack_dataset`",
        lambda epoch: consume(xs.Packed(lengths, 512).batches(epoch)),
        lambda epoch: pack_dataset(table, 512, strategy="bfd"),
    )


def report(rounds, only, file=None, max_tokens=512):
    if only in "Bucketed":
        header("Plan, in batches of 32", "Busy on 1 rank", "8 ranks", "64 ranks")
        lengths = xs.read_labels(file) if file else log_normal(N, 100, 4096)
        for name, aligned in (("`Bucketed`", False), ("`Bucketed`, aligned", True)):
            plans = {ranks: xs.Bucketed(lengths, batch_size=32, align=ranks if aligned else 1) for ranks in (1, 8, 64)}
            row(name, *(f"{loads(plan, lengths, ranks).busy():.1%}" for ranks, plan in plans.items()))
    if only in "Packed":
        header(
            "Lengths", "Samples", "Row", "Fill", "Lag", "Busy", "Pairs that meet again", "Building it", "Bytes a sample"
        )
        if file:
            return report_packing(Path(file).name, xs.read_labels(file), max_tokens)
        report_packing("like Wikipedia's", log_normal(16_279_552, 200, 512), 512)
        report_packing("like OpenChat's", log_normal(6144, 1800, 2048), 32768)
        for count in (32_000, 128_000):
            report_packing("all distinct", 1 + np.random.RandomState(0).permutation(128_000)[:count], 128_000)
    if only in "TRL" and importlib.util.find_spec("trl"):
        report_pairs(beside_trl(), 1, "")  # TRL takes a minute each time.
    if only in "training":
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        subprocess.run([*launcher, Path(__file__).with_name("tokens_a_second.py")], check=True, timeout=900)
