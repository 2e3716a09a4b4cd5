"""`resampled` on a MindRecord file, beside the reader's own shuffle."""

import tempfile

import mindspore.dataset as ds
import numpy as np
from loading import epoch_of, jpegs
from mindspore.mindrecord import FileWriter
from timing import report_pairs

import xsampler as xs
import xsampler_mindspore as xm


def written(path, records, files=1):
    writer = FileWriter(path, files)
    writer.add_schema({"label": {"type": "int32"}, "data": {"type": "bytes"}})
    writer.write_raw_data([{"label": number, "data": data} for number, data in enumerate(records)])
    writer.commit()
    path += "0" * len(str(files - 1)) * (files > 1)  # The first file names the others.
    return lambda shuffle: ds.MindDataset(path, shuffle=shuffle, num_parallel_workers=2)


def resampled(rows, plan=None):
    sampler = xm.BatchSampler(plan or xs.Shuffled(rows.get_dataset_size(), 64))
    return epoch_of(xm.resampled(rows, sampler), sampler.set_epoch)


def decoded(rows):
    return rows.map([ds.vision.Decode(), ds.vision.Resize((224, 224))], "data", num_parallel_workers=2)


def cases(root):
    for count, size in ((10_000, 3072), (4_000, 100_000)):
        reader = written(f"{root}/{size}.mindrecord", [np.random.bytes(size) for _ in range(count)])
        name, ours = f"{count:,} records of {size:,} bytes", resampled(reader(False))
        yield name, "`MindDataset(shuffle=True)`", ours, epoch_of(reader(True))
        yield name, "the same, batched", ours, epoch_of(reader(True).batch(64))
    reader = written(f"{root}/many.mindrecord", [np.random.bytes(3072) for _ in range(20_000)], files=100)
    blocks = resampled(reader(False), xs.BlockShuffled([200] * 100, 64))
    yield "`BlockShuffled`, 100 files of 200 records", "`Shuffled`", blocks, resampled(reader(False))
    reader = written(f"{root}/photos.mindrecord", jpegs() * 256)
    theirs = epoch_of(decoded(reader(True)).batch(64))
    yield "512 JPEGs, decoded and resized by `.map`", "the same, batched", resampled(decoded(reader(False))), theirs


def report(rounds, only):
    with tempfile.TemporaryDirectory() as root:
        report_pairs(cases(root), rounds, only)
