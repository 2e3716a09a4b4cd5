"""A MindCV data pipeline on xsampler, with repeated augmentation. It prints what each of two shards loads."""

import tempfile

import digits
import mindspore.dataset as ds
from mindcv.data import create_loader, create_transforms

import xsampler as xs
import xsampler_mindspore as xm

SHARDS = 2


def loader_of(root, shard_id):
    size = ds.ImageFolderDataset(root).get_dataset_size()
    plan = xs.RepeatedAugment(size, batch_size=8, repeats=2, spread=SHARDS)
    # `drop_remainder=True` alone would drop a batch on one shard only, and the other would wait for ever.
    sampler = xm.Sampler(plan, num_shards=SHARDS, shard_id=shard_id, tail="drop")
    dataset = ds.ImageFolderDataset(root, sampler=sampler)  # in place of create_dataset
    transform = create_transforms("imagenet", image_resize=16, is_training=True)
    options = {"drop_remainder": True, "is_training": True, "num_parallel_workers": 1}
    return sampler, create_loader(dataset, sampler.batch_size, transform=transform, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        digits.write_folder(root, limit=300)
        for shard_id in range(SHARDS):
            sampler, loader = loader_of(root, shard_id)
            labels = [labels.asnumpy().tolist() for _ in sampler.epochs(2) for _, (_, labels) in sampler.steps(loader)]
            print(f"labels: {labels}")
