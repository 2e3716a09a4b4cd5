"""A custom sampler on 8 cards in MindSpore: the error, the silent duplication, and the cure."""

import tempfile

import digits
import mindspore.dataset as ds
import numpy as np

import xsampler as xs
import xsampler_mindspore as xm


class EverySecond(ds.Sampler):
    def __iter__(self):
        return iter(range(0, self.dataset_size, 2))


def numbers(dataset):
    return [int(number) for _, number in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)]


with tempfile.TemporaryDirectory() as scratch:
    folder = xs.ImageFolder(digits.write_folder(scratch, limit=20))
    source = [(image, np.array(number)) for number, (image, _) in enumerate(folder)]
columns = ["image", "number"]

try:
    ds.GeneratorDataset(source, columns, sampler=EverySecond(), num_shards=8, shard_id=0)
except ValueError as error:
    print("a ds.Sampler:", str(error).split(".")[0])


def plain_iterable(shard_id, num_shards):
    sampler = list(range(0, 20, 2))
    return numbers(ds.GeneratorDataset(source, columns, sampler=sampler, num_shards=num_shards, shard_id=shard_id))


print("a plain iterable:", [plain_iterable(shard_id, 8) for shard_id in range(8)])
print(xs.audit(plain_iterable, 8, shuffles=False))

plan = xs.Interval(source)
samplers = [xm.Sampler(plan, num_shards=8, shard_id=shard_id) for shard_id in range(8)]
print("xsampler:", [numbers(ds.GeneratorDataset(source, columns, sampler=sampler)) for sampler in samplers])
print("real samples in the last step:", [sampler.step(1).num_real for sampler in samplers])
