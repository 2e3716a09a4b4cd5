"""What the recipes share: a few synthetic images, and a loader that shows whether their augmentation repeats."""

import hashlib
import itertools

import numpy as np

import xsampler as xs

PLAN = xs.Tiled(xs.Shuffled(8, batch_size=4), times=2)  # Each image comes twice in a batch.


class Photos:
    """An ordinary dataset, with a transform inside it."""

    def __init__(self, transform=None):
        self.transform = transform

    def __len__(self):
        return 8

    def __getitem__(self, index):
        image = np.random.RandomState(index).randint(256, size=(200, 200, 3), dtype=np.uint8)
        return image if self.transform is None else self.transform(image), np.array(index)


def through_torch(dataset, workers):
    from torch.utils.data import DataLoader

    import xsampler_torch as xt

    def start():
        sampler = xt.BatchSampler(PLAN)
        return sampler, DataLoader(dataset, batch_sampler=sampler, num_workers=workers)

    show("PyTorch", workers, start)


def through_mindspore(dataset, workers, **options):
    import xsampler_mindspore as xm

    def start():
        sampler = xm.BatchSampler(PLAN)
        loader = xm.batched_dataset(dataset, ["image", "label"], sampler, num_parallel_workers=workers, **options)
        return sampler, loader

    show("MindSpore", workers, start)


def show(framework, workers, start):
    """Load two epochs. A run with several workers is stopped after three steps, and resumed with a new loader."""
    sampler, loader = start()
    steps = list(itertools.islice(sampler.run(loader, epochs=2), 3 if workers > 1 else None))
    if workers > 1:
        sampler, loader = start()
        sampler.restore(steps[-1][0].checkpoint())
        steps += sampler.run(loader, epochs=2)
    images = [image.tobytes() for _, (batch, _) in steps for image in batch.numpy()]
    digest = hashlib.sha256(b"".join(images)).hexdigest()[:12]
    title = f"{framework} with {workers} workers" + (" and a resume" if workers > 1 else "")
    print(f"{title}: {len(set(images))} distinct images of {len(images)}, with the digest {digest}")
