"""albumentations 2 keeps generators of its own, so `Seeded` gets a function that seeds them."""

import random

import albumentations
import numpy as np
import photos

import xsampler as xs

pipeline = albumentations.Compose(
    [albumentations.RandomCrop(32, 32), albumentations.HorizontalFlip(), albumentations.GaussNoise()]
)


def transform(image):
    return pipeline(image=image)["image"]


def reseed(seed):
    # `set_random_seed` would mix in the seed of torch's worker.
    pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))


dataset = xs.Seeded(photos.Photos(transform), reseed=reseed)

if __name__ == "__main__":
    for workers in (0, 2):
        photos.through_torch(dataset, workers)
    photos.through_mindspore(dataset, 2)
