"""The timm recipe. It needs torchvision."""

import numpy as np
import torch
from PIL import Image

from tests.snippets import blocks, page

RECIPE = blocks(page("timm-and-mmengine"), "python")[0]


def batches(folder, workers, state=None):
    names = {"folder": str(folder), "seed": 42}
    exec(RECIPE.replace("num_workers=2", f"num_workers={workers}"), names)
    if state:
        names["sampler"].restore(state)
    return list(names["sampler"].run(names["loader"], epochs=2))


def test_the_pixels_are_random_and_the_same_after_a_resume(tmp_path):
    for number in range(18):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        pixels = np.random.RandomState(number).randint(0, 256, (80, 90, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{number % 2}/{number}.png")
    whole = batches(tmp_path, workers=2)
    resumed = batches(tmp_path, workers=0, state=whole[1][0].checkpoint())
    assert len(whole) == 6 and len(resumed) == 4
    assert all(torch.equal(one[0], other[0]) for (_, one), (_, other) in zip(whole[2:], resumed))
    step, (images, _) = whole[0]
    assert len(set(step.indices)) == 2 and len(images.unique(dim=0)) == 6
