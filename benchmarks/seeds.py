"""What seeding adds to loading."""

import statistics
import tempfile

import cv2
import numpy as np
from loading import COLUMNS, PHOTOS, ROWS, Rows, epoch_of, photos
from timing import compare, consume, header, report_pairs, row
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt


def flipped(sample, rng=np.random):
    return cv2.flip(sample[0], 1) if rng.rand() < 0.5 else sample[0], sample[1]


class Flipping:
    def __init__(self, folder):
        self.folder = folder

    def __len__(self):
        return len(self.folder)

    def __getitem__(self, index):
        return flipped(self.folder[index])


def in_torch(source, seeded, **options):
    sampler = xt.BatchSampler(xs.Shuffled(source, 64), seeded=seeded)
    loader = DataLoader(source, batch_sampler=sampler, **options)
    return lambda epoch: (sampler.set_epoch(epoch), consume(loader))


def in_mindspore(source, seeded, **options):
    sampler = xm.BatchSampler(xs.Shuffled(source, 64), seeded=seeded)
    return epoch_of(xm.batched_dataset(source, COLUMNS, sampler, num_parallel_workers=2, **options), sampler.set_epoch)


def cases(folder):
    bare = Flipping(folder)
    for name, source in (("Augmented", xs.Augmented(folder, flipped)), ("Seeded", xs.Seeded(bare))):
        title = f"{PHOTOS:,} JPEGs, `{name}`, 2 workers"
        yield (
            f"{title}, PyTorch",
            "no seeds",
            *(in_torch(s, s is source, num_workers=2) for s in (source, bare)),
        )
        yield f"{title}, MindSpore", "no seeds, threads", in_mindspore(source, True), in_mindspore(bare, False)
    processes = in_mindspore(bare, False, python_multiprocessing=True)
    yield f"{title}, MindSpore", "no seeds, processes", in_mindspore(source, True), processes


def report(rounds, only):
    header("Dataset", "Added to each sample")
    for name, source in (
        ("Augmented", xs.Augmented(Rows(), lambda sample, rng: sample)),
        ("Seeded", xs.Seeded(Rows())),
    ):
        if only in name:
            pair = in_torch(source, True, collate_fn=len), in_torch(Rows(), False, collate_fn=len)
            extra = statistics.median(np.subtract(*compare(*pair, 1)[:2]) for _ in range(rounds))
            row(f"`{name}`", f"{extra / ROWS * 1e6:.0f} µs")
    with tempfile.TemporaryDirectory() as root:
        report_pairs(cases(photos(root)), rounds, only)
