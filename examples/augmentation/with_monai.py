"""MONAI's transforms keep generators of their own. `Compose.set_random_state` seeds them all.

In your dataset, write `if self.transform is not None`. A plain `if self.transform` calls `len(compose)`, which seeds
the transforms again, at random.
"""

import photos
from monai import transforms

import xsampler as xs

compose = transforms.Compose(
    [
        transforms.EnsureChannelFirst(channel_dim=-1),
        transforms.RandSpatialCrop((32, 32)),
        transforms.RandFlip(prob=0.5),
        transforms.RandGaussianNoise(prob=1.0),
    ]
)
dataset = xs.Seeded(photos.Photos(compose), reseed=compose.set_random_state)

if __name__ == "__main__":
    for workers in (0, 2):
        photos.through_torch(dataset, workers)
