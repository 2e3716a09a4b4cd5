"""`resampled` on a MindRecord file, beside the reader's own shuffle."""

import tempfile

import mindspore.dataset as ds
import numpy as np
from loading import epoch_of
from mindspore.mindrecord import FileWriter
from timing import report_pairs

import xsampler as xs
import xsampler_mindspore as xm


def cases(root):
    for count, size in ((20_000, 128), (4_000, 100_000)):
        writer, path = FileWriter(f"{root}/{size}.mindrecord"), f"{root}/{size}.mindrecord"
        writer.add_schema({"label": {"type": "int32"}, "data": {"type": "bytes"}})
        for start in range(0, count, 1000):
            writer.write_raw_data([{"label": start + n, "data": np.random.bytes(size)} for n in range(1000)])
        writer.commit()
        sampler = xm.BatchSampler(xs.Shuffled(count, 64))
        ours = xm.resampled(ds.MindDataset(path, shuffle=False, num_parallel_workers=2), sampler)
        name, run = f"{count:,} records of {size:,} bytes", epoch_of(ours, sampler.set_epoch)
        for peer, finish in (
            ("`MindDataset(shuffle=True)`", lambda rows: rows),
            ("the same, batched", lambda rows: rows.batch(64)),
        ):
            yield name, peer, run, epoch_of(finish(ds.MindDataset(path, shuffle=True, num_parallel_workers=2)))


def report(rounds, only):
    with tempfile.TemporaryDirectory() as root:
        report_pairs(cases(root), rounds, only)
