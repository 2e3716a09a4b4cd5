"""torchvision draws from torch's global generator, so `Seeded` is all that it needs."""

import photos
from torchvision.transforms import v2

import xsampler as xs

transform = v2.Compose([v2.ToImage(), v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), v2.ColorJitter(0.4)])
dataset = xs.Seeded(photos.Photos(transform))

if __name__ == "__main__":
    for workers in (0, 2):
        photos.through_torch(dataset, workers)
