"""MindSpore's ops go to `batched_dataset` as a list. They work on the first column, and `Seeded` makes them exact."""

import mindspore as ms
import photos
from mindspore.dataset import vision

import xsampler as xs

ops = [vision.RandomCrop(32), vision.RandomHorizontalFlip(), vision.RandomColorAdjust(0.4)]

if __name__ == "__main__":
    ms.set_seed(1)
    for workers in (1, 2):
        photos.through_mindspore(xs.Seeded(photos.Photos()), workers, transform=ops)
