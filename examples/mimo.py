"""Three ways to repeat a batch, as MIMO networks (Havasi et al., 2021) are trained."""

import torch
from torch.utils.data import DataLoader, TensorDataset

import xsampler as xs
import xsampler_torch as xt

labels = torch.arange(8)
images = labels.float().reshape(8, 1, 1, 1).expand(8, 3, 4, 4)
dataset = TensorDataset(images, labels, labels + 100)  # The third column stands for annotations.
plan = xs.Shuffled(dataset, batch_size=4)

print("plain:", list(xt.BatchSampler(plan)))
print("echoed:", list(xt.BatchSampler(plan, echo=2)))
print("tiled:", list(xt.BatchSampler(xs.Tiled(plan, times=2))))

sampler = xt.BatchSampler(plan)
mimo = xs.Mimo(members=3, batch_repetitions=2, input_repetition=0.25)
for step, (images, labels, annotations) in sampler.steps(DataLoader(dataset, batch_sampler=sampler)):
    positions = torch.from_numpy(mimo.positions(len(images), step))
    images, labels = images[positions], labels[positions]
    print("image shape:", list(images.shape))
    print("images by member:", images[:, :, 0, 0, 0].T.int().tolist())
    print("labels by member:", labels.T.tolist())
    print("annotations:", annotations.tolist())
