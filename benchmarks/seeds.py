"""What seeding adds to loading."""

import statistics
import tempfile

import cv2
import numpy as np
from loading import COLUMNS, PHOTOS, ROWS, Rows, epoch_of, photos
from timing import compare, consume, header, report_pairs, row, seconds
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


class WithFields(xs.WrappingPlan):
    def __init__(self, plan):
        super().__init__("with_fields", plan, fields=["scale", "span"])

    def rewrite(self, batches, epoch, numbers):
        pairs = np.stack([batches.indices, batches.indices + 1], axis=1)
        return batches.with_fields(scale=pairs, span=pairs)


def report_draws(rounds):
    header("A batch holds", "Time for each")
    plan = xs.Shuffled(ROWS * 8, 64)
    for name, stream in (
        ("plain indices", xs.Stream(plan)),
        ("seeded draws", xs.Stream(plan, seeded=True)),
        ("draws with a `scale` of two numbers, and a `span`", xs.Stream(WithFields(plan))),
    ):
        row(name, f"{statistics.median(seconds(consume, stream) for _ in range(rounds)) / ROWS / 8 * 1e6:.2f} µs")


def report(rounds, only):
    report_draws(rounds)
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
