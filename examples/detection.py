"""MindYOLO's dataset with repeat factors, aspect groups, a scale for each step, and mosaic that closes.

It shows on synthetic images that PyTorch and MindSpore load the same batches. It needs `pip install mindyolo`.
"""

import copy
import random
import tempfile
from pathlib import Path

import numpy as np
from mindyolo.data import COCODataset
from PIL import ExifTags, Image
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt

PLAIN = [{"func_name": "hsv_augment"}]
MOSAIC = [{"func_name": name} for name in ("mosaic", "resample_segments", "random_perspective", "hsv_augment")]


def is_wide(path):
    with Image.open(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (image.width >= image.height) != turned


class Detection:
    """MindYOLO's dataset, with each sample decided by its draw alone."""

    def __init__(self, images, close_mosaic):
        # With augment=True it would cache resized images, and take mosaic's partners from those that it loaded last.
        self.coco = COCODataset(images, transforms_dict=PLAIN, augment=False)
        self.coco.buffer = range(len(self.coco))
        self.close_mosaic = close_mosaic
        self.classes = [label["cls"][:, 0].astype(int).tolist() for label in self.coco.labels]
        self.is_wide = [is_wide(path) for path in self.coco.img_files]

    def __len__(self):
        return len(self.coco)

    def __getitem__(self, draw):
        coco = copy.copy(self.coco)  # Threads share the dataset, so each sample gets settings of its own.
        coco.img_size, short = draw.scale, draw.scale * 3 // 4
        if draw.epoch < self.close_mosaic:  # A mosaic is square.
            coco.transforms_dict, shape = MOSAIC, (draw.scale, draw.scale)
        else:
            shape = (short, draw.scale) if self.is_wide[draw] else (draw.scale, short)
        sample = coco.letterbox(coco[draw], shape)
        sample = coco.fliplr(sample) if random.random() < 0.5 else sample
        sample = coco.image_transpose(coco.image_norm(coco.label_pad(coco.label_norm(sample))))
        return np.ascontiguousarray(sample["img"]), np.hstack([sample["cls"], sample["bboxes"]])


def make_plan(data, seed=0):
    repeated = xs.RepeatFactor(list(map(set, data.classes)), batch_size=2, threshold=0.3, seed=seed)
    return xs.MultiScale(xs.Regrouped(repeated, data.is_wide, align=4), [128, 256], align=4, seed=seed)


def collate(images, boxes):
    """MindYOLO's losses want each box to begin with its image's place in the batch."""
    return np.stack(images), np.stack([np.insert(rows, 0, place, axis=1) for place, rows in enumerate(boxes)])


def collate_rows(samples):
    return collate(*zip(*samples))


def mindspore_loader(data, plan, workers, **ranks):
    sampler = xm.BatchSampler(plan, **ranks)
    columns = ["images", "labels"]
    dataset = xm.batched_dataset(xs.Seeded(data), columns, sampler, collate_fn=collate, num_parallel_workers=workers)
    return sampler, dataset


def torch_loader(data, plan, workers, **ranks):
    sampler = xt.BatchSampler(plan, **ranks)
    return sampler, DataLoader(xs.Seeded(data), batch_sampler=sampler, collate_fn=collate_rows, num_workers=workers)


def make_up_images(folder, count=30):
    """Noise, with two boxes in each image. Class 2 is rare."""
    rng = np.random.RandomState(0)
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for number in range(count):
        shape = (60, 80, 3) if number % 3 else (90, 50, 3)
        Image.fromarray(rng.randint(0, 256, shape, np.uint8)).save(folder / f"images/{number}.png")
        boxes = np.c_[[number % 2, 2 * (number < 2)], rng.uniform(0.3, 0.6, (2, 4))]
        np.savetxt(folder / f"labels/{number}.txt", boxes, "%.3g")
    return str(folder / "images")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = Detection(make_up_images(Path(scratch)), close_mosaic=1)
        in_torch, loader = torch_loader(data, make_plan(data), workers=2)
        in_mindspore, dataset = mindspore_loader(data, make_plan(data), workers=1)
        rows = dataset.create_tuple_iterator(output_numpy=True)
        for (step, ours), (_, theirs) in zip(in_torch.run(loader, epochs=2), in_mindspore.run(rows, epochs=2)):
            assert all(map(np.array_equal, ours, theirs))
            print(f"epoch {step.epoch}, step {step.index}: the same images and boxes, of shape {ours[0].shape}")
