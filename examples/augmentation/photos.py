"""What the recipes share: a few made-up images, and a loader that shows whether their augmentation repeats."""

import hashlib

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
        return self.transform(image) if self.transform else image, np.array(index)


def through_torch(dataset, workers):
    from torch.utils.data import DataLoader

    import xsampler_torch as xt

    sampler = xt.BatchSampler(PLAN, seeded=True)
    loader = DataLoader(dataset, batch_sampler=sampler, num_workers=workers)
    show(f"PyTorch with {workers} workers", [images.numpy() for _ in sampler.epochs(2) for images, _ in loader])


def through_mindspore(dataset, workers, **options):
    import xsampler_mindspore as xm

    sampler = xm.BatchSampler(PLAN, seeded=True)
    loader = xm.batched_dataset(dataset, ["image", "label"], sampler, num_parallel_workers=workers, **options)
    show(f"MindSpore with {workers} workers", [images.asnumpy() for _ in sampler.epochs(2) for images, _ in loader])


def show(title, batches):
    images = [image.tobytes() for batch in batches for image in batch]
    digest = hashlib.sha256(b"".join(images)).hexdigest()[:12]
    print(f"{title}: {len(set(images))} distinct images of {len(images)}, with the digest {digest}")
