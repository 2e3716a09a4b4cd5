"""What `Trace.watch` costs with `keep=0`, beside the same loader unwatched."""

import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import mindspore.dataset as ds
import numpy as np
import psutil
from loading import jpegs
from timing import consume, header, ms, row
from torch.utils.data import DataLoader

import xsampler as xs

PHOTOS, BATCH, STEPS = 2048, 64, 100_000


class Photos:
    """It decodes a JPEG, crops it at random, and returns 3 x 224 x 224 floats."""

    def __init__(self):
        self.files = [np.frombuffer(file, np.uint8) for file in jpegs()]

    def __len__(self):
        return PHOTOS

    def __getitem__(self, index):
        image = cv2.imdecode(self.files[index % 2], cv2.IMREAD_COLOR)[np.random.randint(99) :, np.random.randint(99) :]
        return cv2.resize(image, (224, 224)).transpose(2, 0, 1).astype(np.float32, order="C") / 255, index % 1000


class Tiny:
    def __len__(self):
        return 1_281_167

    def __getitem__(self, index):
        return index


def cost(loader):
    """The wall time of a pass, and the processor time of this process and its workers."""
    wall, processor = time.perf_counter(), sum(os.times()[:4])
    consume(loader)
    return time.perf_counter() - wall, sum(os.times()[:4]) - processor


def report_time(root, rounds, only):
    loaders = {
        "torch": lambda: DataLoader(Photos(), BATCH, shuffle=True, num_workers=2),
        "MindSpore": lambda: ds.GeneratorDataset(
            Photos(), ["x", "y"], num_parallel_workers=2, python_multiprocessing=False
        ).batch(BATCH),
    }
    header(f"{PHOTOS:,} JPEGs, 2 workers", "Unwatched", "Watching adds", "It adds to the processor time")
    for name in (name for name in loaders if only in name):
        both = loaders[name](), xs.Trace(Path(root, name)).watch(loaders[name]())
        turns = [[cost(loader) for loader in both[:: (-1) ** turn]][:: (-1) ** turn] for turn in range(rounds + 1)][1:]
        added = [statistics.median(own[kind] / other[kind] - 1 for other, own in turns) for kind in (0, 1)]
        row(name, ms(statistics.median(other[0] for other, _ in turns)), *(f"{part:.1%}" for part in added))


def report_size(root):
    loader = DataLoader(Tiny(), 256, shuffle=True, collate_fn=lambda rows: (np.ones((256, 3, 224, 224), "f4"), rows))
    consume(itertools.islice(xs.Trace(Path(root, "size")).watch(loader), 4))
    header("The trace", "Result")
    row("A step of 256 images, of 1,281,167", f"{Path(root, 'size/rank-00000.jsonl').stat().st_size / 4000:.1f} kB")
    trace, memory = xs.Trace(Path(root, "long")), []
    for step, _ in zip(range(1, STEPS + 1), trace.watch(DataLoader(Tiny(), 8))):
        trace.log(loss=1 / step)
        if step in (1000, STEPS):
            memory.append(psutil.Process().memory_info().rss)
    row(f"Memory gained from step 1,000 to step {STEPS:,}", f"{(memory[1] - memory[0]) / 1e6:.1f} MB")


def report(rounds, only):
    with tempfile.TemporaryDirectory() as root:
        report_time(root, rounds, only)
        if only in "the trace":
            report_size(root)
