"""Load balanced, augmented batches of an image folder for every rank, in PyTorch and MindSpore, and compare them."""

import argparse
import itertools
import sys
import tempfile

import cv2
import digits
import numpy as np
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt

CLASSES_SHOWN = 12


class Numbered(xs.ImageFolder):
    """Each sample with its index, so that the comparison sees what the loaders really loaded."""

    def __getitem__(self, index):
        return (*super().__getitem__(index), np.array(index))


def crop_and_flip(sample, rng):
    top, left = rng.randint(9, size=2)
    image = sample[0][top : top + 32, left : left + 32]
    return (cv2.flip(image, 1) if rng.rand() < 0.5 else image, *sample[1:])


def through_torch(folder, plan, rank, world_size, epochs):
    sampler = xt.BatchSampler(plan, rank=rank, world_size=world_size)
    loader = DataLoader(folder, batch_sampler=sampler)
    for _ in sampler.epochs(epochs):
        yield [[column.numpy() for column in batch] for _, batch in sampler.steps(loader)]


def through_mindspore(folder, plan, rank, world_size, epochs):
    sampler = xm.BatchSampler(plan, num_shards=world_size, shard_id=rank)
    dataset = xm.batched_dataset(folder, ["image", "label", "index"], sampler)
    loader = dataset.create_tuple_iterator(num_epochs=epochs, output_numpy=True)
    for _ in sampler.epochs(epochs):
        yield [batch for _, batch in sampler.steps(loader)]


def compare(root, args):
    folder = xs.Augmented(Numbered(root, transform=lambda image: cv2.resize(image, (40, 40))), crop_and_flip)
    steps = max(1, len(folder) // (args.batch_size * args.ranks))
    plan = xs.Balanced(folder, args.batch_size, num_batches=steps * args.ranks, version=2)
    sizes = np.bincount(folder.targets)

    def show(title, counts):
        print(f"{title:10}" + "".join(f" {ascii(count).strip(chr(39))[:6]:>6}" for count in counts[:CLASSES_SHOWN]))

    print(
        f"{len(folder)} images in {len(sizes)} classes; {args.ranks} ranks, {steps} steps of {args.batch_size} images"
    )
    show("class", folder.classes)
    show("on disk", sizes.tolist())
    in_torch, in_mindspore = (
        [list(load(folder, plan, rank, args.ranks, args.epochs)) for rank in range(args.ranks)]
        for load in (through_torch, through_mindspore)
    )
    agree = True
    for epoch, (ours, theirs) in enumerate(zip(zip(*in_torch), zip(*in_mindspore))):
        print(f"epoch {epoch}")
        holders, drawn = np.zeros(len(folder), dtype=int), 0
        for rank, batches in enumerate(ours):
            counts = np.bincount(np.concatenate([labels for _, labels, _ in batches]), minlength=len(sizes))
            show(f"  rank {rank}", counts.tolist())
            holders[np.unique([indices for _, _, indices in batches])] += 1
            drawn += counts
        shared, oversampled = holders > 1, (drawn > sizes)[folder.targets]
        print(
            f"  overlap: {(shared & oversampled).sum()} images of oversampled classes and "
            f"{(shared & ~oversampled).sum()} others are on several ranks"
        )
        columns = ([column for batches in run for batch in batches for column in batch] for run in (ours, theirs))
        agree &= all(np.array_equal(*pair) for pair in itertools.zip_longest(*columns))
    images = [image.tobytes() for epochs in in_torch for batches in epochs for batch in batches for image in batch[0]]
    print(f"Random crops and flips made {len(set(images))} distinct images in {len(images)} draws.")
    print(f"PyTorch and MindSpore loaded {'identical' if agree else 'DIFFERENT'} pixels, labels and indices.")
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="one subfolder a class (default: long-tailed digits)")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=10)
    args = parser.parse_args()
    if min(args.ranks, args.epochs, args.batch_size) < 1:
        parser.error("--ranks, --epochs and --batch-size must be 1 or more")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            sys.exit(0 if compare(args.folder or digits.write_folder(scratch), args) else 1)
        except (ValueError, OSError) as error:
            parser.error(str(error))
