"""The MONAI recipe, on the real library."""

import numpy as np
import torch
from monai import data, transforms

import xsampler as xs
import xsampler_torch as xt
from tests.test_augmentation_recipes import assert_every_loader_agrees, assert_reseed_is_needed


def test_every_image_differs_and_a_resume_agrees():
    assert_every_loader_agrees("monai", runs=2)


def test_without_reseed_it_is_an_error():
    assert_reseed_is_needed("monai")


def test_the_recipe_suits_monais_own_dataset_and_loader():
    def images(workers, state=None):
        crops = transforms.RandSpatialCropSamplesd("image", (4, 4), num_samples=2)
        compose = transforms.Compose([transforms.ToTensord("image"), crops, transforms.RandGaussianNoised("image", 1)])
        cached = data.CacheDataset([{"image": np.zeros((1, 9, 9), np.float32)}] * 8, compose, progress=False)
        sampler = xt.BatchSampler(xs.Shuffled(8, 2))
        dataset = xs.Seeded(cached, reseed=compose.set_random_state)
        loader = data.DataLoader(dataset, batch_sampler=sampler, num_workers=workers)
        if state:
            sampler.restore(state)
        steps = list(sampler.run(loader, epochs=2))
        return steps[2][0].checkpoint(), torch.cat([batch["image"].as_tensor() for _, batch in steps])

    state, whole = images(workers=0)
    assert len(whole.unique(dim=0)) == 32 and torch.equal(images(2, state)[1], whole[12:])
