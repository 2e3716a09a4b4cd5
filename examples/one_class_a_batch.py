"""ImageNet-sized labels: 64 samples of one class a batch, and another class in the next."""

import numpy as np

import xsampler as xs
import xsampler_torch as xt

labels = np.arange(1_281_167) % 1000
plan = xs.SingleClass(labels, batch_size=64)

for rank in range(8):
    rows = labels[np.array(list(xt.BatchSampler(plan, rank=rank, world_size=8)))]
    classes = rows[:, 0]
    print(
        f"rank {rank}: {rows.shape[0]} batches of {rows.shape[1]}, of classes {classes[:4].tolist()}...; "
        f"mixed batches: {(rows != classes[:, None]).any(axis=1).sum()}, "
        f"like neighbours: {(classes[1:] == classes[:-1]).sum()}"
    )
