"""Five kinds of flower in set proportions, in every batch of 32."""

import torch
from torch.utils.data import DataLoader, TensorDataset

import xsampler as xs
import xsampler_torch as xt

FLOWERS = {"daisy": 0.5, "dandelion": 0.2, "rose": 0.1, "sunflower": 0.1, "tulip": 0.1}

if __name__ == "__main__":
    labels = torch.arange(5).repeat_interleave(torch.tensor([40, 110, 50, 60, 60]))
    dataset = TensorDataset(torch.zeros(len(labels), 3, 16, 16), labels)

    plan = xs.Balanced(labels, batch_size=32, proportions=list(FLOWERS.values()))
    loader = DataLoader(dataset, batch_sampler=xt.BatchSampler(plan), num_workers=2)

    print("wanted:", {name: 32 * share for name, share in FLOWERS.items()})
    for _, batch_labels in loader:
        print("batch:", batch_labels.bincount().tolist())
