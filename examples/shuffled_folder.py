"""An ordinary shuffled image folder with the last batch dropped, in PyTorch and then in MindSpore."""

import tempfile

import digits
import torch
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt


def show(framework, sampler, loader):
    for epoch in sampler.epochs(2):
        batches = [labels.tolist() for _, (_, labels) in sampler.steps(loader)]
        sizes = sorted(set(map(len, batches)))
        print(f"{framework} epoch {epoch}: {len(batches)} batches of {sizes}, beginning {batches[0][:12]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = xs.ImageFolder(digits.write_folder(scratch))
        plan = xs.Shuffled(folder, batch_size=32)

        sampler = xt.BatchSampler(plan, tail="drop")
        loader = DataLoader(folder, batch_sampler=sampler, num_workers=2, pin_memory=torch.cuda.is_available())
        show("PyTorch", sampler, loader)

        sampler = xm.BatchSampler(plan, tail="drop")
        dataset = xm.batched_dataset(folder, ["image", "label"], sampler, num_parallel_workers=2)
        show("MindSpore", sampler, dataset.create_tuple_iterator(num_epochs=2, output_numpy=True))
