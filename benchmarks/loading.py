"""`batched_dataset` beside MindSpore's own route, on the same source."""

import tempfile
from pathlib import Path

import cv2
import mindspore.dataset as ds
import numpy as np
from sklearn.datasets import load_sample_images
from timing import consume, report_pairs

import xsampler as xs
import xsampler_mindspore as xm

COLUMNS, ROWS, PHOTOS = ["data", "label"], 32_768, 1024


def epoch_of(dataset, set_epoch=None):
    def run(epoch):
        if set_epoch:
            set_epoch(epoch)
        consume(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))

    return run


def pair(source, workers=1, collate_fn=None, **options):
    sampler = xm.BatchSampler(xs.Shuffled(source, 64))
    ours = xm.batched_dataset(source, COLUMNS, sampler, collate_fn=collate_fn, num_parallel_workers=workers)
    theirs = ds.GeneratorDataset(source, COLUMNS, shuffle=True, num_parallel_workers=workers, **options).batch(64)
    return epoch_of(ours, sampler.set_epoch), epoch_of(theirs)


def drawing(*columns):
    np.random.rand()
    return columns


class Rows:
    def __init__(self):
        self.data, self.labels = np.zeros((ROWS, 4), dtype=np.float32), np.zeros((ROWS, 1), dtype=np.int32)

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return self.data[index], self.labels[index]


def jpegs():
    """scikit-learn's two 640 x 427 photographs."""
    return [cv2.imencode(".jpg", image)[1].tobytes() for image in load_sample_images().images]


def photos(root):
    files = jpegs()
    for number in range(PHOTOS):
        Path(root, f"{number}.jpg").write_bytes(files[number % 2])
    return xs.ImageFolder(root, transform=lambda image: cv2.resize(image, (224, 224)))


def cases(root):
    peer, folder = "`GeneratorDataset(shuffle=True).batch`", photos(root)
    yield (f"{ROWS:,} rows of two small columns", peer, *pair(Rows()))
    yield (f"{ROWS:,} such rows, with a random `collate_fn`", peer, *pair(Rows(), collate_fn=drawing))
    yield (f"{PHOTOS:,} JPEGs, 1 worker", peer, *pair(folder))
    yield (f"{PHOTOS:,} JPEGs, 2 workers", f"{peer}, processes", *pair(folder, 2))
    yield (f"{PHOTOS:,} JPEGs, 2 workers", f"{peer}, threads", *pair(folder, 2, python_multiprocessing=False))
    collated = pair(folder, 2, drawing, python_multiprocessing=False)
    yield (f"{PHOTOS:,} JPEGs, 2 workers, with a random `collate_fn`", f"{peer}, threads", *collated)


def report(rounds, only):
    with tempfile.TemporaryDirectory() as root:
        report_pairs(cases(root), rounds, only)
