"""Parquet row groups with a small cache, in both frameworks: BlockShuffled beside Shuffled. It needs pyarrow."""

import itertools
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt

BATCH, WINDOW = 64, 8


class RowGroups:
    """The rows of some Parquet files. It keeps the row groups that it used last, and has one cache in each process."""

    def __init__(self, paths, room):
        self.groups, self.sizes = [], []
        for path in paths:
            metadata = pq.read_metadata(path)
            self.groups += [(path, number) for number in range(metadata.num_row_groups)]
            self.sizes += [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
        self.starts, self.room, self.cache = np.cumsum([0, *self.sizes]), room, {}

    def __len__(self):
        return int(self.starts[-1])

    def __getitem__(self, index):
        group = int(np.searchsorted(self.starts, index, side="right")) - 1
        self.cache[group] = self.cache.pop(group, None) or self.load(*self.groups[group])
        if len(self.cache) > self.room:
            del self.cache[next(iter(self.cache))]
        return tuple(np.array(column[index - self.starts[group]]) for column in self.cache[group])

    def load(self, path, number):
        table = pq.ParquetFile(path).read_row_group(number, use_threads=False)
        return table["x"].combine_chunks().flatten().to_numpy().reshape(len(table), -1), table["y"].to_numpy()


def in_torch(data, plan):
    return ([column.numpy() for column in batch] for batch in DataLoader(data, batch_sampler=xt.BatchSampler(plan)))


def in_mindspore(data, plan):
    dataset = xm.batched_dataset(data, ["x", "y"], xm.BatchSampler(plan))
    return dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)


def make_up_files(folder):
    """10 files with 10 row groups of 500 rows each. `y` is the row's number."""
    random, paths = np.random.RandomState(0), [f"{folder}/{number}.parquet" for number in range(10)]
    for number, path in enumerate(paths):
        x = pa.FixedSizeListArray.from_arrays(random.rand(5000 * 64).astype(np.float32), 64)
        pq.write_table(pa.table({"x": x, "y": np.arange(5000) + 5000 * number}), path, row_group_size=500)
    return paths


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = RowGroups(make_up_files(scratch), room=WINDOW + 4)
        # Shuffled is too slow for a whole epoch.
        plans = {xs.BlockShuffled(data.sizes, BATCH, window=WINDOW): None, xs.Shuffled(data, BATCH): 40}
        for (plan, steps), load in itertools.product(plans.items(), (in_torch, in_mindspore)):
            start = time.perf_counter()
            seen = [y.tolist() for _, y in itertools.islice(load(data, plan), steps)]
            rate = sum(map(len, seen)) / (time.perf_counter() - start)
            assert seen == list(itertools.islice(plan.batches(0), steps))
            print(f"{type(plan).__name__} {load.__name__.replace('_', ' ')}: {rate:,.0f} samples a second")
